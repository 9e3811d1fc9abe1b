// The steps of a workspace's log.
import { z } from 'zod'
import { answered, denial } from './access.ts'
import { changes, gitChange, notices } from './changes.ts'
import { int, named, text } from './primitives.ts'

export const stepKind = z
  .enum([
    'run',
    'background',
    'checkpoint',
    'sync',
    'apply',
    'undo',
    'restore',
    'discard',
    'commit',
    'merge',
    'setup',
    'file',
    'tool',
    'activity',
    'note',
    'prompt',
    'policy',
    'loss',
  ])
  .describe(
    "`tool`: an agent's tool call. The step's `command` holds the tool's name and its subject, such as a " +
      'path. `activity`: the work of a program that has no hooks, up to the point where it went quiet. `note`: ' +
      "pawl wrote in `.agent/`. `prompt`: an agent's turn began. `policy`: the workspace's policy was replaced. " +
      "`loss`: in a cluster, the workspace's machine was lost.",
  )
export type StepKind = z.infer<typeof stepKind>

export const source = named('Source', {
  id: int,
  name: text,
  step: int,
})
/** A checkpoint of another workspace. */
export type Source = z.infer<typeof source>

export const memoryNeeds = z.object({
  qemu: text,
  machine: text,
  accelerator: z.enum(['kvm', 'tcg']),
  cpu: text,
  protocol: int.describe("The version of the supervisor's protocol."),
})
/** What a machine must match in order to resume a virtual machine's saved memory. */
export type MemoryNeeds = z.infer<typeof memoryNeeds>

export const step = named('Step', {
  step: int,
  kind: stepKind,
  command: z.array(text).optional(),
  prompt: text
    .optional()
    .describe("A prompt's redacted text. An agent gets only those of its own session, and an export may lack them."),
  cwd: text.optional(),
  exitCode: int.optional(),
  cutOff: z
    .enum(['timeout', 'killed', 'lost'])
    .optional()
    .describe('Why a command ended, if it did not exit by itself.'),
  startedAt: text,
  endedAt: text.optional(),
  endedAfter: int
    .optional()
    .describe("The highest later step that ended before this one did. This step's checkpoint comes after that one's."),
  actor: text,
  trigger: text.describe(
    'The client that asked for the step, such as `cli`, `sdk`, `mcp`, `ssh` or `api`, or what made pawl take it, ' +
      'such as `follow`, `apply`, `background`, `setup`, `service`, `cron`, `webhook`, `fork`, `restore`, ' +
      '`hook` or `handoff`.',
  ),
  triggerId: int.optional().describe('The id of the schedule or webhook that started the step.'),
  terminal: text.optional().describe('The name of the terminal or service that this step runs.'),
  service: text.optional(),
  merged: source.optional().describe('For a merge, the checkpoint that was merged.'),
  session: text.optional(),
  agent: text
    .optional()
    .describe("The agent's name, if this step is a session. Its `changes` then include those of its child steps."),
  check: text.optional().describe('The name of the check, or the key of the side effect, that this step runs.'),
  once: text.optional(),
  lost: z
    .object({ after: text, effects: z.array(text) })
    .optional()
    .describe('For a loss, the time of the last push, and the keys of the side effects whose steps were lost.'),
  parent: int.optional(),
  policy: text.optional().describe('For a command, the hash of the policy that it started under.'),
  dropped: z
    .array(text)
    .optional()
    .describe('The variables that were withheld from the command because they look like secrets.'),
  target: int
    .optional()
    .describe('The step that an undo reverted, a restore went back to, or whose processes wrote in the background.'),
  names: z.array(text),
  memory: memoryNeeds.optional().describe("Present if the step's checkpoint also holds a virtual machine's memory."),
  undone: z.literal(true).optional(),
  expired: z
    .literal(true)
    .optional()
    .describe("The step's files are gone from the store. Its entry in the log remains."),
  changes: changes.describe('For an apply, and an undo of one, these are changes to the host.'),
  git: z.array(gitChange),
  output: z
    .object({ bytes: int, cut: int })
    .optional()
    .describe("The size of a command's output, and how much of its middle was not stored."),
  recording: z.object({ seconds: z.number() }).optional().describe("Present if the step's terminal was recorded."),
  imported: z
    .literal(true)
    .optional()
    .describe("The step came with an import, so this machine's kernel did not observe it."),
})
export type Step = z.infer<typeof step>

export const stepDetail = step.extend({
  effects: z.array(denial),
  answers: z.array(answered),
  processes: z
    .array(z.object({ pid: int, parent: int.optional(), exe: text }))
    .describe(
      'One entry for each program that a process ran, in order. `parent` is absent if pawl started the process.',
    ),
  effectsDropped: int.optional().describe('How many reads went unrecorded because the limit of a million was reached.'),
})
export type StepDetail = z.infer<typeof stepDetail>

export const outline = step.omit({ changes: true, git: true }).extend({
  changeCount: int.optional().describe('Absent if the step changed no file.'),
})
/** A step without its changes, for a list of thousands. */
export type Outline = z.infer<typeof outline>

export const outlineUpdate = z.object({ steps: z.array(outline), seq: int, state: text })
export type OutlineUpdate = z.infer<typeof outlineUpdate>

export const started = z.object({ step: int, notices })
export type Started = z.infer<typeof started>

export const branch = named('Branch', {
  id: int,
  name: text,
  forkedFrom: source.optional(),
  createdAt: text,
  steps: z.array(step),
})
/** One workspace's part of the history graph. */
export type Branch = z.infer<typeof branch>
