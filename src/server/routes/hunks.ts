// Routes that list the pending hunks, and that find the steps behind a change.

import type { Identity } from '../../api/index.ts'
import { audienceOf } from '../../api/index.ts'
import { blame, listHunks, searchSteps } from '../../history/index.ts'
import { PawlError } from '../../model/errors.ts'
import { isWithin } from '../../model/paths.ts'
import type { Outline } from '../../protocol/record.ts'
import { realPath } from '../../runtime/index.ts'
import type { Workspace } from '../../workspace/index.ts'
import { withPrompts } from '../prompts.ts'
import { route, withLock } from '../route.ts'
import { reachable } from '../scope.ts'

/** How much of a prompt, and of each word of a command, an origin has. The step itself has all of it. */
const MOST_LETTERS = 500

export const hunkRoutes = [
  route({
    at: 'POST /workspaces/:workspace/hunks',
    summary: 'The pending changes as hunks, which `apply` and `discard` take',
    needs: 'viewer',
    handle: withLock('changes', (workspace, caller, { paths = [] }, { request }) => {
      checkMayLook(workspace, caller, paths)
      return listHunks(workspace, paths, audienceOf(request))
    }),
  }),
  route({
    at: 'POST /workspaces/:workspace/blame',
    summary: "The steps and prompts that made a file's pending change, and each of its hunks",
    needs: 'viewer',
    async handle(call) {
      const {
        registry,
        workspace,
        identity: caller,
        input: { path },
      } = call
      checkMayLook(workspace, caller, [path])
      const visible = reachable(call, workspace.project)
      const found = await registry.inProject(workspace.project, () => blame(workspace, path, visible))
      const origins = found.origins.map((origin) => {
        const owner = visible.find(({ id }) => id === origin.workspace.id) ?? workspace
        const shown = (step: Outline): Outline => {
          const command = step.command?.map((word) => word.slice(0, MOST_LETTERS))
          return withPrompts(owner, caller, [{ ...step, command }], MOST_LETTERS)[0] ?? step
        }
        return { ...origin, step: shown(origin.step), prompt: origin.prompt && shown(origin.prompt) }
      })
      return { ...found, origins }
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/log/files',
    summary: 'The steps that changed a file whose path has `text` in it',
    needs: 'viewer',
    handle: ({ registry, workspace, input }) =>
      registry.inProject(workspace.project, () => searchSteps(workspace, input.text)),
  }),
]

function checkMayLook(workspace: Workspace, { role }: Identity, paths: string[]): void {
  if (role === 'viewer' && paths.some((path) => !isWithin(realPath(workspace, path), workspace.layout.project)))
    throw new PawlError('forbidden', 'a viewer looks only inside the project')
}
