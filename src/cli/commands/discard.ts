import type { Command } from 'commander'
import { type Common, pathsOf, reportMove, withWorkspace, workspaceVerb } from '../context.ts'

export function discard(program: Command): void {
  workspaceVerb(program, 'discard [paths...]', 'drop pending changes, as a step that can be undone').action(
    async (paths: string[], options: Common) => {
      const moved = await withWorkspace(options, (workspace) => workspace.discard({ paths: pathsOf(options, paths) }))
      reportMove(options, moved, moved.notices.length > 0 ? 'no stored change was discarded' : 'nothing to discard')
    },
  )
}
