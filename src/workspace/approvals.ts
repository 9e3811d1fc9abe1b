// A reviewer's word on one exact state, and what apply and commit can insist on.

import { describeGit, differVisibly } from '../evidence/describe.ts'
import { hasExpired, type Logged, type Reviewed } from '../evidence/events.ts'
import { only } from '../evidence/log.ts'
import { PawlError } from '../model/errors.ts'
import { abridge } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import type { CheckInfo } from '../protocol/handoff.ts'
import type { Approval, Standing } from '../protocol/record.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import type { Blobs } from '../tree/content.ts'
import { sha256 } from '../tree/content.ts'
import { graft } from '../tree/draft.ts'
import { isOutside, OUTSIDE } from '../tree/layout.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import { type Entry, substance } from '../tree/tree.ts'
import { openCheckpoint, presentCheckpoint } from './checkpoints.ts'
import { catchUp } from './lifecycle.ts'
import { record } from './transaction.ts'
import type { Caller, State, Workspace } from './workspace.ts'

export interface Conditions {
  /** The names of checks that must be fresh. */
  require?: string[] | undefined
  approved?: boolean | undefined
  /** As a `Standing` gave it. */
  state?: string | undefined
}

export interface Reviewing extends Pick<Conditions, 'state'> {
  checkpoint?: string | undefined
  reject?: boolean | undefined
  comment?: string | undefined
}

export function stateId({ state: { base, head } }: Workspace): string {
  return sha256(`${base.digest} ${head.digest}`)
}

/** Call in the workspace's turn. */
export async function review(workspace: Workspace, caller: Caller, given: Reviewing): Promise<Approval> {
  await catchUp(workspace, { full: true })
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

/** Oldest first. Of those about the files as they are, the latest holds. */
export function approvalsOf(workspace: Workspace): Approval[] {
  const all = workspace.log.ofType('reviewed')
  const current = all.filter((event) => isCurrent(workspace, event))
  return all.map((event) => {
    const { step, verdict, by, at, comment, imported } = event
    const status = event === current.at(-1) ? 'holds' : current.includes(event) ? 'replaced' : 'void'
    return { step, verdict, by, at, comment, imported, status }
  })
}

/** Call after a full `catchUp`, and act on the state as this leaves it. A rejection refuses whatever is asked. */
export async function insistOn(
  workspace: Workspace,
  verb: 'apply' | 'commit',
  { require = [], approved, state }: Conditions,
  known?: Standing,
): Promise<Notice[]> {
  const { flag } = workspace
  const checks = require.length > 0 ? (known ?? (await workspace.standing())).checks : []
  const refusal = (why: string, hint: string, code: 'refused' | 'check-failed' = 'refused'): PawlError =>
    new PawlError(code, `cannot ${verb}: ${why}. Nothing was changed.`, { hint })
  checkSeen(workspace, verb, state)
  const { problem } = approved || require.length > 0 ? workspace.log.chain.verify() : {}
  if (problem) throw refusal(`no check or approval counts, because ${problem}`, 'see `pawl fsck`')
  for (const name of require) {
    const check = checks.find((each) => each.name === name)
    if (!check) {
      const others = checks.length > 0 ? `there are ${abridge(checks.map((each) => each.name))}; ` : ''
      const hint = `${others}run it with \`pawl check${flag} NAME -- COMMAND\``
      throw refusal(`there is no check named ${JSON.stringify(name)}`, hint, 'check-failed')
    }
    if (check.status !== 'fresh')
      throw refusal(
        `the check ${name} ${whyNotFresh(check)}`,
        `run it with \`pawl check${flag} ${name}\``,
        'check-failed',
      )
  }
  const approvals = approvalsOf(workspace)
  const [holding, last] = [approvals.find(({ status }) => status === 'holds'), approvals.at(-1)]
  const hint = `look with \`pawl diff${flag}\`, and then \`pawl approve${flag}\``
  if (holding?.verdict === 'rejected')
    throw refusal(
      `${holding.by} rejected checkpoint ${holding.step}${holding.comment ? ` (${holding.comment})` : ''}`,
      hint,
    )
  if (holding) return []
  if (!approved)
    return last?.verdict === 'rejected' && !last.imported
      ? [{ message: `${last.by} rejected checkpoint ${last.step}, and nobody has reviewed the changes since` }]
      : []
  const isOutdated = last?.verdict === 'approved' && !last.imported
  throw refusal(
    isOutdated ? `the files have changed since checkpoint ${last.step} was approved` : 'nobody has approved it',
    hint,
  )
}

function whyNotFresh({ status, step, changed }: CheckInfo): string {
  if (status === 'failed') return `failed in step ${step}`
  return step === undefined ? 'has not run here' : `is stale: ${abridge(changed)} changed since step ${step}`
}

export function checkSeen(workspace: Workspace, verb: string, state: string | undefined): void {
  if (state === undefined || state === stateId(workspace)) return
  throw new PawlError('conflict', `cannot ${verb}: the workspace has changed since you looked. Nothing was changed.`, {
    hint: 'look again',
  })
}

/** Times and Git's caches do not count, and neither does an apply. */
function isCurrent(workspace: Workspace, { step, imported, verdict }: Logged<Reviewed>): boolean {
  const { log, store, state } = workspace
  const events = log.ofStep(step)
  const [ended] = only(events, 'ended')
  if (imported || !ended || hasExpired(events)) return false
  const then = { base: store.tree(ended.base), head: store.tree(ended.head) }
  // Outside the project a tree has whatever was looked up on the way, so only what is pending can be compared.
  return (
    !differVisibly(workspace, graft(then.head, state.head, [OUTSIDE]), state.head) &&
    pendingOutside(store, then) === pendingOutside(store, state) &&
    (verdict === 'rejected' || wasAllPending(workspace, then))
  )
}

/** After a sync, the same files can mean other changes, such as taking the user's own edit back. */
function wasAllPending({ store, layout, state }: Workspace, then: State): boolean {
  if (then.base.digest === state.base.digest) return true
  const look = (entry: Entry | undefined): string | undefined =>
    entry?.type === 'dir' ? 'dir' : entry && `${entry.mode} ${substance(entry)}`
  const moves = ({ base, head }: State): string[] =>
    describeGit(store, layout, base, head).flatMap(({ path, refs }) => refs.map((ref) => JSON.stringify([path, ref])))
  const seen = new Set(moves(then))
  return (
    listChanges(state.base, withoutReads(store, state.base, state.head))
      .flatMap(keysOf)
      .every((key) => isOutside(key) || look(then.base.at(key)) === look(state.base.at(key))) &&
    moves(state).every((move) => seen.has(move))
  )
}

function pendingOutside(blobs: Blobs, { base, head }: State): string {
  const changes = listChanges(base, withoutReads(blobs, base, graft(base, head, [OUTSIDE])))
  return JSON.stringify(changes.map(({ key, from, after }) => [key, from, after && [after.mode, substance(after)]]))
}
