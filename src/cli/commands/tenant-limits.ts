import type { Command } from 'commander'
import { PawlError } from '../../model/errors.ts'
import type { Limits } from '../../protocol/live.ts'
import { type Common, dataVerb, pawl } from '../context.ts'
import { limitChangesIn, limitRows, withLimitOptions } from '../limits.ts'
import { print, printJson, table } from '../output.ts'

/** Adds the verbs of `pawl tenant` for limits and usage. */
export function limitVerbs(parent: Command): void {
  withLimitOptions(dataVerb(parent, 'set', 'change its limits'))
    .argument('<name>')
    .action(async (name: string, options: Common, command: Command) => {
      const changes = limitChangesIn(command)
      if (Object.keys(changes).length === 0)
        throw new PawlError('invalid', 'no limit is named', { hint: 'give one, as in `--max-workspaces 10`' })
      printLimits(options, await pawl().tenants.set(name, changes))
    })

  dataVerb(parent, 'limits', "show its limits; without a name, those of your token's tenant")
    .argument('[name]')
    .action(async (name: string | undefined, options: Common) =>
      printLimits(options, await pawl().tenants.limits(name)),
    )

  withLimitOptions(
    dataVerb(parent, 'defaults', 'show or change the limits of tenants that have none of their own'),
  ).action(async (options: Common, command: Command) => {
    const [changes, { tenants }] = [limitChangesIn(command), pawl()]
    printLimits(options, await (Object.keys(changes).length > 0 ? tenants.setDefaults(changes) : tenants.defaults()))
  })
}

function printLimits({ json }: Common, limits: Limits): void {
  if (json) printJson(limits)
  else print(...table(limitRows(limits)))
}
