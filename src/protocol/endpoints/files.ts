// What the routes for the file API take and give.
import { z } from 'zod'
import { countInQuery, flag, flagInQuery, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const path = text.min(1).describe("Absolute, or relative to the workspace's directory.")
const mode = z
  .string()
  .regex(/^[0-7]{1,4}$/, 'must be octal')
  .transform((octal) => Number.parseInt(octal, 8))

const FILES_AT_ONCE = 1000
const batched = z
  .strictObject({ path, text: z.string().optional(), base64: z.base64().optional(), mode: mode.optional() })
  .refine((file) => (file.text === undefined) !== (file.base64 === undefined), 'give either `text` or `base64`')

export const fileEndpoints = {
  'GET /workspaces/:workspace/files/content': { input: z.strictObject({ path }), raw: 'bytes' },
  'PUT /workspaces/:workspace/files/content': {
    input: z.strictObject({ path, mode: mode.optional(), append: flagInQuery }),
    takesBytes: true,
    output: shapes.step,
  },
  'POST /workspaces/:workspace/files/batch': {
    input: z.strictObject({ files: z.array(batched).max(FILES_AT_ONCE, `a batch has at most ${FILES_AT_ONCE} files`) }),
    output: shapes.moved,
  },
  'GET /workspaces/:workspace/files': {
    input: z.strictObject({ path, depth: countInQuery.optional() }),
    output: z.array(shapes.file),
  },
  'POST /workspaces/:workspace/files/directories': { input: z.strictObject({ path }), output: shapes.step },
  'POST /workspaces/:workspace/files/move': { input: z.strictObject({ from: path, to: path }), output: shapes.step },
  'DELETE /workspaces/:workspace/files': { input: z.strictObject({ path, recursive: flag }), output: shapes.step },
  'GET /workspaces/:workspace/files/watch': { input: z.strictObject({ path }), raw: 'lines', output: shapes.changes },
} as const
