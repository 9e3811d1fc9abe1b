// Brings another workspace's work into this one.

import { closedBetween, isPlaceholder, OPEN_IT, sparingClosed } from '../access/index.ts'
import { differVisibly, Sources } from '../evidence/index.ts'
import { eachLine, LINES, projectOf, type State, stateFrom, type Tips, withProject } from '../graph/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, cliOption, type Hint, NOTHING_CHANGED, prose } from '../model/hints.ts'
import { worded } from '../model/wording.ts'
import type { Moved, Notice } from '../protocol/api.ts'
import { inheritRemovals, resultsToPassOn } from '../review/index.ts'
import {
  adoptLayout,
  type Checkpoint,
  commitAndCheckOut,
  leftBehindNotices,
  listed,
  presentCheckpoint,
  whileHeld,
} from '../runtime/index.ts'
import { graft } from '../tree/draft.ts'
import { changedGitDirs } from '../tree/git/directory.ts'
import { positionOf, readRefs } from '../tree/git/refs.ts'
import { isOutside, OUTSIDE, sameLayout } from '../tree/layout.ts'
import { each, keysInConflict, type Side, type Three } from '../tree/merge-types.ts'
import { takeChanges } from '../tree/partial.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
import {
  type Ancestry,
  type Caller,
  type Locked,
  type Registry,
  Transaction,
  type Workspace,
} from '../workspace/index.ts'
import { checkNoOperation } from './apply/host-merge.ts'
import { checkSeen } from './approvals.ts'
import { withRefIn } from './branches/sides.ts'
import { commentsForMerge } from './comments/stored.ts'
import { latestChange } from './latest-change.ts'
import { learnFrom, mergeStates } from './merge-states.ts'
import { conflictError, freshenIfMoved, parkedNotices, readStep } from './merging.ts'

export interface MergeChoices {
  /** The side that wins a conflict. With this set, conflicts do not stop the merge. */
  prefer?: Side | undefined
  markers?: boolean | undefined
  /** The `stateId` of the other workspace that the caller saw. The merge is refused if that has changed since. */
  state?: string | undefined
}

/**
 * Merges the work of `other` into `workspace`. An unresolved conflict refuses, and changes nothing. The locks of the
 * two workspaces are taken one after the other, never together.
 */
export function merge(
  registry: Registry,
  workspace: Workspace,
  other: Workspace,
  caller: Caller,
  choices: MergeChoices,
): Promise<Moved> {
  if (other === workspace)
    throw new PawlError('invalid', `cannot merge ${other.name} into itself`, {
      hint: 'choose the workspace that is to take the work with -w',
    })
  if (other.project !== workspace.project) throw new PawlError('invalid', `${other.name} belongs to another project`)
  return registry.inProject(workspace.project, async () => {
    const theirs = await other.withOwnLock('none', async (locked) => {
      await adoptLayout(locked)
      const checkpoint = await presentCheckpoint(locked, caller)
      checkSeen(locked, `merge ${locked.name}`, choices.state)
      return checkpoint
    })
    const { part, ...moved } = await workspace.withOwnLock('none', async (locked) => {
      await adoptLayout(locked)
      if (!sameLayout(locked.layout, other.layout))
        throw new PawlError('refused', prose`the project's pawl.yaml changed just now.${NOTHING_CHANGED}`, {
          hint: 'try again',
        })
      return whileHeld(locked, () => take(locked, other, theirs, caller, choices), true)
    })
    if (part && !other.removed) await other.withOwnLock('none', () => share(other, theirs.tips, part))
    return moved
  })
}

/**
 * Merges `checkpoint` in as one step. If paths were left out, `part` has the graph nodes that hold just what was taken.
 */
async function take(
  workspace: Locked,
  other: Workspace,
  checkpoint: Checkpoint,
  caller: Caller,
  { prefer, markers }: MergeChoices,
): Promise<Moved & { part?: Tips | undefined }> {
  const { store, subject, state, scratch } = workspace
  // Outside the project, a path in one image has nothing to do with the same path in another, or on the host.
  const isAlike = workspace.image?.id === other.image?.id
  const reach = (whole: State): State =>
    isAlike ? whole : { base: projectOf(whole.base), head: projectOf(whole.head) }
  const theirs = reach(checkpoint)
  const mergeBase = reach(findMergeBase(workspace, checkpoint))
  const from = learnFrom(mergeBase, theirs)
  const closed = [workspace, other].flatMap((each) => closedBetween(each, from.head, theirs.head))
  const stays = staysOnBranch(workspace, { base: from.head, ours: state.head, theirs: theirs.head })
  const { gitDir } = workspace.layout
  const unswitched = stays
    ? withRefIn(workspace, theirs.head, gitDir, 'HEAD', readRefs(store, from.head.subtree(gitDir)).get('HEAD'))
    : theirs.head
  const to = { base: theirs.base, head: graft(unswitched, from.head, closed) }
  checkNoOperation(workspace, 'merge', to.head, other.name, [from.head, to.head])
  checkNoOperation(workspace, 'merge', state.head, workspace.name, [from.head, to.head])
  const { before, after, conflicts, marked, parked } = mergeStates(
    { base: from, ours: state, theirs: to },
    {
      blobs: store,
      objects: 'union',
      renames: true,
      prefer,
      markers,
      freshen: freshenIfMoved(from.head, state.head),
      host: { side: 'ours', parking: `refs/pawl/${other.name}` },
      theirName: other.name,
    },
  )

  // Conflicts in scratch or outside the project do not refuse, because programs write there during any work.
  const real = conflicts.filter(({ key }) => !isOutside(key) && !scratch.has(key))
  if (real.length > 0 && !prefer) {
    const choose = prose`let one side win with ${cliIn(subject)`merge ${other.name} --ours`} or ${cliOption('`--theirs`', "`prefer: 'theirs'`")}`
    const hint = markers
      ? choose
      : prose`write the conflicts into the files with ${cliOption('--markers', '`markers: true`')}, or ${choose}`
    throw conflictError(workspace, `merge ${other.name}`, real, 'changed in both workspaces', hint)
  }
  const notices: Notice[] = [...parkedNotices(parked), ...leftBehindNotices(other)]
  if (stays)
    notices.push({
      code: 'other-branch',
      message: `${workspace.name} stays on its branch, which has moved since; the changes of ${other.name} are not committed on it`,
    })
  const tell = (code: Notice['code'], keys: Key[], words: (paths: string) => string, hint?: Hint): unknown =>
    keys.length > 0 && notices.push(worded({ code, message: words(listed(workspace, [...new Set(keys)])), hint }))
  if (
    !isAlike &&
    !same(checkpoint.base.at(OUTSIDE), other.scratch.leaveOut(checkpoint.base, checkpoint.head).at(OUTSIDE))
  )
    notices.push({
      code: 'left-out',
      message: `left out what ${other.name} changed outside the project, where it sees other files`,
    })
  const winner = prefer === 'theirs' ? other.name : workspace.name
  tell(
    'side-preferred',
    conflicts.map(({ key }) => key).filter((key) => !scratch.has(key)),
    (paths) => `both changed ${paths}; the version of ${winner} stands`,
  )
  tell('unresolved-conflict', marked, (paths) => `conflicts are marked in ${paths}`, 'resolve them in the workspace')
  const unmerged = closed.filter((key) => !same(theirs.base.at(key), theirs.head.at(key)))
  tell('left-out', unmerged, (paths) => `left out ${paths}: a rule closes it`, prose`${OPEN_IT}, and merge again`)
  const comments = commentsForMerge(workspace, other)
  const bringsNothing = comments.length === 0 && !differVisibly(workspace, before.head, after.head)
  if (bringsNothing && isRepeat(workspace, caller, other, checkpoint)) return { notices }

  // A Git branch that could not move counts as not taken, or merging back would move the other's branch off its commit.
  const unmoved = parked.length > 0 ? changedGitDirs(from.head, to.head).map(({ key }) => key) : []
  // The other's version of a conflicting outside file counts as not taken either, unless the user chose a side.
  const untaken = [...unmoved, ...(prefer ? [] : keysInConflict(conflicts))]
  const leftOut = [...unmerged, ...untaken]
  const partial = LINES.filter((line) => leftOut.some((key) => isOutside(key) === (line === 'outside')))
  let part: Tips | undefined
  const ancestry: Ancestry = (branch, merged) => {
    const taken = branch.partOf(checkpoint.tips, { ...to, head: graft(to.head, from.head, untaken) }, partial)
    branch.join(merged, { project: [taken.project], outside: isAlike ? [taken.outside] : [] })
    part = partial.length > 0 ? taken : undefined
  }
  // The base moves by the host's changes that came along with the merge, and stays put at paths that were left out.
  const synced = withProject(after.base, baseAfter(workspace, checkpoint))
  const opened = takeChanges(synced, before.base, (key) => isPlaceholder(mergeBase.head.at(key)))
  const base = [workspace, other].reduce(
    (tree, each) => sparingClosed(each, before.base, tree),
    graft(opened, before.base, unmoved),
  )

  const transaction = new Transaction(workspace)
  transaction.state = before
  const allMarked = new Set([...(workspace.workingState.marked ?? []), ...(other.workingState.marked ?? []), ...marked])
  if (allMarked.size > 0) transaction.workingState.marked = [...allMarked]
  const source = { id: other.id, name: other.name, step: checkpoint.step }
  const step = transaction.start('merge', caller, { merged: source })
  for (const result of resultsToPassOn(other))
    if (result.at > (workspace.log.checks().get(result.name)?.at ?? '')) transaction.add(step, result)
  for (const event of comments) transaction.add(step, event)
  transaction.change(step, { base, head: after.head }, { ancestry })
  transaction.end(step)
  const taken = { workspace: workspace.id, step, source: other.id, source_step: checkpoint.step }
  const within = (): void => {
    Sources.add(store.catalog, workspace.project.id, taken)
    inheritRemovals(other, workspace.id)
  }
  const commit = (): void => transaction.commit({ within })
  notices.push(...(await commitAndCheckOut(workspace, transaction, { showing: before.head, commit, from: [to.head] })))
  return { step: readStep(workspace, step), notices, part }
}

/**
 * Whether the other workspace has switched branch, while this one has new commits on the branch that it left. On the
 * other's branch the files of those commits would be uncommitted changes.
 */
function staysOnBranch({ store, layout }: Workspace, trees: Three<Tree>): boolean {
  const { base, ours, theirs } = each(trees, (tree) => positionOf(store, tree, layout.gitDir))
  const hasSwitched = theirs.commit !== undefined && theirs.branch !== base.branch && ours.branch === base.branch
  return hasSwitched && base.commit !== undefined && ours.commit !== base.commit && ours.commit !== theirs.commit
}

/**
 * Returns the latest state that both workspaces descend from. An imported workspace may share none, and then the base
 * of `theirs` is used, so that its pending changes are merged.
 */
function findMergeBase({ project: { graph }, tips }: Workspace, theirs: Checkpoint): State {
  const bases = eachLine((line) => graph.mergeBases([tips[line]], [theirs.tips[line]]))
  const project = bases.project.length > 0 ? graph.treeOf(bases.project) : projectOf(theirs.base)
  return stateFrom({ project, outside: graph.treeOf(bases.outside) })
}

/** Returns the merge base with the host that the workspace will have after merging `theirs`. */
function baseAfter({ project: { graph }, tips, state }: Workspace, theirs: Checkpoint): Tree {
  const [own, other] = [[tips.project], [theirs.tips.project]]
  if (graph.mergeBases(own, other).length === 0) return state.base
  return graph.treeOf(graph.hostBases([...own, ...other]))
}

/**
 * Whether the last change was this very merge. Any other merge is a step even if it changes no file, so that a bare
 * `undo` after a merge never takes back something else.
 */
function isRepeat(workspace: Workspace, { session }: Caller, other: Workspace, theirs: Checkpoint): boolean {
  const { merged } = workspace.log.started(latestChange(workspace, session)[0] ?? 0) ?? {}
  return merged?.id === other.id && merged.step === theirs.step
}

/** Records in the source's history that a merge took only `part` of its checkpoint. */
function share(source: Workspace, checkpoint: Tips, part: Tips): void {
  const transaction = new Transaction(source)
  transaction.move({}, (branch) => branch.share(checkpoint, part))
  transaction.commit()
}
