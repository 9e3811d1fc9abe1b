import type { Command } from 'commander'
import { type Common, openWorkspace, waitFor, workspaceVerb } from '../context.ts'
import { printJson, say } from '../output.ts'

export function stop(program: Command): void {
  workspaceVerb(program, 'stop', "end all of the workspace's processes; its files are kept")
    .option('-f, --force', 'if its last writes cannot be stored, drop them')
    .action(async (options: Common & { force?: boolean }) => {
      const workspace = await openWorkspace(options)
      await waitFor(workspace.stop({ force: options.force }))
      if (options.json) printJson({ workspace: workspace.name, state: 'stopped' })
      else say(`stopped ${workspace.name}: its checkpoints are kept, and its processes have ended`)
    })
}
