// Picks the pending changes that an apply may deliver. This comes before they are merged with the host's files.

import { closedBetween, OPEN_IT } from '../../access/index.ts'
import { withHostCheckout } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { isWithin } from '../../model/paths.ts'
import type { Notice } from '../../protocol/api.ts'
import { acceptIt, awaitingReview } from '../../review/index.ts'
import { doubtfulDeletions, listed, unstoredIn, unstoredKeys, whyUnstored, within } from '../../runtime/index.ts'
import { keysOf, listChanges } from '../../tree/changes.ts'
import { graft, revertKeys } from '../../tree/draft.ts'
import { type BarredRef, type HeldBack, offerChanges } from '../../tree/offer.ts'
import { type Key, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { type Picked, pickedKeys, withPicked } from '../hunks/pick.ts'
import { withoutAutorun } from './autorun/hold.ts'
import { barredRefs, fitRepositories } from './repositories.ts'

export interface Offer {
  /** The base, plus the changes that may be applied. */
  tree: Tree
  heldBack: HeldBack[]
  notices: Notice[]
}

/**
 * Splits the pending changes into those to apply and those to hold back. `named` has the paths that the user asked for,
 * and is empty for the whole project. `env` is the environment for Git. With `picked`, only those hunks are offered.
 */
export async function offerPending(
  workspace: Workspace,
  named: Key[],
  env: NodeJS.ProcessEnv,
  picked?: Picked,
): Promise<Offer> {
  const { store, layout } = workspace
  const { base } = workspace.state
  const { head: whole, notices } = await withHostCheckout({ store, layout, base, head: workspace.state.head, env })
  // A part of a change may do what the whole does not, so it is the part that is checked.
  const head = picked ? withPicked(workspace, picked, whole) : whole
  // A repository or a settings file that the user has just made may name one of the changed files.
  if (head.digest !== base.digest) await workspace.project.refresh()
  let offer = await offerFrom(workspace, head, named, env)
  const barred = await barredRefs(workspace, offer.tree, named, env)
  if (barred.length > 0) offer = await offerFrom(workspace, head, named, env, barred)
  const { tree, heldBack } = await fitRepositories(workspace, offer.tree, named, env)
  const keys = picked && pickedKeys(picked)
  const isAsked = ({ key }: HeldBack): boolean =>
    keys?.some((each) => isWithin(each, key) || isWithin(key, each)) ?? true
  return { tree, heldBack: [...offer.heldBack, ...heldBack].filter(isAsked), notices }
}

/** Returns the changes that apply holds back unless the user names them. */
export async function heldUntilNamed(workspace: Workspace): Promise<HeldBack[]> {
  if (!workspace.project.source.writer) return []
  const { heldBack } = await offerFrom(workspace, workspace.state.head, [], process.env)
  return heldBack.filter(({ isFinal }) => !isFinal)
}

/** Refuses if the merge with the host's own edits or renames has turned a change into one that the host would run. */
export async function checkMerged(
  workspace: Workspace,
  { host, offered, merged }: Record<'host' | 'offered' | 'merged', Tree>,
  named: Key[],
  env: NodeJS.ProcessEnv,
): Promise<void> {
  if (host.digest === workspace.state.base.digest) return
  const blended = listChanges(host, merged)
    .flatMap(keysOf)
    .filter((key) => !same(merged.at(key), offered.at(key)))
  const [first] = (await withoutAutorun(workspace, [host, graft(host, merged, blended)], named, env)).heldBack
  if (!first) return
  const message = prose`cannot apply: merged with your own changes, this alters ${listed(workspace, [first.key])}, and ${first.reason}.${NOTHING_CHANGED}`
  throw new PawlError('refused', message, {
    hint: prose`run ${cliIn(workspace.subject)`sync`}, and look at the result with ${cliIn(workspace.subject)`diff`}`,
  })
}

async function offerFrom(
  workspace: Workspace,
  head: Tree,
  named: Key[],
  env: NodeJS.ProcessEnv,
  refs: BarredRef[] = [],
): Promise<Omit<Offer, 'notices'>> {
  const { store, layout } = workspace
  const { base } = workspace.state
  const closed = closedBetween(workspace, base, head)
  const unaccepted = awaitingReview(workspace)
  // Nobody was shown the scratch below a named directory, so it goes only if it is named itself.
  const stored = graft(workspace.scratch.leaveOut(base, head, named), base, [...closed, ...unstoredKeys(workspace)])
  const doubtful = doubtfulDeletions(workspace, base, stored, named)
  const allowed = revertKeys(
    graft(stored, base, doubtful),
    base,
    unaccepted.map(({ key }) => key),
  )
  const offered = offerChanges({ blobs: store, layout, base, head: allowed, named, barred: refs })
  const { tree, heldBack: autorun } = await withoutAutorun(workspace, [base, offered.tree], named, env)
  const heldBack = [...offered.heldBack, ...autorun]

  const barred = [
    ...closed.map((key) => ({ key, reason: prose`a rule closes it; ${OPEN_IT}` })),
    ...unaccepted.map(({ key, reason }) => ({ key, reason: prose`${reason}; ${acceptIt(workspace)}` })),
    ...unstoredIn(workspace).map((file) => ({ key: file.key, reason: `it cannot be stored (${whyUnstored(file)})` })),
  ]
  for (const { key, reason } of barred) if (within(named)(key)) heldBack.push({ key, reason, isFinal: true })
  for (const key of doubtful.filter(within(named)))
    heldBack.push({ key, reason: 'it was deleted, but may have been moved to a file that cannot be stored' })
  return { tree, heldBack }
}
