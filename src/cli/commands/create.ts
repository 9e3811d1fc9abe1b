import type { Command } from 'commander'
import { type Common, dataVerb, flagFor, inProject, pawl, projectOf, waitFor } from '../context.ts'
import { printJson, say } from '../output.ts'

export function create(program: Command): void {
  inProject(dataVerb(program, 'create <name>', 'make a workspace from the project as it is now'))
    .option('--follow', "bring in the host's changes before each command, as `default` does")
    .action(async (name: string, options: Common & { follow?: boolean }) => {
      const workspace = await waitFor(
        pawl().workspaces.create({ project: projectOf(options), name, follow: options.follow }),
      )
      if (options.json) printJson(workspace)
      else say(`made workspace ${name}.  pawl run${flagFor(workspace)} -- COMMAND`)
    })
}
