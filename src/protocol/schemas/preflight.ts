// What a reviewer needs before an apply: what would stop it, what it would leave out, and what it would do in Git.
import { z } from 'zod'
import { change, changes, gitChange, notice, notices } from './changes.ts'
import { applied } from './history.ts'
import { bool, int, named, text } from './primitives.ts'

export const preflight = named('Preflight', {
  rejection: z
    .object({
      by: text,
      step: int,
      comment: text.optional(),
      inherited: bool.describe('It was given in another workspace.'),
    })
    .optional()
    .describe('The verdict that stops an apply, until somebody approves the work.'),
  conflicts: z.array(
    z.object({
      path: text,
      kind: z.enum(['host', 'markers']).describe('The host changed the path too, or the file has conflict markers.'),
    }),
  ),
  rebase: z
    .object({ branch: text, paths: z.array(text) })
    .optional()
    .describe("The workspace's commits on this branch conflict with the host's."),
  refusal: notice.optional().describe('Any other reason for which an apply would refuse.'),
  heldBack: applied.shape.heldBack,
  notices: notices.describe('What an apply would report.'),
})
/** What an apply of the whole project would run into. */
export type Preflight = z.infer<typeof preflight>

export const clash = z.object({
  line: int.describe("Where it starts, if the clashes before it keep the workspace's lines."),
  before: text.describe('A few lines of context.'),
  after: text,
  base: text.optional(),
  workspace: text,
  host: text,
})
/** Lines that the workspace and the host changed in different ways. */
export type ClashInfo = z.infer<typeof clash>

const presence = z.enum(['absent', 'file', 'directory', 'symlink', 'other'])

export const conflict = named('Conflict', {
  path: text,
  version: text.describe('Identifies the versions that are in conflict.'),
  related: z.array(text).describe('Paths that are resolved with it, such as the other end of a rename.'),
  base: presence,
  workspace: presence,
  host: presence,
  clashes: z.array(clash).describe('Empty if the path cannot be merged by line, so that one side must be taken whole.'),
})
export type ConflictInfo = z.infer<typeof conflict>

export const commit = z.object({
  id: text,
  author: text,
  at: text.optional(),
  message: text,
  merge: bool,
  files: z.array(change).describe('At most 100.'),
  fileCount: int,
})
export type CommitInfo = z.infer<typeof commit>

export const commits = z.object({ count: int, latest: z.array(commit).describe('At most 100, newest first.') })
export type CommitList = z.infer<typeof commits>

export const refMove = gitChange.shape.refs.element.extend({
  gained: commits
    .optional()
    .describe(
      'A new ref gains only the commits that no ref had before. Other refs than branches leave out what a branch has.',
    ),
  lost: commits.optional().describe('A deleted ref loses only the commits that no ref has afterwards.'),
})
export type RefMove = z.infer<typeof refMove>

export const gitReview = named('GitReview', {
  path: text,
  kind: gitChange.shape.kind,
  operation: text.optional().describe('What Git is in the middle of, such as `rebase`.'),
  refs: z.array(refMove),
  staged: z.array(text).describe('Paths that were staged or unstaged, and not committed.'),
  files: changes.describe('Hooks, config and the like. A diff shows them if they are named.'),
  problem: text.optional().describe('Why its commits are not listed.'),
})
/** The changes to one Git directory, with their commits. */
export type GitReview = z.infer<typeof gitReview>

const side = z.enum(['workspace', 'host'])

export const resolution = z.union([
  side,
  z.array(z.union([z.enum(['workspace', 'host', 'both']), z.strictObject({ text })])).min(1),
])
export type Resolution = z.infer<typeof resolution>
