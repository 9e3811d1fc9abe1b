// What the routes for tasks and checks take and give.
import { z } from 'zod'
import { TASK_ENDINGS } from '../handoff.ts'
import { checking, flag, seconds, text } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const owner = text.min(1).max(200).optional().describe('The name on the claim. By default the session, or the caller.')
const leaseSeconds = seconds.optional().describe('By default half an hour, or for as long as the session lasts.')

export const taskEndpoints = {
  'GET /workspaces/:workspace/checks': { output: z.array(shapes.check) },
  'GET /workspaces/:workspace/tasks': { output: z.array(shapes.task) },
  'POST /workspaces/:workspace/tasks': { input: shapes.newTask, output: shapes.task },
  'POST /workspaces/:workspace/tasks/end': {
    input: z.strictObject({ id: text, ending: z.enum(TASK_ENDINGS), owner, ...checking }),
    output: shapes.task,
  },
  'POST /workspaces/:workspace/tasks/recover': { output: shapes.moved },
  'POST /workspaces/:workspace/claims': {
    input: z.strictObject({ id: text.optional(), owner, leaseSeconds, wait: flag, ...checking }),
    output: shapes.claimed,
  },
  'POST /workspaces/:workspace/claims/renew': {
    input: z.strictObject({ id: text, owner, leaseSeconds }),
    output: shapes.task,
  },
} as const
