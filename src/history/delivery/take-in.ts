// Merges what others have pushed to a workspace's branch into its files and its HEAD. The next commit then keeps their
// changes, and checks and approvals are about the files that it has.
import { isConcealed } from '../../access/index.ts'
import { blobChanges, changedFiles, isAncestor, joinBranch, mergeBase } from '../../git/index.ts'
import { noticeOf, PawlError } from '../../model/errors.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { nowNs } from '../../model/metadata.ts'
import { type BytePath, toBytes } from '../../model/paths.ts'
import { worded } from '../../model/wording.ts'
import type { Moved, Notice } from '../../protocol/api.ts'
import { adoptLayoutAndCapture, commitAndCheckOut, listed, whileHeld } from '../../runtime/index.ts'
import { keysOf, listChanges } from '../../tree/changes.ts'
import { graft } from '../../tree/draft.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { operationInProgress } from '../../tree/git/operations.ts'
import { positionOf } from '../../tree/git/refs.ts'
import { mergeTrees } from '../../tree/merge.ts'
import type { Conflict, MergeOptions } from '../../tree/merge-types.ts'
import { type Key, Tree } from '../../tree/tree.ts'
import { type Caller, type Locked, type Registry, Transaction, type Workspace } from '../../workspace/index.ts'
import { checkNoOperation } from '../apply/host-merge.ts'
import { markerNotices } from '../markers.ts'
import { conflictError, readStep } from '../merging.ts'
import { type Destination, destinationOf, notOwnBranch, ownCommits } from './destination.ts'
import { withHeadAt } from './move-head.ts'

/** The commits after `from`, up to `to`. Without `from`, the two histories share nothing. */
interface Range {
  from?: string | undefined
  to: string
}

interface Plan {
  destination: Destination
  tip: string
  ranges: Range[]
}

/** Takes in the commits that others have pushed to a branch. */
export async function syncBranch(
  registry: Registry,
  workspace: Locked,
  caller: Caller,
  branch: string,
  markers: boolean,
): Promise<Moved> {
  await adoptLayoutAndCapture(workspace)
  // An agent may sync, and must not make the host's Git use the user's logins.
  const request = { verb: 'sync', branch, callers: process.env, fetches: false }
  const destination = await destinationOf(registry, workspace, request)
  if (!destination.onto) throw new PawlError('not-found', `cannot sync: no branch ${branch} has been pushed`)
  const plan = await planTakeIn(workspace, destination, 'take')
  return plan ? takeIn(workspace, caller, plan, { verb: 'sync', markers }) : { notices: [] }
}

/**
 * Ends a `sync` from a Git URL by taking in the branch that the workspace last pushed to. `synced` is what the sync has
 * done so far. If that is a step, a conflict here is only a notice, because an error would say that nothing was changed.
 */
export async function syncOwnBranch(
  registry: Registry,
  workspace: Locked,
  caller: Caller,
  synced: Moved,
  markers: boolean,
): Promise<Moved> {
  const { store, layout, log, project } = workspace
  const branch = project.source.remote && log.ofType('ended').findLast(({ commit }) => commit)?.commit?.branch
  const isUnsettled =
    markerNotices(workspace).length > 0 || operationInProgress(store, workspace.state.head.subtree(layout.gitDir))
  if (!branch || isUnsettled) return synced
  try {
    await adoptLayoutAndCapture(workspace)
    const destination = await destinationOf(registry, workspace, { verb: 'sync', branch, callers: {}, fetches: true })
    const plan = await planTakeIn(workspace, destination, 'skip')
    const moved = plan && (await takeIn(workspace, caller, plan, { verb: `take in ${branch}`, markers }))
    return moved ? { step: moved.step, notices: [...synced.notices, ...moved.notices] } : synced
  } catch (error) {
    if (!synced.step) throw error
    return { ...synced, notices: [...synced.notices, noticeOf(error, 'synced, and then: ')] }
  }
}

/**
 * Finds the commits of a pushed branch whose changes the workspace lacks. `ifForeign` says what to do with a branch
 * that has none of the workspace's work, and so may only happen to have the same name.
 */
export async function planTakeIn(
  workspace: Workspace,
  destination: Destination,
  ifForeign: 'take' | 'skip' | 'refuse',
): Promise<Plan | undefined> {
  const { store, layout, state, log } = workspace
  const { git, branch, onto: tip } = destination
  if (!tip) return undefined
  const position = positionOf(store, state.head, layout.gitDir)
  const shared = position.commit && (await mergeBase(git, position.commit, tip))
  if (shared === tip) return undefined

  const taken = log.ofType('took-in').filter((each) => each.branch === branch)
  const seen = [...ownCommits(workspace, branch), ...taken.map(({ seq, to }) => ({ seq, id: to }))]
  let known: string | undefined
  for (const { id } of seen.sort((a, b) => b.seq - a.seq)) if (!known && (await isAncestor(git, id, tip))) known = id
  const isForeign = !known && position.branch !== toBytes(`refs/heads/${branch}`)
  if (isForeign && ifForeign === 'refuse') throw notOwnBranch(workspace, branch, true)
  if (isForeign && ifForeign === 'skip') return undefined

  // An undo, or a reset to an older commit, may have taken others' commits out again. The next commit must not revert
  // those.
  const ranges: Range[] = []
  for (const [to, { from }] of new Map(taken.map((each) => [each.to, each]))) {
    const isInHistory = shared && (await isAncestor(git, to, shared))
    if (!isInHistory && (await isAncestor(git, to, tip))) ranges.push({ from, to })
  }
  const from = !known || (shared && (await isAncestor(git, known, shared))) ? shared : known
  if (from !== tip) ranges.push({ from, to: tip })
  for (const range of ranges) if (range.from) await destination.checkSize?.(range.from)
  return ranges.length > 0 ? { destination, tip, ranges } : undefined
}

/** Carries out a plan as one step. A conflict refuses and changes nothing, unless `markers` is set. */
export function takeIn(
  workspace: Locked,
  caller: Caller,
  { destination: { branch, env, git }, tip, ranges }: Plan,
  { verb, markers }: { verb: string; markers: boolean },
): Promise<Moved> {
  const { store, project, layout } = workspace
  const pawl = cliIn(workspace.subject)
  return whileHeld(workspace, async () => {
    let { head } = workspace.state
    checkNoOperation(workspace, verb, head, 'the workspace', [Tree.empty, head], { mayCarryOn: false })
    const repository = { store, layout: project.locate(layout), env }
    const theirs = new Set<BytePath>()
    const [conflicts, marked]: [Conflict[], Key[]] = [[], []]
    for (const { from, to } of ranges) {
      const versions = await changedFiles({ ...repository, like: head }, from, to)
      const options: MergeOptions = {
        blobs: store,
        objects: 'keep',
        renames: true,
        markers,
        freshen: nowNs(),
        theirName: branch,
      }
      const [base, pushed] = laidOver(head, versions, filesChanged(workspace, versions))
      const merged = mergeTrees({ base, ours: head, theirs: pushed }, options)
      conflicts.push(...merged.conflicts)
      marked.push(...merged.marked)
      head = merged.tree
      for (const { path } of await blobChanges(git, from, to)) theirs.add(path)
    }
    if (conflicts.length > 0 && !markers) {
      const hint = prose`write the conflicts into the workspace's files with ${pawl`sync --branch ${branch} --markers`}, resolve them, and commit again`
      throw conflictError(workspace, verb, conflicts, `changed both on the branch ${branch} and in the workspace`, hint)
    }
    const { commit } = positionOf(store, head, layout.gitDir)
    const joined = await joinBranch({ ...repository, head: commit, tip, theirs, message: `Merge into ${branch}` })
    head = await withHeadAt(workspace, git, head, joined)
    const changed = listChanges(workspace.state.head, head)
      .flatMap(keysOf)
      .filter((key) => !isInGit(key))
    const transaction = new Transaction(workspace)
    const step = transaction.start('sync', caller)
    if (marked.length > 0)
      transaction.workingState.marked = [...new Set([...(workspace.workingState.marked ?? []), ...marked])]
    transaction.change(step, { head })
    for (const { from, to } of ranges) transaction.add(step, { type: 'took-in', branch, from, to })
    transaction.end(step)
    const notices: Notice[] = await commitAndCheckOut(workspace, transaction)
    const files = changed.length > 0 ? `, which change ${listed(workspace, changed)}` : ''
    notices.push({ code: 'commits-taken-in', message: `took in the new commits on ${branch}${files}` })
    const unmerged = conflicts.map(({ key }) => key)
    const hint = prose`resolve that in the workspace, and then ${pawl`commit --branch ${branch} --push`}`
    if (marked.length > 0)
      notices.push(
        worded({ code: 'unresolved-conflict', message: `conflicts are marked in ${listed(workspace, marked)}`, hint }),
      )
    if (unmerged.length > 0) {
      const message = `cannot merge ${listed(workspace, unmerged)} by line, so the workspace's version stays, and its next commit replaces the branch's`
      notices.push(worded({ code: 'unresolved-conflict', message, hint }))
    }
    return { step: readStep(workspace, step), notices }
  })
}

/** The files that differ between two versions, apart from those that the workspace may not see. */
function filesChanged(workspace: Workspace, [before, after]: [Tree, Tree]): Key[] {
  return listChanges(before, after)
    .flatMap(keysOf)
    .filter((key) => !isConcealed(workspace, key))
    .filter((key) => [before, after].some((tree) => tree.at(key) && tree.at(key)?.type !== 'dir'))
}

/** Lays two versions of some files over the workspace's, so that the results differ from it only in those files. */
function laidOver(head: Tree, [before, after]: [Tree, Tree], keys: Key[]): [Tree, Tree] {
  const over = (version: Tree): Tree => {
    const present = keys.filter((key) => version.at(key) && version.at(key)?.type !== 'dir')
    // Where a version has no file, a directory of the workspace's is no concern of the branch.
    const absent = keys.filter((key) => head.at(key)?.type !== 'dir')
    return graft(graft(head, Tree.empty, absent), version, present)
  }
  return [over(before), over(after)]
}
