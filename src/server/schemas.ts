// What the API accepts.
import { z } from 'zod'
import { PawlError } from '../model/errors.ts'
import { ANSWERS, PATH_RULES } from '../model/rules.ts'

const text = z.string().refine((value) => !value.includes('\0'), 'must not contain a NUL')
const absolute = text.refine((value) => value.startsWith('/'), 'must be an absolute path')
const paths = z.array(text.min(1)).optional()
const flag = z.boolean().optional()
const size = { rows: z.int().min(0).max(65_535), columns: z.int().min(0).max(65_535) }

const scope = { project: absolute, workspace: text.optional() }
const port = z.int().min(1).max(65_535)

export const schemas = {
  scope: z.strictObject(scope),
  rule: z.strictObject({
    ...scope,
    kind: z.enum(['path', 'host', 'sshAgent']),
    subject: text.optional(),
    rule: z.enum([...PATH_RULES, 'unset']),
    save: flag,
  }),
  explain: z.strictObject({
    ...scope,
    kind: z.enum(['path', 'host']),
    subject: text.min(1),
    env: z.record(text, text).optional(),
  }),
  answer: z.strictObject({ answer: z.enum(ANSWERS), directory: flag }),
  forward: z.strictObject({ port, hostPort: port.or(z.literal(0)).optional() }),
  create: z.strictObject({ project: absolute, name: text, follow: flag }),
  open: z.strictObject({ project: absolute, name: text, existing: flag }),
  list: z.strictObject({ project: absolute.optional() }),
  relink: z.strictObject({ project: absolute, from: absolute.optional() }),
  remove: z.strictObject({ force: flag, collect: flag }),
  stop: z.strictObject({ force: flag }),
  log: z.strictObject({ from: z.int().min(1).optional(), session: text.optional(), paths, settled: flag }),
  diff: z.strictObject({
    format: z.enum(['patch', 'changes', 'files']).default('patch'),
    from: text.optional(),
    to: text.optional(),
    step: text.optional(),
    paths,
    brief: flag,
  }),
  checkpoint: z.strictObject({ name: text }),
  undo: z.strictObject({ step: text.optional() }),
  restore: z.strictObject({ checkpoint: text, paths }),
  discard: z.strictObject({ paths }),
  sync: z.strictObject({ markers: flag }),
  apply: z.strictObject({ paths, dryRun: flag, force: flag }),
  commit: z.strictObject({
    message: text.min(1).optional(),
    branch: text.optional(),
    push: flag,
    env: z.record(text, text).optional(),
  }),
  run: z.strictObject({
    command: z.array(text).min(1),
    cwd: absolute,
    env: z.record(text, text),
    umask: z.int().min(0).max(0o777),
    timeoutSeconds: z.number().positive().optional(),
    apply: flag,
    pass: z.array(text).optional(),
    interactive: flag,
    streams: z.strictObject({
      stdin: z.enum(['none', 'pipe', 'terminal']),
      stdout: z.enum(['pipe', 'terminal']),
      stderr: z.enum(['pipe', 'terminal', 'stdout']),
      terminal: z.strictObject({ ...size, raw: z.boolean() }).optional(),
    }),
  }),
  resize: z.strictObject(size),
  signal: z.strictObject({ signal: z.int().min(1).max(64) }),
}

export function parse<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value)
  if (result.success) return result.data
  const problems = result.error.issues.map(({ path, message }) =>
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  )
  throw new PawlError('invalid', `bad request: ${problems.join('; ')}`)
}

/** An empty body is an empty object. */
export async function bodyOf<Schema extends z.ZodType>(
  request: { text(): Promise<string> },
  schema: Schema,
): Promise<z.output<Schema>> {
  const body = await request.text()
  try {
    return parse(schema, JSON.parse(body || '{}'))
  } catch (error) {
    throw error instanceof SyntaxError ? new PawlError('invalid', 'bad request: the body is not JSON') : error
  }
}
