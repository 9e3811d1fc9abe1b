import type { Command } from 'commander'
import { type Common, reportMove, withWorkspace, workspaceVerb } from '../context.ts'

export function sync(program: Command): void {
  workspaceVerb(program, 'sync', "bring in the host's changes")
    .option('--markers', "write conflicts into the workspace's files")
    .action(async (options: Common & { markers?: boolean }) => {
      const moved = await withWorkspace(options, (workspace) => workspace.sync({ markers: options.markers }))
      reportMove(options, moved, 'nothing to bring in')
    })
}
