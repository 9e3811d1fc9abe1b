import { absenceIn } from '../access/index.ts'
import { differVisibly } from '../evidence/index.ts'
import { newlyHidden } from '../git/index.ts'
import { cliIn, prose } from '../model/hints.ts'
import { worded } from '../model/wording.ts'
import type { Moved, Notice } from '../protocol/api.ts'
import {
  adoptLayout,
  commitAndCheckOut,
  listed,
  refreshCopies,
  unstoredKeys,
  updateClosedFiles,
  whileHeld,
} from '../runtime/index.ts'
import { needsProject } from '../sources/index.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { movedCheckouts } from '../tree/git/checkouts.ts'
import { commonDirOf } from '../tree/git/directory.ts'
import { pathOf, SNAPSHOT_ZONES } from '../tree/layout.ts'
import { type Merged, mergeTrees } from '../tree/merge.ts'
import { type Conflict, keysInConflict, type MergeOptions } from '../tree/merge-types.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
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
import {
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

const FOLLOWER: Caller = { actor: 'pawl', trigger: 'follow', role: 'admin' }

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
}

/** Merges the host's changes into the workspace. A conflict refuses and changes nothing, unless `markers` is set. */
export async function sync(workspace: Locked, caller: Caller, markers: boolean): Promise<Moved> {
  if (!workspace.project.snapshot) throw needsProject('sync')
  await adoptLayout(workspace)
  // Rescan everything, to find what a file watcher misses, such as a write through a hard link.
  await hostState(workspace, SNAPSHOT_ZONES)
  const synced = await whileHeld(workspace, async () => {
    const host = await findHost(workspace)
    const plan = planSync(workspace, host, markers)
    const { merged, conflicts } = plan
    const unresolved = conflicts.map(({ key }) => key)
    const choose = prose`keep the host's version with ${cliIn(workspace.subject)`discard PATH`}, or the workspace's with ${cliIn(workspace.subject)`apply --force PATH`}`
    if (unresolved.length > 0 && !markers) {
      const hint = prose`write the conflicts into the workspace's files with ${cliIn(workspace.subject)`sync --markers`}, or ${choose}`
      throw conflictError(workspace, 'sync', conflicts, 'changed both on the host and in the workspace', hint)
    }
    const moved = await take(workspace, caller, plan)
    if (workspace.config.followSuspended) updateSettings(workspace, { config: { followSuspended: undefined } })
    if (merged.marked.length > 0) {
      moved.notices.push(
        worded({
          message: `conflicts are marked in ${listed(workspace, merged.marked)}`,
          hint: prose`resolve them in the workspace, as with ${cliIn(workspace.subject)`run -- $EDITOR FILE`}`,
        }),
      )
    }
    if (unresolved.length > 0)
      moved.notices.push(worded({ message: `cannot merge ${listed(workspace, unresolved)} by line`, hint: choose }))
    return moved
  })
  // New directories may hold closed files.
  await updateClosedFiles(workspace)
  return synced
}

/** The automatic sync before a command starts. Conflicting paths are left alone, and cause a notice but no failure. */
export async function follow(workspace: Locked): Promise<Notice[]> {
  if (workspace.seesHost) await followOutside(workspace)
  const { config, subject, store, layout } = workspace
  if (!config.follow) return []
  if ((await hostState(workspace)).digest === workspace.state.base.digest) return []
  if (config.followSuspended) return [suspensionNotice(workspace)]
  return whileHeld(workspace, async () => {
    const host = await findHost(workspace)
    const apart = whyApart(workspace, host.base)
    if (apart)
      return [
        worded({
          message: `not following the host: ${apart}`,
          hint: prose`merge all the same with ${cliIn(subject)`sync`}`,
        }),
      ]
    // After a conflict Git's refs stay too. If a branch moved without one of its files, the next commit would revert
    // that file.
    const anchored = (): Key[] => movedCheckouts(store, layout, workspace.state.base, host.base).map(commonDirOf)
    // The host's version must not replace a file that no checkpoint has.
    const kept = unstoredKeys(workspace).filter((key) => !same(workspace.state.base.at(key), host.base.at(key)))
    const plan = planSync(workspace, host, false, anchored, kept)
    const { notices } = await take(workspace, FOLLOWER, plan)
    const unresolved = plan.conflicts.map(({ key }) => key)
    if (unresolved.length === 0) return notices
    const message = `the host also changed ${listed(workspace, unresolved)}; the workspace keeps its own version`
    return [...notices, worded({ message, hint: prose`merge them with ${cliIn(subject)`sync --markers`}` })]
  })
}

export function suspensionNotice({ subject }: Workspace): Notice {
  return worded({
    message: 'not following the host, since a sync was undone',
    hint: prose`follow it again with ${cliIn(subject)`sync`}`,
  })
}

/** Reads the host, and records it in the history graph. Call within `whileHeld`. */
async function findHost(workspace: Workspace): Promise<Host> {
  const { tree, node } = await recordHost(workspace.project, () => hostZones(workspace, []))
  refreshBase(workspace)
  const { store, layout, state } = workspace
  const hidden = await newlyHidden({ store, layout, ...state, env: process.env })
  return { base: syncedBase(workspace, tree), node, hidden }
}

/**
 * Works out a sync without changing the workspace. The host's changes to conflicting paths and to `kept` are left out.
 * If there are any such paths, those that `anchored` returns are left out too.
 */
function planSync(
  workspace: Workspace,
  host: Host,
  markers: boolean,
  anchored = (): Key[] => [],
  kept: Key[] = [],
): Plan {
  const { base, head } = workspace.state
  const options: MergeOptions = {
    blobs: workspace.store,
    markers,
    renames: true,
    freshen: freshenIfMoved(base, head),
    objects: objectPolicy(workspace),
    host: hostSide(workspace, 'theirs'),
  }
  const conflicts: Conflict[] = kept.map((key) => ({ key }))
  const withoutConflicts = (): Tree => graft(host.base, base, [...keysInConflict(conflicts), ...anchored()])
  // Leaving a path out can take away one end of a rename, so the rest is merged again.
  for (let taken = kept.length > 0 ? withoutConflicts() : host.base; ; ) {
    const merged = mergeTrees({ base, ours: head, theirs: graft(taken, base, host.hidden) }, options)
    const fresh = merged.conflicts.filter(({ key }) => !conflicts.some((known) => known.key === key))
    if (fresh.length === 0)
      return { base: taken, merged, conflicts, node: conflicts.length > 0 ? undefined : host.node }
    conflicts.push(...fresh)
    taken = withoutConflicts()
  }
}

/** Carries out a planned sync. It is logged as a step only if it visibly changes the files. */
async function take(workspace: Locked, caller: Caller, { base, merged, node }: Plan): Promise<Moved> {
  const { layout, state, project } = workspace
  const transaction = new Transaction(workspace)
  const next = { base, head: merged.tree }
  const ancestry: Ancestry = (branch, synced) => branch.join(synced, { project: node === undefined ? [] : [node] })
  const step = differVisibly(workspace, state.head, next.head) ? transaction.start('sync', caller) : undefined
  transaction.workingState.layer = project.layer?.id
  if (merged.marked.length > 0)
    transaction.workingState.marked = [...new Set([...(workspace.workingState.marked ?? []), ...merged.marked])]
  if (step) {
    transaction.change(step, next, { ancestry })
    transaction.end(step)
  } else {
    transaction.move(next, ancestry)
  }
  const notices = await commitAndCheckOut(workspace, transaction)
  if (step && workspace.workingCopy && !workspace.workingCopy.idle) {
    const paths = listChanges(state.head, next.head)
      .flatMap(keysOf)
      .map((key) => pathOf(layout, key))
    await workspace.workingCopy.channel.tell('synced', { step, paths })
  }
  return { step: step ? readStep(workspace, step) : undefined, notices: [...notices, ...parkedNotices(merged.parked)] }
}

/**
 * Updates the workspace's unchanged copies of host files outside the project. Every workspace sees the live host there,
 * so this is not logged as a step.
 */
async function followOutside(workspace: Locked): Promise<void> {
  const { store } = workspace
  if (
    (await refreshCopies(store, workspace.state.base, workspace.state.head, absenceIn(workspace))).digest ===
    workspace.state.base.digest
  )
    return
  await whileHeld(workspace, async () => {
    const { base, head } = workspace.state
    const fresh = graft(await refreshCopies(store, base, head, absenceIn(workspace)), base, unstoredKeys(workspace))
    const transaction = new Transaction(workspace)
    transaction.state = {
      base: fresh,
      head: mergeTrees({ base, ours: head, theirs: fresh }, { blobs: store, objects: 'keep' }).tree,
    }
    await commitAndCheckOut(workspace, transaction)
  })
}
