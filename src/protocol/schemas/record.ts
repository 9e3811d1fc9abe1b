// Evidence and the durable record: approvals, reports, artifacts, exports and queries.
import { z } from 'zod'
import { ENGINES } from '../api.ts'
import { VERDICTS } from '../record.ts'
import { answered, effectOp } from './access.ts'
import { change, changes, gitChange, notices } from './changes.ts'
import { check } from './handoff.ts'
import { preview } from './live.ts'
import { bool, int, named, text } from './primitives.ts'
import { outline, source } from './steps.ts'
import { workspace } from './workspaces.ts'

export const approval = named('Approval', {
  step: int.describe('The checkpoint that was reviewed.'),
  verdict: z.enum(VERDICTS),
  by: text,
  at: text,
  comment: text.optional(),
  status: z
    .enum(['holds', 'void', 'replaced'])
    .describe(
      '`void`: the files have changed since, or the approval was imported. `replaced`: there is a later verdict.',
    ),
  imported: z.literal(true).optional(),
})
export type Approval = z.infer<typeof approval>

export const attempt = named('Attempt', {
  workspace: text,
  state: text.describe('Identifies its present files. Give it to a merge, so that nothing newer is merged.'),
  run: outline.optional().describe("Its latest agent's session or, if it had none, its latest command."),
  checks: z.array(check),
  size: z
    .object({ files: int, insertions: int, deletions: int })
    .optional()
    .describe(
      "What changed in the project since the workspace began, without ignored files and pawl's handoff notes. " +
        'Absent if its first checkpoint has expired.',
    ),
  merged: bool.describe('Its parent has merged it, and it has not changed since.'),
})
/** A fork's own work in brief, for comparing it with other forks. */
export type Attempt = z.infer<typeof attempt>

export const logHead = z.object({
  events: int,
  hash: text,
  key: text.describe('The fingerprint of the key that signed it.'),
})
/** The end of a log. The signature is left out, because it would let someone truncate the log back to this point. */
export type LogHead = z.infer<typeof logHead>

export const provenance = named('Provenance', {
  workspace: text,
  project: text.nullable(),
  exportedAt: text,
  key: text,
  via: z
    .array(text)
    .optional()
    .describe('The keys of earlier exports, latest first, if the sender had itself imported the workspace.'),
  by: text.describe('Who imported it, and when.'),
  at: text,
})
/** Where an imported workspace came from. Only `key` is verified: the rest is what the export claims. */
export type Provenance = z.infer<typeof provenance>

export const artifact = named('Artifact', {
  name: text,
  version: int.describe('Counts up separately for each name.'),
  size: int.min(0),
  sha256: text.describe('In hex.'),
  path: text.describe('Where the file was in the workspace.'),
  workspace: text,
  step: int.describe('The step that last wrote the file, or 0 if it was there from the start.'),
  by: text,
  at: text,
})
export type Artifact = z.infer<typeof artifact>

export const standing = named('Standing', {
  workspace: text,
  project: text.nullable(),
  engine: z.enum(ENGINES),
  at: text,
  step: int,
  state: text.describe(
    'Identifies the current files. `approve` and `apply` take it, to act only on what the reviewer saw.',
  ),
  goal: text,
  changes: z
    .array(change.extend({ applied: z.literal(true).optional() }))
    .describe('Changes in the project: those that are pending, and those that were applied since the last commit.'),
  ignored: int.optional().describe('How many of `changes` add a file that Git ignores.'),
  git: z.array(gitChange),
  outside: changes,
  checks: z.array(check),
  approvals: z.array(approval),
  previews: z.array(preview),
  policy: text,
  imported: provenance.optional(),
  sources: z
    .array(source)
    .describe(
      "The logs that record this work, each up to a step: the workspace's own, and those it forked from or merged.",
    ),
  log: logHead,
  commit: z
    .object({ id: text, tree: text, lacks: z.array(text), ignored: int.optional() })
    .optional()
    .describe(
      "Present in a commit's report. `lacks` lists the files that fresh checks read but that are missing or " +
        'different in the commit. `ignored` counts the changes that the commit leaves out because Git ignores ' +
        'them.',
    ),
})
/** A workspace's current state, for a reviewer. This is the part of a report that depends on its files. */
export type ReviewSummary = z.infer<typeof standing>

export const stepRef = z.object({
  step: int,
  workspace: text.optional(),
})
/** A reference to a step. `workspace` is absent for the report's own workspace. */
export type StepRef = z.infer<typeof stepRef>

export const checkEvidence = check.extend({
  exitCode: int.optional(),
  endedAt: text.optional(),
  output: text.optional().describe("The end of the check's output, as plain text."),
})
export type CheckEvidence = z.infer<typeof checkEvidence>

export const report = standing.extend({
  checks: z.array(checkEvidence),
  denied: z.array(z.object({ op: effectOp, subject: text, exe: text, steps: z.array(stepRef) })),
  hosts: z.array(z.object({ host: text, steps: z.array(stepRef) })),
  /** The names that were looked up in DNS, apart from those of `hosts`. */
  lookups: z.array(z.object({ host: text, steps: z.array(stepRef) })),
  answers: z.array(answered.extend(stepRef.shape)),
  recordings: z.array(stepRef.extend({ command: z.array(text), terminal: text.optional(), seconds: z.number() })),
  prompts: z.array(stepRef.extend({ text })).optional().describe('Present if they were asked for.'),
  artifacts: z.array(artifact),
  earlierPolicies: z.array(text).describe("The hashes of other policies that the workspace's commands ran under."),
  problems: z.array(text).describe('Problems with the logs that the report is based on.'),
  altered: z.literal(true).optional().describe('One of those logs failed the verification of its hash chain.'),
  removedAt: text.optional(),
})
export type Report = z.infer<typeof report>

export const leftBehind = named('LeftBehind', {
  closed: z.array(text).describe('Files that a rule closes.'),
  lost: z.array(text).describe('Files whose only copy the host had changed in place.'),
  outside: int.describe("How many changes there are to the host's files outside the project."),
  unstored: text
    .optional()
    .describe('The files that no checkpoint has, and why, as a phrase such as `big.img (the disk is full)`.'),
  memory: text.optional().describe("Why a virtual machine's saved memory was left out, if the workspace has any."),
})
/** What an export leaves out. */
export type LeftBehind = z.infer<typeof leftBehind>

export const exported = named('Exported', {
  workspace: text,
  step: int,
  sent: int.describe('The number of bytes sent, not counting request headers.'),
  memory: z.array(int).describe("The checkpoints that hold a virtual machine's memory."),
  leftBehind,
  url: text.optional().describe('For an export to S3, its URL.'),
})
export type Exported = z.infer<typeof exported>

export const imported = workspace.extend({
  step: int,
  from: provenance,
  leftBehind,
  notices,
})
export type Imported = z.infer<typeof imported>

export const queryResult = z.object({
  columns: z.array(text),
  rows: z.array(z.array(z.union([text, z.number(), z.null()]))),
})
export type QueryResult = z.infer<typeof queryResult>
