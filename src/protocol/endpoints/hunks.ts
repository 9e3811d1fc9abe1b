// What the routes take and give that list the pending hunks, and that find the steps behind a change.
import { z } from 'zod'
import { paths, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

export const hunkEndpoints = {
  'POST /workspaces/:workspace/hunks': { input: z.strictObject({ paths }), output: z.array(shapes.hunk) },
  'POST /workspaces/:workspace/blame': { input: z.strictObject({ path: text.min(1) }), output: shapes.blame },
  'POST /workspaces/:workspace/log/files': {
    input: z.strictObject({ text: text.min(1).max(4096).describe('A part of a path, in any case.') }),
    output: z.array(shapes.stepFiles),
  },
} as const
