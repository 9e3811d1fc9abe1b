import { resolve } from 'node:path'
import type { Command } from 'commander'
import { formatBytes } from '../../model/units.ts'
import { type Common, connection, dataVerb, waitFor } from '../context.ts'
import { printJson, say, warn } from '../output.ts'

export function backup(program: Command): void {
  dataVerb(program, 'backup', 'copy all that pawl stores to a directory, which is then a PAWL_HOME itself')
    .argument('<directory>', 'a new or empty one, or one with an earlier backup to bring up to date')
    .action(async (directory: string, options: Common) => {
      const done = await waitFor(connection().json('POST /backup', { directory: resolve(directory) }))
      if (options.json) printJson(done)
      else say(`backed up to ${done.directory}, ${formatBytes(done.copied)} copied`)
      warn(...done.notices)
    })
}
