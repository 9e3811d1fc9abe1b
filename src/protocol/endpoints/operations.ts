// What the routes for a server's operator take and give.
import { z } from 'zod'
import { absolute, countInQuery, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const MOST_ENTRIES = 10_000

export const operationEndpoints = {
  'GET /audit': {
    input: z.strictObject({
      tenant: text.optional(),
      after: countInQuery.optional().describe('Give the entries that follow this id, and not the latest ones.'),
      limit: countInQuery.pipe(z.number().min(1).max(MOST_ENTRIES)).optional(),
    }),
    output: z.array(shapes.auditEntry),
  },
  'POST /backup': { input: z.strictObject({ directory: absolute }), output: shapes.backedUp },
  'POST /daemon/restart': {
    input: z.strictObject({
      node: absolute,
      program: absolute.describe("The daemon's file in the build that is to run."),
      supervisorProtocol: z.int().describe("The version of the supervisor's protocol that this build speaks."),
      waitSeconds: z.int().min(0).max(86_400).describe('The longest wait for the requests that are under way.'),
    }),
    output: z.object({}),
  },
} as const
