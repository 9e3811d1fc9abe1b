// A workspace's pending work, and the results of the verbs that move it.
import { z } from 'zod'
import { changes, gitChange, notices } from './changes.ts'
import { int, named, text } from './primitives.ts'
import { step } from './steps.ts'
import { preserved, workspaceState } from './workspaces.ts'

export const status = named('Status', {
  workspace: text,
  project: text.nullable(),
  state: workspaceState,
  step: int,
  changes,
  git: z.array(gitChange),
  ignored: int.optional().describe('How many of `changes` add a file that Git ignores.'),
  behind: z.array(text).describe('Paths that changed on the host since the base.'),
  drift: z.array(text).describe('Paths that both the host and the workspace changed, in different ways.'),
  unstored: z
    .array(z.object({ path: text, reason: text }))
    .describe('Files that commands wrote but that no checkpoint can hold. They are not among `changes`.'),
  notices,
})
export type Status = z.infer<typeof status>

export const moved = named('Moved', {
  step: step.optional(),
  notices,
})
/** The result of a verb that moves work, such as undo or sync. `step` is absent if there was nothing to do. */
export type Moved = z.infer<typeof moved>

export const restored = moved.extend({
  preserved: preserved.describe('Which parts of the workspace were restored.'),
})
export type Restored = z.infer<typeof restored>

export const applied = moved.extend({
  changes,
  git: z.array(gitChange),
  heldBack: z
    .array(z.object({ path: text, reason: text, closed: z.literal(true).optional() }))
    .describe(
      'Changes that were left pending. Naming a path applies it anyway, unless it is `closed`: a rule closes ' +
        'it, or it is unaccepted memory, a file in use or a damaged reftable.',
    ),
})
export type Applied = z.infer<typeof applied>

export const committed = moved.extend({
  branch: text,
  commit: text.optional().describe('Absent if there was nothing to commit.'),
  mixed: z
    .array(text)
    .describe("Files that were committed along with the user's own uncommitted edits, which could not be separated."),
})
export type Committed = z.infer<typeof committed>

export const checkpoint = named('Checkpoint', {
  name: text,
  step: int,
  previous: int.optional().describe('The step that had the name until now.'),
  preserved: preserved.optional().describe('What the checkpoint holds.'),
  pausedMs: int.optional().describe("How long a virtual machine's processes were paused."),
  notices: notices.optional(),
})
export type Named = z.infer<typeof checkpoint>
