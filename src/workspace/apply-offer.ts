// Which of a workspace's pending changes may go to the host, before pawl has looked at the host.
import { describe } from '../evidence/describe.ts'
import type { Notice } from '../protocol/api.ts'
import { withHostCheckout } from '../record/checkout/sparse.ts'
import { graft } from '../tree/draft.ts'
import { type HeldBack, offerChanges } from '../tree/offer.ts'
import type { Key, Tree } from '../tree/tree.ts'
import { doubtfulDeletions } from './capturing/sources.ts'
import { unstoredIn, unstoredKeys, whyUnstored } from './capturing/unstored.ts'
import { acceptIt, awaitingReview, withoutFiles } from './memory/verdicts.ts'
import { listed } from './merging.ts'
import { closedBetween, OPEN_IT } from './rules/closed.ts'
import { within } from './selection.ts'
import type { Workspace } from './workspace.ts'

export interface Offer {
  /** The base, with the changes that may go. */
  tree: Tree
  heldBack: HeldBack[]
  notices: Notice[]
}

/** `named` is what the user asked for, and is empty for the whole project. Git runs with `env` if it is needed. */
export async function offerPending(workspace: Workspace, named: Key[], env: NodeJS.ProcessEnv): Promise<Offer> {
  const { store, layout } = workspace
  const { base } = workspace.state
  const { head, notices } = await withHostCheckout({ store, layout, base, head: workspace.state.head, env })
  const closed = closedBetween(workspace, base, head)
  const unaccepted = awaitingReview(workspace)
  const stored = graft(head, base, [...closed, ...unstoredKeys(workspace)])
  const doubtful = doubtfulDeletions(workspace, base, stored, named)
  const allowed = withoutFiles(graft(stored, base, doubtful), base, unaccepted)
  const { tree, heldBack } = offerChanges({ blobs: store, layout, base, head: allowed, named })

  const barred = [
    ...closed.map((key) => ({ key, reason: `a rule closes it; ${OPEN_IT}` })),
    ...unaccepted.map(({ key, reason }) => ({ key, reason: `${reason}; ${acceptIt(workspace)}` })),
    ...unstoredIn(workspace).map((file) => ({ key: file.key, reason: `it cannot be stored (${whyUnstored(file)})` })),
  ]
  for (const { key, reason } of barred) if (within(named)(key)) heldBack.push({ key, reason, isFinal: true })
  for (const key of doubtful.filter(within(named)))
    heldBack.push({ key, reason: 'it was deleted, but may have been moved to a file that cannot be stored' })

  if (unaccepted.length > 0 && describe(store, layout, base, tree).git.some(({ refs }) => refs.length > 0)) {
    const notes = unaccepted.map(({ key }) => key)
    notices.push({
      message: `commits made in the workspace are applied as they are, even if they hold ${listed(workspace, notes)}`,
      hint: 'before you push, look with `git log -- .agent`',
    })
  }
  return { tree, heldBack, notices }
}
