import type { Command } from 'commander'
import { type Common, dataVerb, inProject, pawl, projectOf, waitFor } from '../context.ts'
import { printJson, say } from '../output.ts'

export function rm(program: Command): void {
  inProject(dataVerb(program, 'rm <name>', 'delete a workspace with its history'))
    .option('-f, --force', 'even if project changes are pending')
    .action(async (name: string, options: Common & { force?: boolean }) => {
      const workspace = await pawl().workspaces.open({ project: projectOf(options), name, existing: true })
      await waitFor(workspace.remove({ force: options.force }))
      if (options.json) printJson({ removed: name })
      else say(`removed ${name}`)
    })
}
