// The options that set a tenant's limits, and how limits are shown.
import { type Command, InvalidArgumentError, Option } from 'commander'
import { formatBytes, parseNumber, parseSize } from '../model/units.ts'
import type { LimitChanges, Limits } from '../protocol/live.ts'

interface Kind {
  /** How to write a value, for an error. */
  example: string
  parse(text: string): number | string | undefined
  show?(amount: number): string
}

const WHOLE: Kind = { example: 'a whole number', parse: (text) => (/^\d{1,15}$/.test(text) ? Number(text) : undefined) }
const NUMBER: Kind = { example: 'a number', parse: parseNumber }
const SIZE: Kind = { example: 'a size such as 4GiB', parse: parseSize, show: formatBytes }
const ENGINE: Kind = { example: 'vm', parse: (text) => (text === 'vm' ? text : undefined) }

const LIMITS: [name: keyof Limits, flags: string, help: string, kind: Kind][] = [
  ['workspaces', '--max-workspaces <n>', 'the most workspaces, forks included', WHOLE],
  ['awake', '--max-awake <n>', 'the most that are neither paused nor stopped', WHOLE],
  ['disk', '--disk <size>', 'their disk space together', SIZE],
  ['cpus', '--cpus <n>', 'their cores together, such as 2 or 0.5', NUMBER],
  ['memory', '--memory <size>', 'their memory together', SIZE],
  ['processes', '--max-processes <n>', 'their processes and threads together', WHOLE],
  ['requests', '--requests <n>', 'requests in a second', WHOLE],
  ['ttlSeconds', '--ttl <seconds>', 'remove each new workspace after this long at the latest', NUMBER],
  ['engine', '--engine <vm>', 'make only virtual machines', ENGINE],
]

export function withLimitOptions(command: Command): Command {
  for (const [, flags, help, { example, parse }] of LIMITS)
    command.option(flags, help, (text) => {
      const value = text === 'none' || text === 'default' ? text : parse(text)
      if (value === undefined) throw new InvalidArgumentError(`It takes ${example}, none or default.`)
      return value
    })
  return command.addHelpText('after', '\n`none` lifts a limit, and `default` takes it back to the default.')
}

/** The limits among the parsed options of a command that has `withLimitOptions`. */
export function limitChangesIn(command: Command): LimitChanges {
  const given = LIMITS.map(([name, flags]) => [name, command.getOptionValue(new Option(flags).attributeName())])
  return Object.fromEntries(
    given.flatMap(([name, value]) => (value === undefined ? [] : [[name, value === 'none' ? null : value]])),
  )
}

/** One row for each limit: its option's name and its value. */
export function limitRows(limits: Limits): string[][] {
  return LIMITS.map(([name, flags, , { show = String }]) => {
    const value = limits[name]
    return [new Option(flags).name(), typeof value === 'number' ? show(value) : (value ?? 'none')]
  })
}
