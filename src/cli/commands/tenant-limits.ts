import type { Command } from 'commander'
import { PawlError } from '../../model/errors.ts'
import { formatBytes, GiB, HOUR_MS } from '../../model/units.ts'
import type { Limits, Usage } from '../../protocol/live.ts'
import { type Common, dataVerb, pawl } from '../context.ts'
import { limitChangesIn, limitRows, withLimitOptions } from '../limits.ts'
import { print, printJson, printList, table } from '../output.ts'

const USAGE_HEADINGS = ['TENANT', 'AWAKE h', 'CPU h', 'MEMORY GiB·h', 'DISK GiB·h', 'IN', 'OUT']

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

  dataVerb(parent, 'usage', 'show what one or all have used, also removed ones')
    .argument('[name]')
    .option('--since <time>', 'such as 2026-01-01 or 2026-01-01T09:00Z; rounded down to the hour')
    .option('--until <time>', 'likewise; that hour is left out (default: now)')
    .action(async (tenant: string | undefined, options: Common & { since?: string; until?: string }) => {
      const usage = await pawl().tenants.usage({ tenant, since: options.since, until: options.until })
      printList(options, 'usage', usage, USAGE_HEADINGS, usageRow)
    })
}

function usageRow(usage: Usage): string[] {
  const seconds = [usage.awakeSeconds, usage.cpuSeconds, usage.memoryByteSeconds / GiB, usage.diskByteSeconds / GiB]
  const hours = seconds.map((each) => ((each * 1000) / HOUR_MS).toFixed(4))
  return [usage.tenant, ...hours, formatBytes(usage.bytesIn), formatBytes(usage.bytesOut)]
}

function printLimits({ json }: Common, limits: Limits): void {
  if (json) printJson(limits)
  else print(...table(limitRows(limits)))
}
