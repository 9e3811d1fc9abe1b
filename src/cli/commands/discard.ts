import type { Command } from 'commander'
import { askForHunks } from '../choose-hunks.ts'
import { type Common, openWorkspace, pathsOf, reportMove, waitFor, workspaceVerb } from '../context.ts'

export function discard(program: Command): void {
  workspaceVerb(program, 'discard [paths...]', 'drop pending changes, as a step that can be undone')
    .option('-p, --patch', 'choose hunks, as `git restore --patch` does')
    .action(async (given: string[], options: Common & { patch?: boolean }) => {
      const workspace = await openWorkspace(options)
      const paths = pathsOf(options, workspace, given)
      const hunks = options.patch ? await askForHunks('discard', workspace, paths, options) : undefined
      const moved = await waitFor(workspace.discard({ paths, hunks }))
      reportMove(options, moved, moved.notices.length > 0 ? 'no stored change was discarded' : 'nothing to discard')
    })
}
