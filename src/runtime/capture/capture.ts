// Turns what a workspace's processes did into events and a new head.

import { outputOf, storeOutput } from '../../access/index.ts'
import { differVisibly, only } from '../../evidence/index.ts'
import { rowsOf, withPaths } from '../../protocol/effects.ts'
import { SSH_TRIGGER } from '../../protocol/ssh.ts'
import type { Tag, Touch } from '../../protocol/supervisor.ts'
import { findDownloads, keepProvenance, recordFetches, traceNotes } from '../../review/index.ts'
import { growCatalogSoon, keepReserve } from '../../store/index.ts'
import { graft } from '../../tree/draft.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { isOutside, keyOf, PROJECT, shownPath } from '../../tree/layout.ts'
import { same, type Tree } from '../../tree/tree.ts'
import {
  type Locked,
  NOBODY,
  splitByOwner,
  Transaction,
  type WorkingCopy,
  type Workspace,
} from '../../workspace/index.ts'
import { traceDamage } from '../damage/derived.ts'
import { recordAgentsOwn } from './agents-own.ts'
import { effectsWithin } from './effects.ts'
import { readInstant } from './instant.ts'
import { collectLateOutput, forgetLateOutput, recordLateOutput } from './late-output.ts'
import { recordUnstored } from './record.ts'

const TIMED_OUT = 124
const DENIALS_SHOWN = 200

export interface CaptureOptions {
  /** Scan all of the upper directories, and not only what the tracer saw written. */
  full?: boolean
  /** Keep processes waiting afterwards, until `release`, so that the working files can be rewritten while they wait. */
  hold?: boolean
}

/**
 * Stores what processes have written and done since the last capture, and ends the steps whose commands have exited.
 */
export async function capture(
  workspace: Locked,
  workingCopy: WorkingCopy,
  options: CaptureOptions = {},
): Promise<void> {
  // A file that was left out is tried again each time, and only a full scan finds it.
  const hadUnstored = workspace.workingState.disk?.unstored !== undefined
  const full = hadUnstored || workingCopy.captures.needsFullScan(options.full === true)
  const finished = [...workingCopy.steps.runs].filter(([, run]) => run.ending)
  // A hibernated guest has nothing new, because it gets a full capture before it hibernates.
  if (((workingCopy.idle && !full) || workingCopy.instance.isHibernated) && finished.length === 0) return

  workingCopy.captures.begin(options.hold === true)
  const [{ seen, trees, unstored, room }, ...outputs] = await Promise.all([
    readInstant(workspace, workingCopy, { full, hold: options.hold === true }),
    ...finished.map(([tag, run]) =>
      run.isRaw || run.ending?.isSilent ? undefined : outputOf(workspace, workingCopy, tag, { withTape: true }),
    ),
  ])
  const late = await collectLateOutput(
    workspace,
    workingCopy,
    seen,
    finished.map(([tag]) => tag),
  )
  const { touches } = workingCopy.captures.backlog
  const effects = workingCopy.captures.backlog.effects.map((batch) => ({
    ...batch,
    table: withPaths(batch.table, (path) => shownPath(workspace.layout, path)),
  }))

  const transaction = new Transaction(workspace)
  transaction.state = { ...transaction.state, base: trees.base, head: trees.before }
  const head = trees.after
  revertStaleBases(workspace, transaction, touches)
  traceDamage(workspace, workingCopy, trees.before, head, seen.alive.length === 0)
  const { fetches, hosts } = recordFetches(workspace, transaction, effects)
  const downloads = findDownloads(workspace, touches, [transaction.state.head, head], hosts)
  const provenance = traceNotes(workspace, { ...transaction.state, after: head, touches, effects, fetches, downloads })
  const parts = recordChanges(workspace, workingCopy, transaction, { head, touches, full, stepwise: seen.stepwise })
  for (const { tag, table, dropped } of effectsWithin(effects, room.left)) {
    const record = workspace.store.writeRecord(JSON.stringify(table))
    transaction.add(parts.get(tag) ?? tag, { type: 'observed', effects: record, dropped: dropped || undefined })
  }
  const calls = [...workingCopy.steps.calls.values()].filter(
    ({ ending, run }) => ending || finished.some(([tag]) => tag === run),
  )
  for (const { tag, ending = { cutOff: 'killed' as const } } of calls) transaction.end(tag, ending)
  finished.forEach(([tag, { ending, cutOff, hasParts }], at) => {
    const stored = outputs[at] && storeOutput(workspace, outputs[at])
    const exitCode = cutOff === 'timeout' ? TIMED_OUT : ending?.code
    transaction.end(tag, { exitCode, cutOff, ...stored, withChildren: hasParts || undefined })
  })
  recordLateOutput(workspace, transaction, late)
  if (recordUnstored(workspace, transaction.workingState, { unstored, trees, touches }) || !transaction.isEmpty)
    transaction.commit({ within: () => keepProvenance(workspace, provenance) })
  workingCopy.captures.noteCommit(unstored)
  if (room.isShort || hadUnstored) keepReserve(workspace.store.home)

  for (const { tag, table } of effects)
    workingCopy.steps.noteDenied(tag, rowsOf(table, 'denied').slice(0, DENIALS_SHOWN))
  for (const { tag } of calls) workingCopy.steps.forgetCall(tag)
  for (const [tag] of finished) {
    workingCopy.steps.forgetRun(tag)
    // An editor's server outlives the SSH session that started it, and each of its saves is to be a step.
    const keepWatching = seen.alive.includes(tag) && workspace.log.started(tag)?.trigger === SSH_TRIGGER
    void workingCopy.channel.tell('forget', { tag, keepWatching })
  }
  forgetLateOutput(workingCopy, late)
  workingCopy.steps.forgetAllBut(seen.alive)
  const isIdle = seen.alive.length === 0 && workingCopy.steps.runs.size === 0 && unstored.length === 0
  workingCopy.captures.end({ wasFull: full, isIdle })
  growCatalogSoon(workspace.store)
}

/** Lets the processes continue that a capture with `hold` has kept waiting. */
export async function release(workingCopy: WorkingCopy | undefined): Promise<void> {
  if (!workingCopy?.captures.endHold()) return
  if (!workingCopy.instance.isHibernated) await workingCopy.channel.tell('release', {})
}

/**
 * Resets the base of each file that a step read before a sync and wrote after it. The step has not seen what the sync
 * brought, so its write must be merged against the older base.
 */
function revertStaleBases({ store, log, layout }: Workspace, transaction: Transaction, touches: Touch[]): void {
  for (const { path, staleSince } of touches) {
    const [older] = (staleSince && only(log.ofStep(staleSince), 'changed')[0]?.base) || []
    const key = keyOf(layout, path)
    if (!older || isInGit(key) || isOutside(key)) continue
    transaction.state = { ...transaction.state, base: graft(transaction.state.base, store.tree(older), [key]) }
  }
}

/**
 * Logs each change under the step that made it. The changes of a stepwise run, such as a shell, and those of an ended
 * step's processes get new steps, unless they are only scratch.
 * Returns the new step of each stepwise run, by the run's tag.
 */
function recordChanges(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  transaction: Transaction,
  { head, touches, full, stepwise }: { head: Tree; touches: Touch[]; full: boolean; stepwise: Tag[] },
): Map<Tag, number> {
  const { layout, log } = workspace
  const parts = new Map<Tag, number>()
  for (const { tag, shared, head: next } of splitByOwner(layout, transaction.state.head, head, touches, full)) {
    const before = transaction.state.head
    const run = stepwise.includes(tag) ? workingCopy.steps.runs.get(tag) : undefined
    // What a shell writes as it exits, such as its history, is not worth a step.
    const isPart = run && (!run.ending || (run.hasParts && !same(before.at(PROJECT), next.at(PROJECT))))
    const isOpen = workspace.workingState.open.includes(tag)
    if ((isPart || !isOpen) && differVisibly(workspace, before, workspace.scratch.leaveOut(before, next))) {
      const { actor = 'unknown', trigger = 'background', session, unattended } = log.started(tag) ?? {}
      // What an editor's server saves after its SSH session has ended is still the person's own work.
      const step =
        isPart || trigger === SSH_TRIGGER
          ? transaction.start('activity', { actor, trigger, session, unattended }, { parent: isPart ? tag : undefined })
          : transaction.start(
              'background',
              { actor, trigger: 'background', session },
              // What a session's commands write in the background still belongs to that session.
              {
                target: tag === NOBODY ? undefined : tag,
                parent: session && !log.undoneBy(tag, log.undone()) ? tag : undefined,
              },
            )
      transaction.change(step, { head: next }, { shared })
      transaction.end(step)
      if (isPart) {
        parts.set(tag, step)
        run.noteChildStep()
      }
    } else if (isOpen) {
      const activity = recordAgentsOwn(workspace, transaction, { tag, head: next, shared })
      if (activity) parts.set(tag, activity)
      if (!activity || transaction.state.head.id !== next.id) transaction.change(tag, { head: next }, { shared })
    } else {
      transaction.state = { ...transaction.state, head: next }
    }
  }
  transaction.state = { ...transaction.state, head }
  return parts
}
