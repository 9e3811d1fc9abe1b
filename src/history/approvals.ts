// Records a reviewer's approval or rejection of a checkpoint, and enforces it for apply and commit.

import {
  describeGit,
  differVisibly,
  hasExpired,
  Log,
  type Logged,
  only,
  type Reviewed,
  Sources,
} from '../evidence/index.ts'
import { projectOf, type State } from '../graph/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, cliIn, type Hint, NOTHING_CHANGED, prose } from '../model/hints.ts'
import type { Notice } from '../protocol/api.ts'
import type { Preflight } from '../protocol/preflight.ts'
import type { Approval } from '../protocol/record.ts'
import { hasRejectedChanges, isApprovedSince, leftBy, type Trimming, type Verb, versionOf } from '../review/index.ts'
import { openCheckpoint, presentCheckpoint } from '../runtime/index.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { sha256 } from '../tree/content.ts'
import { topDifferences } from '../tree/diff.ts'
import { graft } from '../tree/draft.ts'
import { isOutside, OUTSIDE } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import { type Key, substance } from '../tree/tree.ts'
import { type Caller, type FullyCaptured, record, type Workspace, WorkspaceTable } from '../workspace/index.ts'
import { openCommentNotices } from './comments/comments.ts'

export interface Conditions {
  /** The names of checks that must be fresh. */
  require?: string[] | undefined
  approved?: boolean | undefined
  /** The `stateId` that the caller saw in a `ReviewSummary`. The verb refuses if the workspace has changed since. */
  state?: string | undefined
}

export interface ReviewOptions extends Pick<Conditions, 'state'> {
  checkpoint?: string | undefined
  reject?: boolean | undefined
  comment?: string | undefined
}

/** A verdict with the checkpoint that it is about. `checkpoint` is absent if it expired or the verdict was imported. */
interface Review extends Logged<Reviewed> {
  checkpoint: State | undefined
  /** The verdict is from another workspace, and this workspace took only some of the rejected changes. */
  tookPart?: boolean | undefined
}

/** An id for all that a reviewer is shown. A write to scratch does not change it. */
export function stateId({ state: { base, head }, scratch }: Workspace): string {
  const shown = scratch.leaveOut(base, head)
  // Outside the project the base grows with each path that is used, scratch included, so only the changes can count.
  const outside = topDifferences(base, graft(base, shown, [OUTSIDE])).map(({ key, before, after }) => [
    key,
    versionOf(before),
    after && [after.mode, after.owner, before?.type === 'dir' && after.type === 'dir' ? '' : substance(after)],
  ])
  return sha256(JSON.stringify([projectOf(base).digest, projectOf(shown).digest, outside]))
}

export async function review(workspace: FullyCaptured, caller: Caller, given: ReviewOptions): Promise<Approval> {
  checkSeen(workspace, given.reject ? 'reject' : 'approve', given.state)
  const { step } =
    given.checkpoint === undefined
      ? await presentCheckpoint(workspace, caller)
      : openCheckpoint(workspace, given.checkpoint)
  const verdict = given.reject ? 'rejected' : 'approved'
  const comment = workspace.redactor.text(given.comment?.trim() ?? '') || undefined
  record(workspace, step, { type: 'reviewed', verdict, by: caller.actor, at: new Date().toISOString(), comment })
  return approvalsOf(workspace).at(-1) as Approval
}

/** Lists the workspace's verdicts, oldest first. Of those that apply to the present files, the latest holds. */
export function approvalsOf(workspace: Workspace): Approval[] {
  const all = reviewsIn(workspace, workspace.log)
  const current = currentAmong(workspace, all)
  return all.map((event) => {
    const { step, verdict, by, at, comment, imported } = event
    const status = event === current.at(-1) ? 'holds' : current.includes(event) ? 'replaced' : 'void'
    return { step, verdict, by, at, comment, imported, status }
  })
}

/**
 * Refuses `verb` if the changes were rejected, whatever the conditions, or if they lack a required approval. Call after
 * a full `captureChanges`, and act on that state without capturing again.
 */
export function insistOnReview(workspace: Workspace, verb: Verb, conditions: Conditions): Notice[] {
  const { require = [], approved, state } = conditions
  const { subject } = workspace
  const refusal = (why: string, hint: Hint): PawlError =>
    new PawlError('refused', prose`cannot ${verb}: ${why}.${NOTHING_CHANGED}`, { hint })
  checkSeen(workspace, verb, state)
  const { problem } = approved || require.length > 0 ? workspace.log.chain.verify() : {}
  if (problem) throw refusal(`no check or approval counts, because ${problem}`, prose`see ${cli`fsck`}`)
  const own = reviewsIn(workspace, workspace.log)
  const [rejection, last] = [rejectionOf(workspace), own.at(-1)]
  const hint = prose`look with ${cliIn(subject)`diff`}, and then ${cliIn(subject)`approve`}`
  if (rejection) {
    const { by, step, comment, inherited } = rejection
    const what = inherited ? 'these changes in the workspace that they came from' : `checkpoint ${step}`
    throw refusal(`${by} rejected ${what}${comment ? ` (${comment})` : ''}`, hint)
  }
  if (currentAmong(workspace, own).at(-1)?.verdict === 'approved') return openCommentNotices(workspace)
  if (!approved)
    return last?.verdict === 'rejected' && !last.imported
      ? [
          {
            code: 'rejected',
            message: `${last.by} rejected checkpoint ${last.step}, and nobody has reviewed the changes since`,
          },
          ...openCommentNotices(workspace),
        ]
      : openCommentNotices(workspace)
  const isOutdated = last?.verdict === 'approved' && !last.imported
  throw refusal(
    isOutdated ? `the files have changed since checkpoint ${last.step} was approved` : 'nobody has approved it',
    hint,
  )
}

/** Returns the rejection that stops an apply or a commit, if there is one. */
export function rejectionOf(workspace: Workspace): Preflight['rejection'] {
  const holding = holdingVerdicts(workspace).at(-1)
  if (holding?.verdict !== 'rejected') return undefined
  return { by: holding.by, step: holding.step, comment: holding.comment, inherited: holding.inherited }
}

/**
 * Returns the steps by which a rejection that holds in `workspace` is judged: the verdicts, discards and syncs since it,
 * here and where the changes came from. If their checkpoints expired, the rejection would end unnoticed.
 */
export function stepsOfRejection(workspace: Workspace): { workspace: number; step: number }[] {
  const since = holdingVerdicts(workspace).find(({ verdict }) => verdict === 'rejected')?.at
  if (since === undefined) return []
  return [workspace.log, ...sourcesOf(workspace).map(({ log }) => log)].flatMap((log) =>
    [...log.ofType('reviewed'), ...trimmingStarts(log)]
      .filter(({ at }) => at >= since)
      .map(({ step }) => ({ workspace: log.workspace, step })),
  )
}

/** The verdicts that hold, oldest first, with those of the workspaces that the changes came from. */
function holdingVerdicts(workspace: Workspace): (Review & { inherited: boolean })[] {
  const own = reviewsIn(workspace, workspace.log)
  const all = [...inheritedReviews(workspace), ...own].sort((a, b) => a.at.localeCompare(b.at))
  return currentAmong(workspace, all).map((each) => ({ ...each, inherited: !own.includes(each) }))
}

/** Refuses if the workspace has changed since the caller saw the `stateId` in `state`. */
export function checkSeen(workspace: Workspace, verb: string, state: string | undefined): void {
  if (state === undefined || state === stateId(workspace)) return
  throw new PawlError(
    'conflict',
    prose`cannot ${verb}: the workspace has changed since you looked.${NOTHING_CHANGED}`,
    {
      hint: 'look again',
    },
  )
}

function reviewsIn(workspace: Workspace, log: Log): Review[] {
  return log
    .ofType('reviewed')
    .map((event) => ({ ...event, checkpoint: event.imported ? undefined : stateAt(workspace, log, event.step) }))
}

function stateAt({ store }: Workspace, log: Log, step: number): State | undefined {
  const events = log.ofStep(step)
  const [ended] = hasExpired(events) ? [] : only(events, 'ended')
  return ended && { base: store.tree(ended.base), head: store.tree(ended.head) }
}

/**
 * Returns the verdicts of the workspaces that this one forked from or merged, since a rejection follows its changes.
 */
function inheritedReviews(workspace: Workspace): Review[] {
  return sourcesOf(workspace).flatMap(({ log, taken }) =>
    reviewsIn(workspace, log).map((each) => {
      const { step, verdict, checkpoint } = each
      const took = verdict === 'rejected' && step > taken ? stateAt(workspace, log, taken) : undefined
      return { ...each, tookPart: took && checkpoint && !hasRejectedChanges(workspace, checkpoint, took, true) }
    }),
  )
}

/** The logs of the workspaces that this one forked from or merged, each with the last step that was taken from it. */
function sourcesOf({ store, project, id, log }: Workspace): { log: Log; taken: number }[] {
  const past = new Sources(store.catalog, project.id).pastOf([id, log.lastStep])
  // The trees of a workspace that was removed may be gone.
  const table = new WorkspaceTable(store.catalog)
  return [...past]
    .filter(([other]) => other !== id && table.has(other))
    .map(([other, taken]) => ({ log: new Log(store, other), taken }))
}

function trimmingStarts(log: Log): { step: number; at: string }[] {
  return [...log.startsOfKind('discard'), ...log.startsOfKind('sync')]
}

/** The discards and syncs since the time `since`, oldest first, here and where the changes came from. */
function trimmingsSince(workspace: Workspace, since: string): Trimming[] {
  const logs = [workspace.log, ...sourcesOf(workspace).map(({ log }) => log)]
  return logs
    .flatMap((log) => trimmingStarts(log).map(({ step, at }) => ({ log, step, at })))
    .filter(({ at }) => at >= since)
    .sort((a, b) => a.at.localeCompare(b.at))
    .flatMap(({ log, step }): Trimming[] => {
      const after = stateAt(workspace, log, step)
      const { base, head } = log.firstOf(step, 'changed') ?? {}
      if (!after || !head) return []
      const { store } = workspace
      return [[{ base: base ? store.tree(base[0]) : after.base, head: store.tree(head[0]) }, after]]
    })
}

/**
 * Keeps the verdicts that still apply. An approval covers one exact state. A rejection lasts as long as its changes are
 * pending, unless they were approved since.
 */
function currentAmong(workspace: Workspace, reviews: Review[]): Review[] {
  return reviews.filter(({ checkpoint, verdict, tookPart, step, at: time }, at) => {
    if (!checkpoint) return false
    if (isSameState(workspace, checkpoint)) return verdict === 'rejected' || wasAllPending(workspace, checkpoint)
    if (verdict !== 'rejected') {
      const pushed = afterPushes(workspace, step, checkpoint)
      return pushed !== checkpoint && isSameState(workspace, pushed) && wasAllPending(workspace, pushed)
    }
    const rejected = leftBy(workspace, checkpoint, trimmingsSince(workspace, time))
    const covers = (state: State): boolean =>
      rejected.some((each) => hasRejectedChanges(workspace, each, state, tookPart))
    const lifts = (later: Review): boolean =>
      later.verdict === 'approved' &&
      later.checkpoint !== undefined &&
      covers(later.checkpoint) &&
      isApprovedSince(workspace, checkpoint, later.checkpoint, trimmingsSince(workspace, later.at))
    return covers(workspace.state) && !reviews.slice(at + 1).some(lifts)
  })
}

/** Returns the checkpoint of `step` with HEAD where pawl has moved it after pushes, since that voids no approval. */
function afterPushes(workspace: Workspace, step: number, checkpoint: State): State {
  const { store, layout, log } = workspace
  let state = checkpoint
  for (const push of log.ofType('followed-push').filter((each) => each.step > step)) {
    const moved = hasExpired(log.ofStep(push.step)) ? undefined : log.firstOf(push.step, 'changed')?.head
    const [before, after] = moved?.map((id) => graft(state.head, store.tree(id), [layout.gitDir])) ?? []
    if (!before || !after || differVisibly(workspace, state.head, before)) break
    state = { ...state, head: after }
  }
  return state
}

/** Whether the workspace still has the files of `then`. File times, Git's caches, scratch and applies do not count. */
function isSameState(workspace: Workspace, then: State): boolean {
  const { state, scratch } = workspace
  const before = graft(then.head, state.head, [OUTSIDE])
  // Outside the project a tree also has the paths that were only looked up, so only pending changes can be compared.
  return (
    !differVisibly(workspace, before, scratch.leaveOut(before, state.head)) &&
    pendingOutside(workspace, then) === pendingOutside(workspace, state)
  )
}

/**
 * Whether every change that is pending now was also pending in `then`. After a sync the same files can mean different
 * changes, such as reverting the user's own edit.
 */
function wasAllPending({ store, layout, state }: Workspace, then: State): boolean {
  if (then.base.digest === state.base.digest) return true
  const moves = ({ base, head }: State): string[] =>
    describeGit(store, layout, base, head).flatMap(({ path, refs }) => refs.map((ref) => JSON.stringify([path, ref])))
  const seen = new Set(moves(then))
  const rebased = listChanges(state.base, withoutReads(store, state.base, state.head))
    .flatMap(keysOf)
    .filter((key) => !isOutside(key) && versionOf(then.base.at(key)) !== versionOf(state.base.at(key)))
  // If a file's base has only gained hunks that were pending, merging it with the reviewed version gives that version.
  const [ours, theirs] = [graft(then.base, state.base, rebased), graft(then.base, then.head, rebased)]
  const { tree, conflicts } = mergeTrees({ base: then.base, ours, theirs }, { blobs: store, objects: 'keep' })
  const isAsReviewed = (key: Key): boolean =>
    versionOf(tree.at(key)) === versionOf(then.head.at(key)) &&
    versionOf(then.base.at(key)) !== versionOf(then.head.at(key))
  return conflicts.length === 0 && rebased.every(isAsReviewed) && moves(state).every((move) => seen.has(move))
}

function pendingOutside({ store, scratch }: Workspace, { base, head }: State): string {
  const changes = listChanges(base, withoutReads(store, base, scratch.leaveOut(base, graft(base, head, [OUTSIDE]))))
  return JSON.stringify(changes.map(({ key, from, after }) => [key, from, after && [after.mode, substance(after)]]))
}
