import type { Command } from 'commander'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { printable } from '../../model/text.ts'
import { count } from '../../model/units.ts'
import { type Common, dataVerb, pawl, waitFor } from '../context.ts'
import { print, printJson, say, warn } from '../output.ts'

const REPAIR = prose`mend it with ${cli`fsck --repair`}`
/**
 * The hint after a failed repair. The daemon's notices give the commands to run, because only the daemon knows which
 * workspace each problem is in.
 */
const GIVE_UP =
  'a repair cannot mend these. If you have a good copy of a lost file, put it anywhere in its project and repair again'

export function fsck(program: Command): void {
  dataVerb(program, 'fsck', "check the store, and each log's chain")
    .option('--repair', 'mend what has a good copy anywhere, and list the rest')
    .action(async (options: Common & { repair?: boolean }) => {
      const checked = await waitFor(pawl().fsck({ repair: options.repair }))
      const lines = [...checked.repaired.map((each) => `repaired ${each}`), ...checked.problems]
      if (options.json) printJson(checked)
      else for (const line of lines) print(printable(line))
      warn(...checked.notices)
      if (checked.problems.length > 0) {
        const message = `the store has ${count(checked.problems.length, 'problem')}. Your own files are not affected.`
        throw new PawlError('damaged', message, { hint: options.repair ? GIVE_UP : REPAIR })
      }
      if (!options.json) say(`${count(checked.objects, 'object')} and ${count(checked.events, 'event')} are whole`)
    })
}
