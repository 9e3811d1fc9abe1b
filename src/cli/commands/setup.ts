import type { Command } from 'commander'
import { type Common, withWorkspace, workspaceVerb } from '../context.ts'
import { printJson, say, warn } from '../output.ts'

export function setup(program: Command): void {
  workspaceVerb(program, 'setup', 'run the `setup:` of pawl.yaml again, and restart the services').action(
    async (options: Common) => {
      const done = await withWorkspace(options, (workspace) => workspace.setup())
      if (options.json) printJson(done)
      else say('setup is done')
      warn(...done.notices)
    },
  )
}
