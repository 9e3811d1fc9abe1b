// The fields that requests share.
import { z } from 'zod'

export const text = z.string().refine((value) => !value.includes('\0'), 'must not contain a NUL')
export const absolute = text.refine((value) => value.startsWith('/'), 'must be an absolute path')
export const paths = z.array(text.min(1)).optional()
export const flag = z.boolean().optional()
export const port = z.int().min(1).max(65_535)
export const size = { rows: z.int().min(0).max(65_535), columns: z.int().min(0).max(65_535) }
export const signal = z.int().min(1).max(64)
/** Environment variables. One refinement checks them all, for speed, because each step brings a whole environment. */
export const variables = z
  .record(z.string(), z.string())
  .refine(
    (all) => Object.entries(all).every(([name, value]) => /^[^=\0]+$/.test(name) && !value.includes('\0')),
    'a name must not be empty or have `=`, and nothing may have a NUL',
  )
export const labels = z.record(text.regex(/^[^=]{1,128}$/, 'must be up to 128 characters without `=`'), text.max(1024))
/** A duration of up to a century, which can still be added to a date. */
export const seconds = z.number().positive().max(3.2e9)
export const where = absolute.nullable().optional().describe('Any directory in the project. Null: no project.')
/** Like `where`, for a query string. A query cannot hold null, so the empty string stands for it. */
export const whereInQuery = absolute
  .or(z.literal('').transform(() => null))
  .optional()
  .describe('Any directory in the project. Empty: no project.')
export const countInQuery = z
  .string()
  .regex(/^\d{1,15}$/, 'must be a whole number')
  .transform(Number)
export const flagInQuery = z.stringbool().optional()

/** The fields that every way of starting a command takes. */
export const launching = {
  cwd: text.optional().describe("Absolute, or relative to the workspace's directory."),
  env: variables.optional(),
  pass: z.array(text).optional().describe('Variables of `env` to pass on although they look like secrets.'),
  umask: z.int().min(0).max(0o777).optional(),
  bare: flag.describe('Start it without `setup:` and `services:`.'),
}
/** The fields of a verb that may run a check. */
export const checking = { env: launching.env, umask: launching.umask }
export const command = z.array(text).min(1)
/** A command, or an agent and its further arguments. */
export const agentLaunchFields = {
  command: z.array(text),
  agent: text.optional().describe('One that pawl knows or pawl.yaml defines. `command` is then added to its own.'),
  unattended: flag.describe('It is a session that no person watches.'),
}

export const logQuery = z.strictObject({
  from: z.int().min(1).optional(),
  session: text.optional(),
  paths,
  last: z.int().min(0).optional().describe('Only this many of the steps that match: those that ended last.'),
  settled: flag,
})
/** The conditions that an apply or a commit can require. */
export const conditions = {
  require: z.array(text).optional().describe('Checks that must be fresh.'),
  approved: flag.describe('An approval must hold.'),
  state: text.optional().describe('Its standing must still have this `state`.'),
}
