import { differVisibly } from '../evidence/index.ts'
import { newlyHidden } from '../git/index.ts'
import { cliIn, type Hint, prose } from '../model/hints.ts'
import { worded } from '../model/wording.ts'
import type { Moved } from '../protocol/api.ts'
import { adoptLayout, commitAndCheckOut, listed, updateClosedFiles, whileHeld } from '../runtime/index.ts'
import { needsProject } from '../sources/index.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { positionOf, readReflog, reflogTarget } from '../tree/git/refs.ts'
import { pathOf, SNAPSHOT_ZONES } from '../tree/layout.ts'
import { type Merged, mergeTrees } from '../tree/merge.ts'
import { type Conflict, keysInConflict, type MergeOptions } from '../tree/merge-types.ts'
import type { Key, Tree } from '../tree/tree.ts'
import {
  type Ancestry,
  type Caller,
  type Locked,
  recordHost,
  refreshBase,
  Transaction,
  updateSettings,
  type Workspace,
} from '../workspace/index.ts'
import { checkNoOperation } from './apply/host-merge.ts'
import { checkNoContestedOperation } from './branches/contested-operation.ts'
import { droppedNotices } from './branches/dropped.ts'
import { hostOnOwnBranch } from './branches/other-branch.ts'
import { rebaseBranches, type Stopped, stoppedError } from './branches/rebase.ts'
import { prepareRebase } from './branches/rebase-inside.ts'
import { catchUpBase, otherBranchNotice } from './branches/relation.ts'
import { type Sides, sidesOf } from './branches/sides.ts'
import { broughtBackNotices, checkNoneTakenBack, takenBack } from './branches/taken-back.ts'
import { adoptFetchedPolicy } from './delivery/fetched-policy.ts'
import {
  checkNoBlockedCheckout,
  conflictError,
  freshenIfMoved,
  hostSide,
  hostState,
  hostZones,
  objectPolicy,
  parkedNotices,
  readStep,
  syncedBase,
  whyApart,
} from './merging.ts'

/** The host as it is now: the base that a full sync would give, and its node in the history graph. */
interface Host {
  base: Tree
  node: number
  /** The files that a sparse checkout in the workspace hides. The host's changes to them go only into the base. */
  hidden: Key[]
}

interface Plan {
  /** The new base, which lacks the host's side of `conflicts`. */
  base: Tree
  merged: Merged
  conflicts: Conflict[]
  /** The host's node in the history graph. Undefined if some of the host's changes were left out. */
  node: number | undefined
  /** The host as it is, whatever is taken of it. */
  host: Tree
}

export interface Synced extends Moved {
  /** A rebase with conflicts, which the caller must now run in the workspace. Nothing else was merged yet. */
  rebase?: string[] | undefined
}

/**
 * Merges the host's changes into the workspace, and puts the workspace's commits on top of the host's. A conflict
 * refuses and changes nothing, unless `markers` is set.
 */
export async function sync(workspace: Locked, caller: Caller, markers: boolean): Promise<Synced> {
  if (!workspace.project.snapshot) throw needsProject('sync')
  await adoptLayout(workspace)
  // Rescan everything, to find what a file watcher misses, such as a write through a hard link.
  await hostState(workspace, SNAPSHOT_ZONES)
  const synced = await whileHeld(workspace, async (): Promise<Synced> => {
    const host = await findHost(workspace)
    checkNoBlockedCheckout(workspace, 'sync', sidesOf(workspace, host.base))
    checkNoContestedOperation(workspace, 'sync', sidesOf(workspace, host.base))
    if (!markers) await checkNoneTakenBack(workspace, 'sync', sidesOf(workspace, host.base))
    const broughtBack = broughtBackNotices(workspace, await takenBack(workspace, sidesOf(workspace, host.base)))
    const isElsewhere = (await catchUpBase(workspace, host.base, markers)) === 'other-branch'
    const reachable = isElsewhere ? await hostOnOwnBranch(workspace, host.base) : host.base
    const settled = await rebaseBranches(workspace, sidesOf(workspace, reachable))
    if ('failure' in settled) {
      if (!markers) throw stoppedError(workspace, 'sync', settled)
      const started = await startRebase(workspace, caller, reachable, settled)
      return { ...started, notices: [...started.notices, ...broughtBack] }
    }
    const { sides } = settled
    if (whyApart(workspace, sides))
      checkNoOperation(workspace, 'sync', sides.ours, 'the workspace', [sides.base, sides.theirs])
    const plan = planSync(workspace, host, sides, markers)
    const { merged, conflicts } = plan
    const unresolved = conflicts.map(({ key }) => key)
    const pawl = cliIn(workspace.subject)
    const { writer } = workspace.project.source
    const choose = writer
      ? prose`keep the host's version with ${pawl`discard PATH`}, or the workspace's with ${pawl`apply --force PATH`}`
      : prose`take the repository's version with ${pawl`discard PATH`} and ${pawl`sync`}`
    if (unresolved.length > 0 && !markers) {
      const hint = prose`write the conflicts into the workspace's files with ${cliIn(workspace.subject)`sync --markers`}, or ${choose}`
      throw conflictError(
        workspace,
        'sync',
        conflicts,
        `changed both ${writer ? 'on the host' : 'in the repository'} and in the workspace`,
        hint,
      )
    }
    const moved = await take(workspace, caller, plan, sides.ours)
    moved.notices.push(
      ...settled.notices,
      ...broughtBack,
      ...(isElsewhere ? [otherBranchNotice(workspace, host.base)] : []),
    )
    if (workspace.config.followSuspended) updateSettings(workspace, { config: { followSuspended: undefined } })
    if (merged.marked.length > 0) {
      moved.notices.push(
        worded({
          code: 'unresolved-conflict',
          message: `conflicts are marked in ${listed(workspace, merged.marked)}`,
          hint: prose`resolve them in the workspace, as with ${cliIn(workspace.subject)`run -- $EDITOR FILE`}`,
        }),
      )
    }
    if (unresolved.length > 0)
      moved.notices.push(
        worded({
          code: 'unresolved-conflict',
          message: `cannot merge ${listed(workspace, unresolved)} by line`,
          hint: choose,
        }),
      )
    return moved
  })
  synced.notices.push(...adoptFetchedPolicy(workspace))
  // New directories may hold closed files.
  await updateClosedFiles(workspace)
  return synced
}

async function startRebase(workspace: Locked, caller: Caller, host: Tree, stopped: Stopped): Promise<Synced> {
  const { state, command } = await prepareRebase(workspace, host, stopped)
  const merged = { tree: state.head, conflicts: [], marked: [], parked: [] }
  const moved = await take(workspace, caller, { base: state.base, merged, conflicts: [], node: undefined, host })
  return { ...moved, rebase: command }
}

/** Reads the host, and records it in the history graph. Call within `whileHeld`. */
export async function findHost(workspace: Workspace): Promise<Host> {
  const { tree, node } = await recordHost(workspace.project, () => hostZones(workspace, []))
  refreshBase(workspace)
  const { store, layout, state, project } = workspace
  const hidden = await newlyHidden({ store, layout: project.locate(layout), ...state, env: project.gitEnvironment })
  return { base: syncedBase(workspace, tree), node, hidden }
}

/**
 * Works out a sync without changing the workspace. The host's changes to conflicting paths and to `kept` are left out.
 * If there are any such paths, those that `anchored` returns are left out too.
 */
export function planSync(
  workspace: Workspace,
  host: Host,
  { base, ours: head, theirs }: Sides,
  markers: boolean,
  anchored = (): Key[] => [],
  kept: Key[] = [],
): Plan {
  const options: MergeOptions = {
    blobs: workspace.store,
    markers,
    renames: true,
    freshen: freshenIfMoved(base, head),
    objects: hasOwnReflogEntries(workspace, base, head) ? 'union' : objectPolicy(workspace),
    host: hostSide(workspace, 'theirs'),
  }
  const conflicts: Conflict[] = kept.map((key) => ({ key }))
  const withoutConflicts = (): Tree => graft(theirs, base, [...keysInConflict(conflicts), ...anchored()])
  // Leaving a path out can take away one end of a rename, so the rest is merged again.
  for (let taken = kept.length > 0 ? withoutConflicts() : theirs; ; ) {
    const merged = mergeTrees({ base, ours: head, theirs: graft(taken, base, host.hidden) }, options)
    const fresh = merged.conflicts.filter(({ key }) => !conflicts.some((known) => known.key === key))
    if (fresh.length === 0)
      return { base: taken, merged, conflicts, node: taken === host.base ? host.node : undefined, host: host.base }
    conflicts.push(...fresh)
    taken = withoutConflicts()
  }
}

/** Whether the workspace's HEAD has been where the host's has not. Git needs those commits even if no branch has them. */
function hasOwnReflogEntries({ store, layout }: Workspace, base: Tree, head: Tree): boolean {
  const targets = (tree: Tree): (string | undefined)[] =>
    readReflog(store, tree.subtree(layout.gitDir), 'HEAD').map(reflogTarget)
  const known = new Set(targets(base))
  return targets(head).some((id) => !known.has(id))
}

/**
 * Carries out a planned sync. It is logged as a step only if it visibly changes the files. `rebased` is the workspace
 * after the sync's rebase, which itself reports the commits that it leaves out.
 */
export async function take(
  workspace: Locked,
  caller: Caller,
  { base, merged, node, host }: Plan,
  rebased?: Tree,
): Promise<Moved> {
  const { layout, state, project } = workspace
  const transaction = new Transaction(workspace)
  const next = { base, head: merged.tree }
  const ancestry: Ancestry = (branch, synced) => branch.join(synced, { project: node === undefined ? [] : [node] })
  const step = differVisibly(workspace, state.head, next.head) ? transaction.start('sync', caller) : undefined
  transaction.workingState.layer = project.layer?.id
  const branches = [next.head, host].map((tree) => positionOf(workspace.store, tree, layout.gitDir).branch)
  if (branches[0] && branches[0] === branches[1]) transaction.config.ownBranch = undefined
  if (merged.marked.length > 0)
    transaction.workingState.marked = [...new Set([...(workspace.workingState.marked ?? []), ...merged.marked])]
  if (step) {
    transaction.change(step, next, { ancestry })
    transaction.end(step)
  } else {
    transaction.move(next, ancestry)
  }
  const notices = await commitAndCheckOut(workspace, transaction)
  if (step) await tellRunningSteps(workspace, step, state.head)
  notices.push(...parkedNotices(merged.parked))
  if (merged.parked.length === 0) {
    const remedy = (ids: string[], branch: string): Hint =>
      prose`bring them back with ${cliIn(workspace.subject)`run -- git cherry-pick ${ids}`} on ${branch}`
    // What the host itself has dropped, as by a reset, is no news to its user.
    const move = { before: rebased ?? state.head, after: next.head, spared: state.base, remedy }
    notices.push(...(await droppedNotices(workspace, { ...move, sources: { ours: next.head, theirs: host } })))
  }
  return { step: step ? readStep(workspace, step) : undefined, notices }
}

/** Tells the running steps which files the sync `step` has changed since `before`, as they may have read them. */
export async function tellRunningSteps(
  { workingCopy, layout, state }: Locked,
  step: number,
  before: Tree,
): Promise<void> {
  if (!workingCopy || workingCopy.idle) return
  const paths = listChanges(before, state.head)
    .flatMap(keysOf)
    .map((key) => pathOf(layout, key))
  await workingCopy.channel.tell('synced', { step, paths })
}
