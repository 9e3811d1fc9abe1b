// Which of a workspace's pending changes may go to the host, before pawl has looked at the host.
import { PawlError } from '../model/errors.ts'
import type { Notice } from '../protocol/api.ts'
import { withHostCheckout } from '../record/checkout/sparse.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { type HeldBack, offerChanges } from '../tree/offer.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
import { autorunInCommits, withoutStaged } from './autorun/committed.ts'
import { withoutAutorun } from './autorun/hold.ts'
import { doubtfulDeletions } from './capturing/sources.ts'
import { unstoredIn, unstoredKeys, whyUnstored } from './capturing/unstored.ts'
import { unacceptedInCommits } from './memory/committed.ts'
import { acceptIt, awaitingReview, withoutFiles } from './memory/verdicts.ts'
import { listed } from './merging.ts'
import { movedRefs } from './new-in-commits.ts'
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
  // A repository or a settings file that the user has just made may name one of the changed files.
  if (head.digest !== base.digest) await workspace.project.refresh()
  let offer = await offerFrom(workspace, head, named, env)
  const barred = await barredCommits(workspace, offer.tree, named, env)
  if (barred.size > 0) offer = await offerFrom(workspace, head, named, env, barred)
  return { ...offer, tree: await withoutStaged(workspace, offer.tree, env), notices }
}

/** What a plain apply would hold back until it is named. */
export async function heldUntilNamed(workspace: Workspace): Promise<HeldBack[]> {
  if (!workspace.project.isHosted) return []
  const { heldBack } = await offerFrom(workspace, workspace.state.head, [], process.env)
  return heldBack.filter(({ isFinal }) => !isFinal)
}

/** Refuses if merging with the host's own edits or renames has made a change into one that the host would run. */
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
  const message = `cannot apply: merged with your own changes, this alters ${listed(workspace, [first.key])}, and ${first.reason}. Nothing was changed.`
  throw new PawlError('refused', message, {
    hint: `run \`pawl sync${workspace.flag}\`, and look at the result with \`pawl diff${workspace.flag}\``,
  })
}

/**
 * A ref waits while it brings a file that would be held back, because a checkout, a stash or a clone would write that.
 * Gives the reason for the target of each such ref.
 */
async function barredCommits(
  workspace: Workspace,
  offered: Tree,
  named: Key[],
  env: NodeJS.ProcessEnv,
): Promise<Map<string, string>> {
  const refs = movedRefs(workspace, offered)
  const approved = new Set(refs.flatMap(({ key, target }) => (named.includes(key) ? target : [])))
  const unnamed = refs.filter(({ target }) => !approved.has(target))
  const reasons = new Map<string, string>()
  for (const [{ target }, { commit, keys }] of await autorunInCommits(workspace, unnamed, offered, env)) {
    const what = `commit ${commit.slice(0, 7)} has a version of ${listed(workspace, keys)} that the host would run`
    reasons.set(target, `${what}; apply that version first, or name both the project and this ref`)
  }
  // What a fetch brought is already on a remote.
  const commits = [...new Set(refs.flatMap(({ name, target }) => (name.startsWith('refs/remotes/') ? [] : target)))]
  for (const [commit, keys] of await unacceptedInCommits(workspace, commits)) {
    const what = `its commit holds ${listed(workspace, keys)}, which nobody has accepted`
    reasons.set(commit, `${what}; ${acceptIt(workspace)}, or take it out of the commit`)
  }
  return reasons
}

async function offerFrom(
  workspace: Workspace,
  head: Tree,
  named: Key[],
  env: NodeJS.ProcessEnv,
  commits?: Map<string, string>,
): Promise<Omit<Offer, 'notices'>> {
  const { store, layout } = workspace
  const { base } = workspace.state
  const closed = closedBetween(workspace, base, head)
  const unaccepted = awaitingReview(workspace)
  const stored = graft(head, base, [...closed, ...unstoredKeys(workspace)])
  const doubtful = doubtfulDeletions(workspace, base, stored, named)
  const allowed = withoutFiles(graft(stored, base, doubtful), base, unaccepted)
  const offered = offerChanges({ blobs: store, layout, base, head: allowed, named, barred: commits })
  const { tree, heldBack: autorun } = await withoutAutorun(workspace, [base, offered.tree], named, env)
  const heldBack = [...offered.heldBack, ...autorun]

  const barred = [
    ...closed.map((key) => ({ key, reason: `a rule closes it; ${OPEN_IT}` })),
    ...unaccepted.map(({ key, reason }) => ({ key, reason: `${reason}; ${acceptIt(workspace)}` })),
    ...unstoredIn(workspace).map((file) => ({ key: file.key, reason: `it cannot be stored (${whyUnstored(file)})` })),
  ]
  for (const { key, reason } of barred) if (within(named)(key)) heldBack.push({ key, reason, isFinal: true })
  for (const key of doubtful.filter(within(named)))
    heldBack.push({ key, reason: 'it was deleted, but may have been moved to a file that cannot be stored' })
  return { tree, heldBack }
}
