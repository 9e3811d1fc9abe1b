// What the routes for a reviewer's comments take and give.
import { z } from 'zod'
import { flagInQuery } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const chosen = {
  input: z.strictObject({ ids: z.array(z.int().min(1)).min(1) }),
  output: z.array(shapes.comment),
}

export const commentEndpoints = {
  'GET /workspaces/:workspace/comments': {
    input: z.strictObject({ all: flagInQuery.describe('With the resolved ones.') }),
    output: z.array(shapes.comment),
  },
  'POST /workspaces/:workspace/comments': { input: shapes.newComment, output: shapes.comment },
  'POST /workspaces/:workspace/comments/resolve': chosen,
  'POST /workspaces/:workspace/comments/reopen': chosen,
} as const
