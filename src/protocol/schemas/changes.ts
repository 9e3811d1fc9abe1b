// Changes to files, and notices, which most other answers hold.
import { z } from 'zod'
import { ERROR_CODES } from '../../model/errors.ts'
import { worded } from '../../model/wording.ts'
import { NOTICE_CODES } from '../notices.ts'
import { bool, named, text } from './primitives.ts'

export const notice = named(
  'Notice',
  worded({
    code: z.enum([...NOTICE_CODES, ...ERROR_CODES]).describe('What it is about. Later versions may add codes.'),
    message: text,
    hint: text.optional(),
  }),
)
/** A message for the user that is not an error. Programs can rely on `code`; the message is for people. */
export type Notice = z.infer<typeof notice>

export const notices = z.array(notice)

export const change = named('Change', {
  path: text,
  pathBase64: text.optional().describe('The exact bytes of a path that is not UTF-8.'),
  kind: z.enum(['added', 'modified', 'deleted', 'renamed']),
  from: text.optional(),
  fromBase64: text.optional(),
  shared: z.literal(true).optional().describe('Another step wrote the same file between the same two captures.'),
  ignoredRoot: text
    .optional()
    .describe(
      "In a status, a review summary, an apply or one step's details, for an added file that Git ignores: the outermost " +
        'ignored directory above it, or else its own path.',
    ),
  heldBack: text.optional().describe('In a diff of pending changes: why a plain apply would hold this change back.'),
})
export type Change = z.infer<typeof change>

export const changes = z.array(change)

export const changeStat = named('ChangeStat', {
  ...change.shape,
  insertions: z.int(),
  deletions: z.int(),
  binary: z
    .object({ before: z.int(), after: z.int(), differs: z.boolean() })
    .optional()
    .describe('For a file that is not compared by line: its sizes in bytes, and whether its content changed.'),
})
/** A changed file, with how many lines it gained and lost. */
export type ChangeStat = z.infer<typeof changeStat>

export const gitChange = named('GitChange', {
  path: text,
  kind: z.enum(['added', 'modified', 'deleted']),
  refs: z.array(z.object({ name: text, from: text.optional(), to: text.optional() })),
  index: bool,
  files: z.array(text).describe('Hooks, config and the like, relative to the Git directory.'),
})
/** What happened inside one Git directory. */
export type GitChange = z.infer<typeof gitChange>

export const filePair = z.object({
  path: text,
  before: text.optional(),
  after: text.optional(),
  heldBack: text.optional(),
})
/** Both versions of a changed file, in base64. */
export type FilePair = z.infer<typeof filePair>
