// Routes that show what an apply would run into, and resolve its conflicts.

import { restartingServices } from '../../exec/index.ts'
import { gitReview, preflight, resolveConflict, showConflict } from '../../history/index.ts'
import { route, withLock } from '../route.ts'

export const preflightRoutes = [
  route({
    at: 'GET /workspaces/:workspace/preflight',
    summary: 'What an apply would run into: a rejection, conflicts and held-back changes',
    needs: 'viewer',
    // It names the host's processes that have files open.
    notInside: true,
    handle: withLock('none', preflight),
  }),
  route({
    at: 'GET /workspaces/:workspace/git',
    summary: "The pending changes to Git directories, or a step's, with the commits that each ref gains and loses",
    needs: 'viewer',
    handle: withLock('changes', (workspace, _caller, { step }) => gitReview(workspace, step)),
  }),
  route({
    at: 'GET /workspaces/:workspace/conflict',
    summary: "One conflict, with the host's lines and the workspace's",
    needs: 'reviewer',
    handle: withLock('none', (workspace, _caller, { path }) => showConflict(workspace, path)),
  }),
  route({
    at: 'POST /workspaces/:workspace/conflict/resolve',
    summary: "Resolve one conflict in the workspace. The host's files stay as they are",
    needs: 'reviewer',
    handle: ({ workspace, identity, input }) =>
      restartingServices(workspace, identity, () =>
        workspace.withLock('none', (locked) => resolveConflict(locked, identity, input)),
      ),
  }),
]
