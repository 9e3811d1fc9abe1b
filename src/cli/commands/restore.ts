import type { Command } from 'commander'
import { type Common, openWorkspace, pathsOf, reportMove, waitFor, workspaceVerb } from '../context.ts'
import { say } from '../output.ts'

export function restore(program: Command): void {
  workspaceVerb(program, 'restore <checkpoint> [paths...]', 'take back all that the workspace did since a checkpoint')
    .usage('[options] <checkpoint> [-- path...]')
    .option('--files', "leave a virtual machine's memory as it is")
    .action(async (checkpoint: string, paths: string[], options: Common & { files?: boolean }) => {
      const workspace = await openWorkspace(options)
      const restored = await waitFor(
        workspace.restore(checkpoint, { paths: pathsOf(options, workspace, paths), filesOnly: options.files }),
      )
      reportMove(options, restored, 'nothing to take back')
      if (options.json || workspace.engine !== 'vm') return
      say(
        restored.preserved.processes
          ? 'brought back files and memory, with processes and terminals'
          : 'brought back files only, and no memory',
      )
    })
}
