// What the routes for a tenant's limits and usage take and give.
import { z } from 'zod'
import { LEAST_CPUS, LEAST_MEMORY, LEAST_PROCESSES, MOST_CPUS, MOST_PROCESSES } from '../../model/limits.ts'
import { formatBytes } from '../../model/units.ts'
import { seconds, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

function change<Amount extends z.ZodType>(
  amount: Amount,
): z.ZodType<z.output<Amount> | 'default' | null | undefined, z.input<Amount> | 'default' | null | undefined> {
  return amount.or(z.literal('default')).nullish()
}

export const limitChanges = z
  .strictObject({
    workspaces: change(z.int().min(0)),
    awake: change(z.int().min(0)),
    disk: change(z.int().min(1)),
    cpus: change(z.number().min(LEAST_CPUS).max(MOST_CPUS)),
    memory: change(z.int().min(LEAST_MEMORY, `must be at least ${formatBytes(LEAST_MEMORY)}`)),
    processes: change(z.int().min(LEAST_PROCESSES).max(MOST_PROCESSES)),
    requests: change(z.int().min(1)),
    ttlSeconds: change(seconds),
    engine: change(z.literal('vm')),
  })
  .partial()
  .describe('Null lifts a limit, and `default` takes it back to the default.')

const time = z
  .union([z.iso.date(), z.iso.datetime({ offset: true }), z.iso.datetime({ offset: true, precision: -1 })], {
    error: 'must be a date or a time with its zone, such as 2030-01-31 or 2030-01-31T09:00Z',
  })
  .transform((given) => Math.max(0, Date.parse(given)))

export const limitEndpoints = {
  'GET /limits': {
    input: z.strictObject({ tenant: text.optional().describe("By default the caller's own.") }),
    output: shapes.limits,
  },
  'PATCH /limits': { input: z.strictObject({ tenant: text, limits: limitChanges }), output: shapes.limits },
  'GET /limits/defaults': { output: shapes.limits },
  'PATCH /limits/defaults': { input: limitChanges, output: shapes.limits },
  'GET /usage': {
    input: z.strictObject({
      tenant: text.optional(),
      since: time.optional().describe('Rounded down to the hour. By default from the beginning.'),
      until: time.optional().describe('Rounded down to the hour, which is then left out. By default up to now.'),
    }),
    output: z.array(shapes.usage),
  },
} as const
