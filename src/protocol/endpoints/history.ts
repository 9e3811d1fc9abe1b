// What the routes for the verbs that inspect or move a workspace's work take and give.
import { z } from 'zod'
import { conditions, flag, logQuery, paths, text, variables } from '../schemas/fields.ts'
import * as shapes from '../shapes.ts'

const reference = text.optional().describe('A checkpoint, a workspace, or WORKSPACE:CHECKPOINT.')
const hunks = z.array(shapes.hunkChoice).optional().describe('Only these. Give the `paths` that they were listed for.')

export const historyEndpoints = {
  'GET /workspaces/:workspace/status': { output: shapes.status },
  'POST /workspaces/:workspace/log': { input: logQuery, output: z.array(shapes.step) },
  'GET /workspaces/:workspace/graph': { output: z.array(shapes.branch) },
  'GET /workspaces/:workspace/steps/:step': { output: shapes.stepDetail },
  'GET /workspaces/:workspace/steps/:step/output': { raw: 'bytes' },
  'POST /workspaces/:workspace/diff': {
    input: z.strictObject({
      format: z.enum(['patch', 'changes', 'files', 'stat']).default('patch'),
      from: reference,
      to: reference,
      step: text.optional(),
      paths,
      brief: flag,
    }),
    raw: 'bytes',
    output: z.union([z.array(shapes.changeStat), shapes.changes, z.array(shapes.filePair)]),
  },
  'POST /workspaces/:workspace/checkpoints': { input: z.strictObject({ name: text }), output: shapes.checkpoint },
  'DELETE /workspaces/:workspace/checkpoints/:name': { output: shapes.checkpoint },
  'POST /workspaces/:workspace/undo': {
    input: z
      .strictObject({
        step: text.optional().describe("A prompt's step stands for its turn."),
        turn: flag.describe("Revert an agent's latest turn that changed anything."),
      })
      .refine(({ step, turn }) => !turn || step === undefined, 'give `step` or `turn`, not both'),
    output: shapes.moved,
  },
  'POST /workspaces/:workspace/restore': {
    input: z.strictObject({ checkpoint: text, paths, filesOnly: flag.describe("Without a virtual machine's memory.") }),
    output: shapes.restored,
  },
  'POST /workspaces/:workspace/discard': {
    input: z.strictObject({ paths, hunks, state: conditions.state }),
    output: shapes.moved,
  },
  'POST /workspaces/:workspace/sync': {
    input: z.strictObject({
      markers: flag,
      branch: text.optional().describe('Take in the commits that others have pushed to this branch instead.'),
    }),
    output: shapes.moved,
  },
  'POST /workspaces/:workspace/merge': {
    input: z.strictObject({
      from: text.describe('Its name.'),
      prefer: z.enum(['ours', 'theirs']).optional(),
      markers: flag,
      state: text.optional().describe('Refuse unless the other workspace still has this `state`.'),
    }),
    output: shapes.moved,
  },
  'POST /workspaces/:workspace/apply': {
    input: z.strictObject({ paths, hunks, dryRun: flag, force: flag, ...conditions }),
    output: shapes.applied,
  },
  'POST /workspaces/:workspace/commit': {
    input: z.strictObject({
      message: text.min(1).optional(),
      branch: text.optional(),
      push: flag,
      author: text.optional().describe('As in `NAME <ADDRESS>`.'),
      env: variables.optional(),
      ...conditions,
    }),
    output: shapes.committed,
  },
} as const
