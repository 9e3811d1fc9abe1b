// What the routes for reports, approvals, queries and removed workspaces take and give.
import { z } from 'zod'
import { REPORT_FORMATS } from '../record.ts'
import { countInQuery, flag, flagInQuery, logQuery, text, where, whereInQuery } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

export const reportQuery = z.strictObject({
  format: z.enum(REPORT_FORMATS).default('json'),
  prompts: flagInQuery.describe("With agents' prompts, and the recordings of their sessions."),
})

export const evidenceEndpoints = {
  'GET /workspaces/:workspace/standing': { output: shapes.standing },
  'GET /workspaces/:workspace/outline': {
    input: z.strictObject({ after: countInQuery.optional() }),
    output: shapes.outlineUpdate,
  },
  'GET /overview': { output: z.array(shapes.overview) },
  'GET /workspaces/:workspace/report': { input: reportQuery, raw: 'bytes', output: shapes.report },
  'GET /reports/:evidence': { input: reportQuery, raw: 'bytes', output: shapes.report },
  'GET /workspaces/:workspace/steps/:step/recording': { raw: 'bytes' },
  'POST /workspaces/:workspace/approvals': {
    input: z.strictObject({
      checkpoint: text.optional(),
      reject: flag,
      comment: text.max(10_000).optional(),
      state: text.optional().describe('Refuse unless its standing still has this `state`.'),
    }),
    output: shapes.approval,
  },
  'POST /sql': {
    input: z.strictObject({ project: where, workspace: text.optional(), query: text }),
    output: shapes.queryResult,
  },
  'GET /removed': { input: z.strictObject({ project: whereInQuery }), output: z.array(shapes.removed) },
  'DELETE /removed/:id': { output: shapes.collected.partial({ expired: true, freed: true }) },
  'GET /removed/:id/report': { input: reportQuery, raw: 'bytes', output: shapes.report },
  'POST /removed/:id/log': { input: logQuery, output: z.array(shapes.step) },
  'GET /removed/:id/steps/:step': { output: shapes.stepDetail },
  'GET /removed/:id/steps/:step/output': { raw: 'bytes' },
  'GET /removed/:id/steps/:step/recording': { raw: 'bytes' },
} as const
