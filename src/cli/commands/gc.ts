import type { Command } from 'commander'
import { count, formatBytes } from '../../model/units.ts'
import { type Common, dataVerb, pawl, waitFor } from '../context.ts'
import { printJson, say, warn } from '../output.ts'

export function gc(program: Command): void {
  dataVerb(program, 'gc', 'stop idle workspaces, expire old checkpoints and give disk space back')
    .option('--removed', 'also free the files of removed workspaces, which then cannot come back')
    .action(async (options: Common & { removed?: boolean }) => {
      const collected = await waitFor(pawl().gc({ removed: options.removed }))
      if (options.json) printJson(collected)
      else say(`${count(collected.expired, 'checkpoint')} expired, ${formatBytes(collected.freed)} freed`)
      warn(...collected.notices)
    })
}
