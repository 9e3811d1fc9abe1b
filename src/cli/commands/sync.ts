import type { Command } from 'commander'
import { type Common, reportMove, withWorkspace, workspaceVerb } from '../context.ts'

export function sync(program: Command): void {
  workspaceVerb(program, 'sync', "bring in the host's changes, or fetch those of a Git URL")
    .option('--markers', "write conflicts into the workspace's files")
    .option('--branch <name>', 'take in what others have pushed to this branch instead')
    .action(async (options: Common & { markers?: boolean; branch?: string }) => {
      const { markers, branch } = options
      const moved = await withWorkspace(options, (workspace) => workspace.sync({ markers, branch }))
      reportMove(options, moved, 'nothing to bring in')
    })
}
