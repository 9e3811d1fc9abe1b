import type { Command } from 'commander'
import { type Common, connection, dataVerb, hostProjectOf, inProject } from '../context.ts'
import { printJson, say } from '../output.ts'

export function init(program: Command): void {
  inProject(dataVerb(program, 'init', 'write a starting pawl.yaml and .agent/ into the project')).action(
    async (options: Common) => {
      const done = await connection().json('POST /init', { project: hostProjectOf(options) })
      if (options.json) printJson(done)
      else say(done.written.length > 0 ? `wrote ${done.written.join(', ')}` : 'the project has them already')
    },
  )
}
