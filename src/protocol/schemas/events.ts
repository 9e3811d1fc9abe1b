// The events of `GET /events`.
import { z } from 'zod'
import { REMARKS } from '../record.ts'
import { question, waitingQuestions } from './access.ts'
import { int, text } from './primitives.ts'
import { stepKind } from './steps.ts'
import { workspaceState } from './workspaces.ts'

const about = { id: text, at: text, workspace: z.object({ id: int, name: text }) }

export const workspaceEvent = z.union([
  z.object({ type: z.enum(['created', 'removed']), ...about }),
  z.object({ type: z.literal('state'), ...about, state: workspaceState }),
  z.object({ type: z.literal('step-started'), ...about, step: int, kind: stepKind }),
  z.object({ type: z.literal('step-ended'), ...about, step: int, exitCode: int.optional() }),
  z.object({ type: z.literal('question'), ...about, question }),
  z.object({ type: z.literal('recorded'), ...about, step: int, what: z.enum(REMARKS) }),
  z.object({ type: z.enum(['ready', 'gap']), id: text }),
])
/** `ready` comes first. `gap` means that events were missed, so the client should reload its state. */
export type WorkspaceEvent = z.infer<typeof workspaceEvent>

export const event = z
  .union([
    ...workspaceEvent.options,
    waitingQuestions
      .extend({ type: z.literal('waiting'), id: text })
      .describe('Sent only to a client that asked to `attend`.'),
  ])
  .meta({ id: 'Event' })
export type StreamEvent = z.infer<typeof event>
