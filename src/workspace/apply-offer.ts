// Which of a workspace's pending changes may go to the host, before pawl has looked at the host.
import { describe } from '../evidence/describe.ts'
import { PawlError } from '../model/errors.ts'
import type { Notice } from '../protocol/api.ts'
import { withHostCheckout } from '../record/checkout/sparse.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { commonDirOf } from '../tree/git/directory.ts'
import { changedRefs, readRefs } from '../tree/git/refs.ts'
import { type HeldBack, offerChanges } from '../tree/offer.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
import { withoutAutorun } from './autorun/hold.ts'
import { doubtfulDeletions } from './capturing/sources.ts'
import { unstoredIn, unstoredKeys, whyUnstored } from './capturing/unstored.ts'
import { unacceptedInCommits, whyBarred } from './memory/committed.ts'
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
  // A repository or a settings file that the user has just made may name one of the changed files.
  if (head.digest !== base.digest) await workspace.project.refresh()
  const offer = await offerFrom(workspace, head, named, env, await barredCommits(workspace, head))
  return { ...offer, notices: [...notices, ...offer.notices] }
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

/** The commits to which the workspace has moved refs, and that hold notes which nobody has accepted, with the reason. */
async function barredCommits(workspace: Workspace, head: Tree): Promise<Map<string, string>> {
  const { store, layout, state } = workspace
  const targets = [...new Set([layout.gitDir, commonDirOf(layout.gitDir)])].flatMap((key) => {
    if (state.base.subtree(key).digest === head.subtree(key).digest) return []
    const refs = readRefs(store, head.subtree(key))
    return changedRefs(readRefs(store, state.base.subtree(key)), refs).flatMap((name) => refs.get(name) ?? [])
  })
  const found = await unacceptedInCommits(
    workspace,
    targets.filter((target) => !target.startsWith('ref: ')),
  )
  return new Map([...found].map(([commit, keys]) => [commit, whyBarred(workspace, keys)]))
}

async function offerFrom(
  workspace: Workspace,
  head: Tree,
  named: Key[],
  env: NodeJS.ProcessEnv,
  commits?: Map<string, string>,
): Promise<Offer> {
  const { store, layout } = workspace
  const { base } = workspace.state
  const notices: Notice[] = []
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

  const movesRefs = (): boolean => describe(store, layout, base, tree).git.some(({ refs }) => refs.length > 0)
  if (autorun.length > 0 && movesRefs()) {
    const keys = autorun.map(({ key }) => key)
    notices.push({
      message: `commits made in the workspace are applied as they are, even if they change ${listed(workspace, keys)}`,
      hint: `\`git stash\`, \`git restore\` or a checkout would write that version, so read it first with \`pawl diff${workspace.flag}\``,
    })
  }
  return { tree, heldBack, notices }
}
