// Zod schemas of the API's responses. The type checker holds each route to its schema, and the types in the
// neighbouring files explain the fields.

import { z } from 'zod'
import { ROLES } from '../model/roles.ts'
import { ANSWERS, RULE_KINDS } from '../model/rules.ts'
import { ENGINES } from './api.ts'
import { VERDICTS } from './record.ts'

const [text, int, bool] = [z.string(), z.int(), z.boolean()]
const [maybeText, maybeInt, maybeTrue] = [text.optional(), int.optional(), z.literal(true).optional()]
const texts = z.array(text)

function named<Shape extends z.ZodRawShape>(id: string, shape: Shape): z.ZodObject<Shape> {
  return z.object(shape).meta({ id })
}

export const nothing = z.object({})
export const failure = named('Failure', {
  error: z.object({ code: text, message: text, hint: maybeText, paths: texts.optional() }),
})
export const notices = z.array(named('Notice', { message: text, hint: maybeText }))

export const changes = z.array(
  named('Change', {
    path: text,
    pathBase64: maybeText,
    from: maybeText,
    fromBase64: maybeText,
    shared: maybeTrue,
    heldBack: maybeText,
    kind: z.enum(['added', 'modified', 'deleted', 'renamed']),
  }),
)
const git = z.array(
  named('GitChange', {
    path: text,
    kind: z.enum(['added', 'modified', 'deleted']),
    index: bool,
    files: texts,
    refs: z.array(z.object({ name: text, from: maybeText, to: maybeText })),
  }),
)
const source = named('Source', { id: int, name: text, step: int })
const accelerator = z.enum(['kvm', 'tcg'])

export const step = named('Step', {
  step: int,
  kind: text,
  command: texts.optional(),
  cwd: maybeText,
  exitCode: maybeInt,
  cutOff: z.enum(['timeout', 'killed', 'lost']).optional(),
  endedAfter: maybeInt,
  startedAt: text,
  endedAt: maybeText,
  actor: text,
  trigger: text,
  triggerId: maybeInt,
  terminal: maybeText,
  service: maybeText,
  merged: source.optional(),
  session: maybeText,
  agent: maybeText,
  check: maybeText,
  once: maybeText,
  parent: maybeInt,
  target: maybeInt,
  policy: maybeText,
  dropped: texts.optional(),
  names: texts,
  undone: maybeTrue,
  expired: maybeTrue,
  changes,
  git,
  output: z.object({ bytes: int, cut: int }).optional(),
  recording: z.object({ seconds: z.number() }).optional(),
  imported: maybeTrue,
  memory: z.object({ qemu: text, machine: text, accelerator, cpu: text, protocol: int }).optional(),
})

const subject = { op: text, path: maybeText, paths: texts.optional(), host: maybeText, directory: maybeText }
export const answered = named('Answered', { id: int, ...subject, answer: z.enum(ANSWERS), by: text, at: text })
export const question = named('Question', {
  id: int,
  state: z.enum(['waiting', 'missed']),
  workspace: text,
  step: int,
  project: text.nullable().optional(),
  ...subject,
  name: maybeText,
  exe: text,
  askedAt: text,
})
const effect = named('Effect', {
  op: text,
  path: maybeText,
  pathBase64: maybeText,
  host: maybeText,
  to: maybeText,
  pid: int,
  exe: text,
  outcome: z.enum(['ok', 'missing', 'denied', 'failed']),
  remedy: maybeText,
})
export const stepDetail = step.extend({
  effects: z.array(effect),
  answers: z.array(answered),
  processes: z.array(z.object({ pid: int, parent: maybeInt, exe: text })),
  effectsDropped: maybeInt,
})
export const rule = named('Rule', {
  kind: z.enum(RULE_KINDS),
  subject: text,
  rule: text,
  source: text,
})

const state = z.enum(['running', 'paused', 'stopped'])
export const workspace = named('Workspace', {
  id: int,
  name: text,
  project: text.nullable(),
  directory: text,
  engine: text,
  follow: bool,
  image: maybeText,
  accelerator: accelerator.optional(),
  labels: z.record(text, text),
  forkedFrom: source.optional(),
  createdAt: text,
  expiresAt: maybeText,
})
export const listing = workspace.extend({ state, step: int, pending: int, size: int, snapshotSize: int })
export const status = named('Status', {
  workspace: text,
  project: text.nullable(),
  state,
  step: int,
  changes,
  git,
  behind: texts,
  drift: texts,
  unstored: z.array(z.object({ path: text, reason: text })),
  notices,
})
const preserved = named('Preserved', { files: bool, processes: bool, terminals: bool, reboot: bool })
export const created = workspace.extend({ preserved: preserved.optional(), notices })
export const transition = named('Transition', {
  workspace: text,
  state,
  preserved,
  notices,
  resources: z.object({ cpus: z.number().optional(), memory: maybeInt, enforced: bool }).optional(),
})
export const branch = named('Branch', {
  id: int,
  name: text,
  forkedFrom: source.optional(),
  createdAt: text,
  steps: z.array(step),
})

export const moved = named('Moved', { step: step.optional(), notices })
export const restored = moved.extend({ preserved })
export const applied = moved.extend({
  changes,
  git,
  heldBack: z.array(z.object({ path: text, reason: text, closed: maybeTrue })),
})
export const committed = moved.extend({ branch: text, commit: maybeText, mixed: texts })
export const checkpoint = named('Checkpoint', {
  name: text,
  step: int,
  previous: maybeInt,
  preserved: preserved.optional(),
  pausedMs: maybeInt,
  notices: notices.optional(),
})
export const image = named('Image', {
  id: text,
  name: text,
  packages: texts.optional(),
  size: int,
  createdAt: text,
  replaced: maybeTrue,
})
export const collected = z.object({ expired: maybeInt, freed: maybeInt, notices })

export const process = named('Process', { pid: int, parent: int, step: int, command: texts, ports: z.array(int) })
export const forward = named('Forward', { port: int, hostPort: int, url: text })
export const terminal = named('Terminal', {
  name: text,
  step: int,
  command: texts,
  rows: int,
  columns: int,
  clients: int,
  exitCode: maybeInt,
})
export const screen = named('Screen', {
  rows: int,
  columns: int,
  text,
  ansi: text,
  offset: int,
  cursor: z.object({ row: int, column: int }),
})
export const file = named('File', {
  name: text,
  path: text,
  type: z.enum(['file', 'directory', 'symlink', 'other']),
  size: int,
  mode: int,
  owner: text,
  group: text,
  modifiedAt: text,
  target: maybeText,
})
export const preview = named('Preview', { port: int, public: bool, url: text, expiresAt: maybeText })
export const trigger = named('Trigger', {
  id: int,
  kind: z.enum(['cron', 'webhook']),
  command: texts,
  cron: maybeText,
  nextAt: maybeText,
  url: maybeText,
  secret: maybeText,
  lastStep: maybeInt,
  problem: maybeText,
})
export const token = named('Token', {
  id: int,
  name: text,
  role: z.enum(ROLES),
  workspaces: z.array(int).nullable(),
  createdAt: text,
  expiresAt: text.nullable(),
  parent: int.nullable(),
})
export const event = named('Event', {
  type: z.enum([
    'ready',
    'gap',
    'created',
    'removed',
    'state',
    'step-started',
    'step-ended',
    'question',
    'recorded',
    'waiting',
  ]),
  what: maybeText,
  waiting: z.array(question).optional(),
  id: text,
  at: maybeText,
  workspace: z.object({ id: int, name: text }).optional(),
  state: state.optional(),
  step: maybeInt,
  kind: maybeText,
  exitCode: maybeInt,
  question: question.optional(),
})

export const check = named('Check', {
  name: text,
  command: texts,
  cwd: text,
  step: maybeInt,
  workspace: maybeText,
  status: z.enum(['fresh', 'stale', 'failed']),
  external: bool,
  changed: texts,
  changedTests: texts.optional(),
})
export const task = named('Task', {
  id: text,
  title: maybeText,
  status: z.enum(['pending', 'in_progress', 'done', 'stale', 'failed', 'cancelled']),
  owner: maybeText,
  expiresAt: maybeText,
  finishedIn: maybeText,
  check: maybeText,
  after: texts,
  waitsFor: texts,
  unverified: maybeTrue,
  changed: texts.optional(),
  failing: maybeTrue,
  ignoredCheck: maybeText,
  changedTests: texts.optional(),
})
export const ledgerEntry = named('LedgerEntry', {
  key: text,
  status: z.enum(['running', 'done', 'failed', 'unsettled']),
  startedAt: text,
  command: texts.optional(),
  workspace: maybeText,
  step: maybeInt,
  settledBy: maybeText,
})
export const turn = named('Turn', {
  status: z.enum(['granted', 'done', 'unsettled']),
  attempt: text,
  value: z.unknown().optional(),
  output: z.object({ stdout: text, stderr: text, cut: bool }).optional(),
})
export const memory = named('Memory', {
  path: text,
  status: z.enum(['served', 'unreviewed', 'withheld', 'superseded']),
  reason: maybeText,
  summary: text,
  id: text,
  text: maybeText,
})
export const briefing = named('Briefing', {
  text,
  goal: text,
  tasks: z.array(task),
  next: text.nullable(),
  checks: z.array(check),
  unsettled: texts,
  withheld: z.array(z.object({ path: text, reason: text })),
  problems: texts,
})

export const outline = step.omit({ changes: true, git: true }).extend({ changeCount: maybeInt })
export const removed = workspace.extend({ removedAt: text, undoableUntil: maybeText, step: int })
export const removal = collected.extend({ undoableUntil: maybeText, notices })
export const approval = named('Approval', {
  step: int,
  verdict: z.enum(VERDICTS),
  by: text,
  at: text,
  comment: maybeText,
  imported: maybeTrue,
  status: z.enum(['holds', 'void', 'replaced']),
})
export const artifact = named('Artifact', {
  name: text,
  version: int,
  size: int.min(0),
  sha256: text,
  path: text,
  workspace: text,
  step: int,
  by: text,
  at: text,
})
const provenance = named('Provenance', {
  workspace: text,
  project: text.nullable(),
  exportedAt: text,
  key: text,
  via: z.array(text).optional(),
  by: text,
  at: text,
})
export const standing = named('Standing', {
  workspace: text,
  project: text.nullable(),
  engine: z.enum(ENGINES),
  at: text,
  step: int,
  state: text,
  goal: text,

  changes: z.array(changes.element.extend({ applied: maybeTrue })),
  git,
  outside: changes,
  checks: z.array(check),
  approvals: z.array(approval),
  previews: z.array(preview),
  policy: text,
  imported: provenance.optional(),
  sources: z.array(source),
  log: z.object({ events: int, hash: text, key: text }),
  commit: z.object({ id: text, tree: text, lacks: texts, ignored: z.int().optional() }).optional(),
})
const where = { step: int, workspace: maybeText }
export const report = standing.extend({
  checks: z.array(check.extend({ exitCode: maybeInt, endedAt: maybeText, output: maybeText })),
  denied: z.array(z.object({ op: text, subject: text, exe: text, steps: z.array(z.object(where)) })),
  hosts: z.array(z.object({ host: text, steps: z.array(z.object(where)) })),
  answers: z.array(answered.extend(where)),
  recordings: z.array(z.object({ ...where, command: texts, terminal: maybeText, seconds: z.number() })),

  artifacts: z.array(artifact),
  earlierPolicies: texts,
  problems: texts,
  altered: maybeTrue,
  removedAt: maybeText,
})
export const leftBehind = named('LeftBehind', {
  closed: texts,
  lost: texts,
  outside: int,
  unstored: maybeText,
  memory: maybeText,
})
export const exported = named('Exported', {
  workspace: text,
  step: int,
  sent: int,
  memory: z.array(int),
  leftBehind,
  url: maybeText,
})
export const imported = workspace.extend({ step: int, from: provenance, leftBehind, notices })
