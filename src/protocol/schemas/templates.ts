// A template is a named checkpoint with its policy, from which workspaces start.
import { z } from 'zod'
import { ENGINES } from '../api.ts'
import { named, text } from './primitives.ts'

export const template = named('Template', {
  name: text,
  tenant: text,
  shared: z.boolean().describe('Every tenant can make workspaces from it.'),
  savedAt: text,
  engine: z.enum(ENGINES),
  git: z.object({ url: text, ref: text.optional(), commit: text.optional() }).optional(),
  building: z.boolean().describe('A push has come, and its build has not ended.'),
  problem: text.optional().describe('Why the latest build failed. Workspaces start from the last good one.'),
})
export type TemplateInfo = z.infer<typeof template>
