// The hunks of the pending changes, and the steps that made them.
import { z } from 'zod'
import { int, named, text } from './primitives.ts'
import { outline } from './steps.ts'

const header = text.describe('Its first line in a patch, such as `@@ -1,7 +1,8 @@`.')
const pathBase64 = text.optional().describe('The exact bytes of a path that is not UTF-8.')

export const hunk = named('Hunk', {
  path: text,
  pathBase64,
  kind: z.enum(['added', 'modified', 'deleted', 'renamed', 'mode']),
  header: header
    .optional()
    .describe('Such as `@@ -1,7 +1,8 @@`. Absent for a change without lines, such as a new mode or a binary file.'),
  text: text.describe('As in a patch, to be read. Bytes that are not UTF-8 are replaced.'),
  parts: z
    .array(z.object({ header, text }))
    .optional()
    .describe('The smaller hunks that it can be split into. Choose one by giving its `header`.'),
  version: text.describe('Identifies both sides of the file. A hunk is refused once either has changed.'),
  heldBack: text.optional().describe('Why an apply holds it back unless `paths` names its file.'),
})
/** A part of the pending changes that can be applied or discarded alone. */
export type Hunk = z.infer<typeof hunk>

export const hunkChoice = z.strictObject({
  path: text.min(1).describe('As in the list of hunks.'),
  pathBase64,
  header: header.optional(),
  version: text.optional().describe('Needed unless the request has a `state`.'),
  edited: text
    .optional()
    .describe("To take only some lines: the hunk's `text` without the others, edited as for `e` in `--patch`."),
})
/** Names a hunk, or one of its parts. */
export type HunkChoice = z.infer<typeof hunkChoice>

export const origin = named('Origin', {
  workspace: z.object({ id: int, name: text }).describe('Another one, if the change came by a fork or a merge.'),
  step: outline,
  prompt: outline.optional().describe("The prompt that began the step's turn, if an agent took the step."),
})
/** A step that made a change. */
export type Origin = z.infer<typeof origin>

export const blame = named('Blame', {
  state: text.describe("The `state` of the workspace's standing."),
  origins: z.array(origin).describe("The steps that made the file's pending change, latest first."),
  hunks: z.array(z.object({ header, origins: z.array(int).describe('Positions in `origins`, latest first.') })),
})
/** Where the pending change of one file came from. */
export type Blame = z.infer<typeof blame>

export const stepFiles = z.object({
  step: int,
  path: text.describe('The first of its changed files that match.'),
  count: int.describe('How many match.'),
})
export type StepFiles = z.infer<typeof stepFiles>
