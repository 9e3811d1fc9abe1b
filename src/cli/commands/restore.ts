import type { Command } from 'commander'
import { type Common, pathsOf, reportMove, withWorkspace, workspaceVerb } from '../context.ts'

export function restore(program: Command): void {
  workspaceVerb(program, 'restore <checkpoint> [paths...]', 'take back all that the workspace did since a checkpoint')
    .usage('[options] <checkpoint> [-- path...]')
    .action(async (checkpoint: string, paths: string[], options: Common) => {
      const moved = await withWorkspace(options, (workspace) =>
        workspace.restore(checkpoint, { paths: pathsOf(options, paths) }),
      )
      reportMove(options, moved, 'nothing to take back')
    })
}
