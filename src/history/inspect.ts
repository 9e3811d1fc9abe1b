// The verbs that only report on a workspace, such as status, log, show and ps.

import { outputOf, withRemedies } from '../access/index.ts'
import { describe, type History, type Logged, only, StepReader, shown, storedRecording } from '../evidence/index.ts'
import type { State } from '../graph/index.ts'
import { inCheckpointOrder } from '../model/checkpoint-order.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose, type Subject } from '../model/hints.ts'
import { below, isWithin, readable } from '../model/paths.ts'
import { Focus } from '../model/scan-result.ts'
import { LATEST, type Notice, type ProcessInfo, type Status, type Step, type StepDetail } from '../protocol/api.ts'
import type { Branch } from '../protocol/live.ts'
import type { Outline } from '../protocol/record.ts'
import { JOB_WRAPPER } from '../protocol/run.ts'
import type { ProcessRow } from '../protocol/supervisor.ts'
import { isReader } from '../protocol/supervisor.ts'
import {
  adoptLayoutAndCapture,
  describeUnstored,
  lookOutside,
  outputSoFar,
  realPath,
  takeNotices,
  unstoredNotices,
} from '../runtime/index.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import type { Blobs } from '../tree/content.ts'
import { graft } from '../tree/draft.ts'
import { markIgnored } from '../tree/ignore.ts'
import { OUTSIDE, shownPath } from '../tree/layout.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
import type { Captured, Locked, Workspace } from '../workspace/index.ts'
import { hostOnOwnBranch } from './branches/other-branch.ts'
import { catchUpBase } from './branches/relation.ts'
import { openCommentNotices } from './comments/comments.ts'
import { apartNotices, suspensionNotice } from './follow.ts'
import { markerNotices } from './markers.ts'
import { hostState } from './merging.ts'

const OUTLINED = { words: 20, letters: 200 }

export async function status(workspace: Locked): Promise<Status> {
  await adoptLayoutAndCapture(workspace)
  const host = await withOutside(workspace, await hostState(workspace))
  const isElsewhere = (await catchUpBase(workspace, host)) === 'other-branch'
  // The files of another branch are not changes that the workspace lacks.
  const reachable = isElsewhere ? graft(await hostOnOwnBranch(workspace, host), host, [OUTSIDE]) : host
  const { store, layout, scratch } = workspace
  const { base } = workspace.state
  const head = scratch.leaveOut(base, workspace.state.head)
  const { behind, drift } = hostChanges(store, { base, head }, reachable)
  const notices: Notice[] = [...takeNotices(workspace), ...markerNotices(workspace), ...unstoredNotices(workspace)]
  notices.push(...(await apartNotices(workspace, host)), ...openCommentNotices(workspace))
  if (workspace.config.follow && workspace.config.followSuspended) notices.push(suspensionNotice(workspace))
  const { git, ...described } = describe(store, layout, base, head)
  const changes = markIgnored(store, layout, [base, head], described.changes)
  return {
    workspace: workspace.name,
    project: workspace.info.project,
    state: workspace.condition,
    step: workspace.log.lastStep,
    changes,
    git,
    ignored: changes.filter(({ ignoredRoot }) => ignoredRoot).length,
    behind: behind.map((key) => shown(layout, key)),
    drift: drift.map((key) => shown(layout, key)),
    unstored: describeUnstored(workspace),
    notices,
  }
}

/**
 * Compares the host with a state. `behind` has the keys that the host changed since the base. `drift` has those among
 * them that the workspace changed too, in a different way.
 */
export function hostChanges(blobs: Blobs, state: State, host: Tree): { behind: Key[]; drift: Key[] } {
  const { base } = state
  const head = withoutReads(blobs, base, state.head)
  const behind = listChanges(base, withoutReads(blobs, base, host)).flatMap(keysOf)
  const drift = behind.filter((key) => !same(base.at(key), head.at(key)) && !same(head.at(key), host.at(key)))
  return { behind, drift }
}

/** Adds to `host` its present version of each file outside the project that the workspace replaced or deleted. */
async function withOutside({ store, seesHost, scratch, state: { base, head } }: Workspace, host: Tree): Promise<Tree> {
  if (!seesHost) return host
  const focus = new Focus()
  for (const { key, from, before } of listChanges(base, scratch.leaveOut(base, graft(base, head, [OUTSIDE])))) {
    if (before && isWithin(key, OUTSIDE)) focus.add(below(from ?? key, OUTSIDE), false)
  }
  return lookOutside(store, host, focus)
}

export interface LogQuery {
  /** Only steps from this one on. */
  from?: number | undefined
  session?: string | undefined
  paths?: string[] | undefined
  /** Only this many of the steps that match: those that ended last. */
  last?: number | undefined
  /** Skips the capture and lists only what is logged, so that polling does not checkpoint running steps each time. */
  settled?: boolean | undefined
}

/** Lists the steps that match `query`. Takes the workspace's lock. */
export function listSteps(workspace: Workspace, query: LogQuery): Promise<Step[]> {
  return workspace.withLock(query.settled ? 'none' : 'changes', (locked) => storedSteps(locked, query))
}

/** Outlines the steps that have had an event since `afterSeq`. Pass the returned `seq` as the next `afterSeq`. */
export function outline(workspace: Workspace, afterSeq = 0): { steps: Outline[]; seq: number } {
  const { log } = workspace
  const reader = new StepReader(workspace)
  const fresh = log.outlined(afterSeq)
  // An undo or a new checkpoint name changes how other steps are shown, so all steps are sent again.
  const isWhole = afterSeq === 0 || fresh.some(({ type }) => type === 'undid' || type === 'named')
  const byStep = new Map<number, Logged[]>()
  for (const event of isWhole && afterSeq > 0 ? log.outlined() : fresh)
    if (!byStep.get(event.step)?.push(event)) byStep.set(event.step, [event])
  const steps = [...byStep].flatMap(([step, some]) => {
    const events = isWhole ? some : log.ofStep(step)
    const found = reader.outline(step, events)
    const command = found?.command?.slice(0, OUTLINED.words).map((word) => word.slice(0, OUTLINED.letters))
    return found ? { ...found, command, dropped: undefined, changeCount: only(events, 'ended')[0]?.changeCount } : []
  })
  return { steps, seq: log.lastSeq }
}

export function storedSteps(workspace: History, { from = 1, session, paths = [], last }: LogQuery): Step[] {
  const reader = new StepReader(workspace)
  const asked = paths.map((path) => shownPath(workspace.layout, realPath(workspace, path)))
  const numbers = Array.from({ length: Math.max(0, workspace.log.lastStep - from + 1) }, (_, at) => from + at)
  const isWanted = (step: Step): boolean =>
    (session === undefined || step.session === session) && (asked.length === 0 || reader.concerns(step, asked))
  if (last === undefined) return numbers.flatMap((number) => reader.step(number) ?? []).filter(isWanted)
  // A step's changes can be large, so they are read from the end, and only until there are enough.
  const outlines = numbers.flatMap((number) => reader.outline(number, workspace.log.ofStep(number)) ?? [])
  const found: Step[] = []
  for (const { step: number } of inCheckpointOrder(outlines).reverse()) {
    if (found.length === last) break
    const step = reader.step(number)
    if (step && isWanted(step)) found.push(step)
  }
  return found.sort((a, b) => a.step - b.step)
}

/**
 * Resolves a reference to a step number. `LATEST` is the last top-level step that is not a sync, a background step, a
 * service, a handoff note, a part of a session, or a command that came with saved memory.
 */
export function findStep(workspace: Captured, reference: string): number {
  return storedStep(workspace, reference)
}

export function storedStep({ log, subject = {} }: History & { subject?: Subject }, reference: string): number {
  if (reference !== LATEST) {
    const step = log.resolve(reference)
    if (step > 0) return step
    throw new PawlError('not-found', '0 is the start, and no step', {
      hint: prose`see what changed since with ${cliIn(subject)`diff 0`}`,
    })
  }
  for (let step = log.lastStep; step > 0; step--) {
    const [started] = only(log.ofStep(step), 'started')
    if (
      started &&
      started.parent === undefined &&
      (started.session === undefined || started.agent) &&
      !['sync', 'background'].includes(started.kind) &&
      !['service', 'handoff', 'fork', 'restore'].includes(started.trigger)
    )
      return step
  }
  throw new PawlError('not-found', 'the workspace has no steps yet', {
    hint: prose`take one with ${cliIn(subject)`run -- COMMAND`}`,
  })
}

/** Like `findStep`, but `LATEST` prefers the last command that still runs, and then the last terminal or service. */
export function findRunningStep(workspace: Captured, reference: string): number {
  const { workingCopy } = workspace
  const running =
    reference === LATEST && workingCopy && [...workingCopy.steps.runs.keys(), ...workingCopy.steps.commands].at(-1)
  return running || findStep(workspace, reference)
}

export function showStep(workspace: Captured, reference: string): StepDetail | undefined {
  const step = findStep(workspace, reference)
  const detail = new StepReader(workspace).detail(step)
  if (!detail) return undefined
  const { store, layout, state } = workspace
  return {
    ...detail,
    changes: markIgnored(store, layout, [state.base, state.head], detail.changes),
    effects: withRemedies(workspace, detail.effects, detail.cwd),
  }
}

export async function stepOutput(workspace: Captured, reference: string): Promise<Buffer> {
  const tag = findStep(workspace, reference)
  const { workingCopy } = workspace
  const isRunning = workingCopy?.steps.runs.get(tag)?.isRaw === false
  return isRunning ? (await outputOf(workspace, workingCopy, tag)).bytes : outputSoFar(workspace, tag)
}

/** Returns the recording of a step's terminal, in asciicast format. */
export async function stepRecording(workspace: Captured, reference: string): Promise<Buffer> {
  const tag = findStep(workspace, reference)
  const { workingCopy } = workspace
  const live = workingCopy?.steps.runs.get(tag)?.hasTerminal
    ? await outputOf(workspace, workingCopy, tag, { withTape: true })
    : undefined
  return live?.recording ? Buffer.from(live.recording.cast) : storedRecording(workspace, tag)
}

/** Lists the workspace's processes, without the shell that pawl puts around a command on a terminal. */
export async function listProcesses(workspace: Captured): Promise<ProcessInfo[]> {
  const channel = workspace.workingCopy?.channel
  const [rows, ports] = channel
    ? await Promise.all([channel.call('processes', {}), channel.call('ports', {})])
    : [[], []]
  // Only the supervisor's own children have no parent in the workspace, so no other process can pose as the wrapper.
  const isWrapper = ({ parent, tag, command }: ProcessRow): boolean =>
    parent === 0 && command[3] === JOB_WRAPPER && workspace.workingCopy?.steps.runs.get(tag)?.hasTerminal !== undefined
  const wrappers = new Set(rows.filter(isWrapper).map(({ pid }) => pid))
  return rows
    .filter(({ pid, tag }) => !wrappers.has(pid) && !isReader(tag))
    .toSorted((a, b) => a.pid - b.pid)
    .map(({ pid, parent, tag, command }) => ({
      pid,
      parent: wrappers.has(parent) ? 0 : parent,
      step: tag,
      command: command.map(readable),
      ports: ports.flatMap((each) => (each.pid === pid ? each.port : [])).sort((a, b) => a - b),
    }))
}

/** The workspace and those of `others` that share an ancestor or a merge with it, each with its steps. */
export async function graphOf(workspace: Workspace, others: Workspace[]): Promise<Branch[]> {
  const merged = new Set(workspace.log.ofType('started').map((started) => started.merged?.id))
  const branches: Branch[] = []
  for (const each of others.filter((other) => other.family === workspace.family || merged.has(other.id))) {
    const { id, name, forkedFrom, createdAt } = each.info
    if (!each.removed) branches.push({ id, name, forkedFrom, createdAt, steps: await listSteps(each, {}) })
  }
  return branches
}
