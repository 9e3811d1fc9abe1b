// A reviewer's comments on lines.
import { z } from 'zod'
import { COMMENT_LENGTH, SIDES } from '../record.ts'
import * as field from './fields.ts'
import { bool, int, named, text } from './primitives.ts'

export const comment = named('Comment', {
  id: int.describe('Its number in the workspace.'),
  path: text.describe('Relative to the project.'),
  pathBase64: text.optional().describe('The bytes of the path, if they are not valid UTF-8.'),
  line: int.describe('Where the line is now. For an outdated comment, where it used to be.'),
  side: z.enum(SIDES).describe("`new`: a line of the workspace's file. `old`: a line of the file before the changes."),
  quote: text.describe('The line as the reviewer saw it. Empty if a rule closes the file.'),
  outdated: bool.describe('The line has been changed or deleted since.'),
  text,
  by: text,
  at: text,
  status: z.enum(['open', 'resolved']),
  resolvedBy: text.optional(),
  sentTo: z.array(text).describe("The agents' sessions that were given the comment since it was last opened."),
  imported: z.literal(true).optional().describe('It came with an import, so no agent is given it.'),
})
export type Comment = z.infer<typeof comment>

export const newComment = z.strictObject({
  path: field.text.min(1).describe('Absolute, or relative to the project.'),
  line: z.int().min(1),
  side: z.enum(SIDES).optional().describe('By default `new`. Use `old` for a line that the changes remove.'),
  text: field.text
    .trim()
    .min(1, 'must not be empty')
    .max(COMMENT_LENGTH, `must be ${COMMENT_LENGTH} characters at most`),
  quote: z
    .string()
    .optional()
    .describe('The line as you saw it. If the file has changed since, this keeps the comment off another line.'),
})
export type NewComment = z.infer<typeof newComment>
