// Checks, tasks, the ledger, memory and the briefing.
import { z } from 'zod'
import * as field from './fields.ts'
import { bool, int, named, text } from './primitives.ts'

export const checkStatus = z.enum(['fresh', 'stale', 'failed'])
export type CheckStatus = z.infer<typeof checkStatus>

export const check = named('Check', {
  name: text,
  command: z.array(text),
  cwd: text.describe('Relative to the project.'),
  step: int.optional().describe('The step of the latest result. Absent for a check in pawl.yaml that has not run.'),
  workspace: text
    .optional()
    .describe('The workspace that ran that step, if the result came through a fork or a merge.'),
  status: checkStatus,
  external: bool.describe('The check connected to a server, so unchanged files do not prove that it would still pass.'),
  changed: z.array(text).describe('The inputs that have changed since the check ran: paths, and variables as `$NAME`.'),
  changedTests: z
    .array(text)
    .optional()
    .describe('The files that the check read, that look like tests, and that were changed in the workspace.'),
})
export type CheckInfo = z.infer<typeof check>

export const task = named('Task', {
  id: text,
  title: text.optional(),
  status: z.enum(['pending', 'in_progress', 'done', 'stale', 'failed', 'cancelled']),
  owner: text.optional(),
  expiresAt: text.optional().describe('When the claim expires. A claim that a session holds ends with the session.'),
  finishedIn: text.optional().describe('The fork that claimed and finished the task, and has not been merged yet.'),
  check: text.optional().describe('The check that decides whether the task is done.'),
  ignoredCheck: text
    .optional()
    .describe(
      "The check that a command wrote over the person's, and that pawl ignores. Empty if the command removed it.",
    ),
  after: z.array(text),
  waitsFor: z.array(text).describe('The tasks in `after` that still block this one.'),
  unverified: z
    .literal(true)
    .optional()
    .describe("The task is done but has no check, or only a check that an agent added to a person's task."),
  changed: z
    .array(text)
    .optional()
    .describe(
      'For a stale task: which inputs of its check changed, and whether the check has failed on the current files.',
    ),
  failing: z.literal(true).optional(),
  changedTests: z.array(text).optional().describe('For a task that is done, the `changedTests` of its check.'),
})
export type TaskInfo = z.infer<typeof task>

export const newTask = z.strictObject({
  id: field.text,
  title: field.text.max(1000).optional(),
  check: field.text.max(10_000).optional(),
  after: z.array(field.text).optional(),
})
export type NewTask = z.infer<typeof newTask>

export const claimed = z.object({ task: task.optional().describe('Absent if no task is free.') })
export type Claimed = z.infer<typeof claimed>

export const ledgerEntry = named('LedgerEntry', {
  key: text,
  status: z
    .enum(['running', 'done', 'failed', 'unsettled'])
    .describe(
      '`unsettled`: the side effect was cut off, or failed after reaching a server, so it may or may not have ' +
        'happened. `failed`: it may run again.',
    ),
  startedAt: text,
  command: z.array(text).optional(),
  workspace: text.optional(),
  step: int.optional(),
  settledBy: text.optional(),
})
export type LedgerEntry = z.infer<typeof ledgerEntry>

export const turn = named('Turn', {
  status: z.enum(['granted', 'done', 'unsettled']),
  attempt: text.describe('Identifies this attempt, for reporting its outcome or settling it.'),
  value: z.unknown().optional(),
  output: z
    .object({ stdout: text, stderr: text, cut: bool })
    .optional()
    .describe('What the command printed, in base64. `cut`: the output was truncated.'),
})
/** The ledger's answer to a program that asks to run a side effect. Only `granted` allows it to run. */
export type Turn = z.infer<typeof turn>

export const memory = named('Memory', {
  path: text.describe('Relative to the project.'),
  status: z
    .enum(['served', 'unreviewed', 'withheld', 'superseded'])
    .describe(
      'An `unreviewed` note is given to sessions only in its own workspace. Apply and commit hold back both ' +
        '`unreviewed` and `withheld` notes.',
    ),
  reason: text.optional(),
  summary: text.describe("The note's first line."),
  id: text.describe(
    "Changes whenever the note's text does. Pass it in a review's `seen` to act only on the text that was read.",
  ),
  text: text.optional().describe("Present only if the request asked for this note's text."),
})
export type MemoryInfo = z.infer<typeof memory>

export const briefing = named('Briefing', {
  text: text.describe('The briefing as the agent gets it.'),
  goal: text,
  tasks: z.array(task),
  next: text.nullable(),
  checks: z.array(check),
  unsettled: z.array(text),
  withheld: z.array(z.object({ path: text, reason: text })),
  problems: z.array(text).describe('Files that could not be read.'),
})
export type Briefing = z.infer<typeof briefing>

export const agentInfo = z.object({
  name: text,
  forks: bool.describe('The agent has rules of its own, so it must run in a fork that was made for it.'),
})
export type AgentInfo = z.infer<typeof agentInfo>
