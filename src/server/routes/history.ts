// Routes that inspect a workspace's work, and routes that move it, such as undo, merge and apply.

import type { Identity } from '../../api/index.ts'
import { audienceOf, sendBytes, sendJson } from '../../api/index.ts'
import { restartingServices, runRebase } from '../../exec/index.ts'
import {
  acrossWorkspaces,
  apply,
  changesIn,
  chosenSteps,
  commit,
  discard,
  discardHunks,
  droppedByStep,
  fetchSource,
  filePairs,
  findStep,
  graphOf,
  listSteps,
  merge,
  patch,
  restore,
  showStep,
  stateId,
  statsIn,
  status,
  stepOutput,
  sync,
  syncBranch,
  syncOwnBranch,
  undo,
} from '../../history/index.ts'
import type { Moved } from '../../protocol/api.ts'
import { notePatchRead } from '../../review/index.ts'
import { captureChanges, nameCheckpoint, unnameCheckpoint } from '../../runtime/index.ts'
import { afterExternalChecks } from '../../sessions/index.ts'
import { logged } from '../../store/index.ts'
import type { Locked } from '../../workspace/index.ts'
import { checkNotPrivate, withPrompts } from '../prompts.ts'
import { growthOfDiscard, growthOfHunkDiscard, growthOfUndo } from '../quotas/growth.ts'
import { type Call, route, withLock } from '../route.ts'
import { reachable, sibling, siblingOrFail } from '../scope.ts'

// A read-only route is a POST if it takes paths, which a URL cannot always carry.
export const historyRoutes = [
  route({
    at: 'GET /workspaces/:workspace/status',
    summary: 'What is pending, and what changed on the host',
    needs: 'viewer',
    handle: withLock('none', status),
  }),
  route({
    at: 'POST /workspaces/:workspace/log',
    summary: 'Its steps, oldest first',
    needs: 'viewer',
    handle: async ({ workspace, identity, input }) =>
      withPrompts(workspace, identity, await listSteps(workspace, input)),
  }),
  route({
    at: 'GET /workspaces/:workspace/graph',
    summary: 'The steps of all the workspaces that it is related to',
    needs: 'viewer',
    async handle(call) {
      const others = reachable(call, call.workspace.project)
      return (await graphOf(call.workspace, others)).map((branch) => {
        const owner = others.find(({ id }) => id === branch.id)
        return owner ? { ...branch, steps: withPrompts(owner, call.identity, branch.steps) } : branch
      })
    },
  }),
  route({
    at: 'GET /workspaces/:workspace/steps/:step',
    summary: 'One step with its effects, by number or name. `@` is the latest',
    needs: 'viewer',
    handle: withLock('changes', (workspace, caller, _input, { param }) => {
      const step = showStep(workspace, param('step'))
      return step && withPrompts(workspace, caller, [step])[0]
    }),
  }),
  route({
    at: 'GET /workspaces/:workspace/steps/:step/output',
    summary: "A step's stored output",
    needs: 'viewer',
    handle: withLock('changes', async (workspace, caller, _input, { param, response }) => {
      const step = checkNotPrivate(workspace, caller, findStep(workspace, param('step')))
      sendBytes(response, await stepOutput(workspace, String(step)))
    }),
  }),
  route({
    at: 'POST /workspaces/:workspace/diff',
    summary: 'A patch. With `format` it is JSON instead: the changes, their line counts, or both versions of each file',
    needs: 'viewer',
    handle(call) {
      const { registry, workspace, response, identity } = call
      const input = { ...call.input, insideOnly: identity.role === 'viewer', audience: audienceOf(call.request) }
      return acrossWorkspaces(
        registry,
        workspace,
        (name) => sibling(call, workspace, name),
        input,
        async (locked, query) => {
          if (input.format === 'stat') {
            const { stats, omitted } = await statsIn(locked, query)
            return sendJson(response.setHeader('pawl-omitted', String(omitted)), 200, stats)
          }
          if (input.format !== 'patch')
            return sendJson(response, 200, await (input.format === 'files' ? filePairs : changesIn)(locked, query))
          const { bytes, omitted } = await patch(locked, query)
          if (identity.inside?.workspace === workspace.id) notePatchRead(locked, identity.inside.step, bytes)
          sendBytes(response, bytes, { 'pawl-omitted': String(omitted), 'pawl-state': stateId(workspace) })
        },
      )
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/checkpoints',
    summary: 'Name the present state',
    needs: 'agent',
    handle: withLock('none', (workspace, caller, { name }) => nameCheckpoint(workspace, caller, name)),
  }),
  route({
    at: 'DELETE /workspaces/:workspace/checkpoints/:name',
    summary: 'Take the name off a checkpoint',
    needs: 'reviewer',
    handle: withLock('none', (workspace, _caller, _input, { param }) => unnameCheckpoint(workspace, param('name'))),
  }),
  route({
    at: 'POST /workspaces/:workspace/undo',
    disk: 'frees',
    summary: 'Revert one step, or a turn. An agent cannot revert an apply',
    needs: 'agent',
    handle: replacingFiles(
      (workspace, caller, { step, turn }) => undo(workspace, caller, turn ? { turn } : step),
      (workspace, { step, turn }, caller) =>
        chosenSteps(workspace, caller, turn ? { turn } : step).some(
          (each) => growthOfUndo(workspace, String(each)) > 0,
        ),
    ),
  }),
  route({
    at: 'POST /workspaces/:workspace/restore',
    summary: 'Go back to a checkpoint',
    needs: 'agent',
    handle: replacingFiles((workspace, caller, input) => restore(workspace, caller, input.checkpoint, input)),
  }),
  route({
    at: 'POST /workspaces/:workspace/discard',
    disk: 'frees',
    summary: 'Drop pending changes',
    needs: 'agent',
    handle: replacingFiles(
      (workspace, caller, { paths = [], hunks, state }) =>
        hunks ? discardHunks(workspace, caller, { hunks, paths, state }) : discard(workspace, caller, paths, state),
      (workspace, { paths = [], hunks, state }) =>
        (hunks ? growthOfHunkDiscard(workspace, { hunks, paths, state }) : growthOfDiscard(workspace, paths)) > 0,
    ),
  }),
  route({
    at: 'POST /workspaces/:workspace/sync',
    summary: "Bring in the host's changes, or fetch those of a Git URL",
    needs: 'agent',
    async handle(call) {
      const { registry } = call
      const { markers = false, branch } = call.input
      if (branch !== undefined)
        return replacingFiles((workspace, caller) => syncBranch(registry, workspace, caller, branch, markers))(call)
      const { project } = call.workspace
      await registry.inProject(project, () => fetchSource(registry, project))
      const merging = replacingFiles((workspace, caller) => sync(workspace, caller, markers))
      const synced = await runRebase(call.workspace, call.identity, await merging(call))
      if (!project.source.remote) return synced
      return replacingFiles((workspace, caller) => syncOwnBranch(registry, workspace, caller, synced, markers))(call)
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/merge',
    summary: "Bring in another workspace's work",
    needs: 'agent',
    async handle(call) {
      const { registry, workspace, identity, input } = call
      const other = await siblingOrFail(call, workspace, input.from)
      return restartingServices(workspace, identity, () => merge(registry, workspace, other, identity, input))
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/apply',
    disk: 'frees',
    summary: 'Write pending changes to the real files',
    needs: 'reviewer',
    handle: ({ workspace, identity, input }) =>
      afterExternalChecks(workspace, identity, 'apply', input, (locked) => apply(locked, identity, input)),
  }),
  route({
    at: 'POST /workspaces/:workspace/commit',
    disk: 'frees',
    summary: 'Commit its changes to a branch of the real repository',
    needs: 'reviewer',
    handle: ({ registry, workspace, identity, input }) =>
      afterExternalChecks(workspace, identity, 'commit', input, (locked) => commit(registry, locked, identity, input)),
  }),
]

/**
 * Like `withLock`, for a verb that replaces files. Services that use those files are stopped and restarted. A token
 * that is over its disk limit is refused if the verb `mayGrow` the files.
 */
function replacingFiles<Input, Result extends Moved>(
  verb: (workspace: Locked, caller: Identity, input: Input) => Promise<Result>,
  mayGrow?: (workspace: Locked, input: Input, caller: Identity) => boolean,
) {
  const handle = withLock('none', async (workspace, caller, input: Input, { quotas }) => {
    if (mayGrow)
      await quotas.refuseGrowth(caller, async () => {
        // On a full disk the capture fails, and this verb may be what makes room.
        await captureChanges(workspace).catch(logged('could not capture changes for the disk limit', workspace))
        return mayGrow(workspace, input, caller)
      })
    const moved = await verb(workspace, caller, input)
    // A sync words its own notice, because undoing it is not the way back that users want.
    if (moved.step && moved.step.kind !== 'sync')
      moved.notices.push(...(await droppedByStep(workspace, moved.step.step)))
    return moved
  })
  return (call: Call<Input>): Promise<Result> => restartingServices(call.workspace, call.identity, () => handle(call))
}
