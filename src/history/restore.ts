// `restore` takes a workspace's own work back to a checkpoint, and `discard` drops its pending changes. Both keep what
// it has taken from the host since. `undo` is in `undo.ts`.

import { closedInTheWay, isPlaceholder, OPEN_IT, sparingClosed } from '../access/index.ts'
import { FILES_ONLY, IN_MEMORY } from '../engines/index.ts'
import { differVisibly, isApplied, type Started, shown } from '../evidence/index.ts'
import type { Reversal } from '../git/index.ts'
import { isDisputed, withProject } from '../graph/index.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { cliIn, NOTHING_CHANGED, prose } from '../model/hints.ts'
import { nowNs } from '../model/metadata.ts'
import { parentOf } from '../model/paths.ts'
import { worded } from '../model/wording.ts'
import type { Moved, Notice, Restored } from '../protocol/api.ts'
import {
  type Checkpoint,
  captureChanges,
  checkNoneTorn,
  commitAndCheckOut,
  discardWorkingCopy,
  dropUnstored,
  eraseUncaptured,
  isInZone,
  keepProcesses,
  killSteps,
  listed,
  movedKeys,
  openCheckpoint,
  realPath,
  recalling,
  reconnect,
  restoreVm,
  type Saved,
  selectKeys,
  takeNotices,
  unstoredNotices,
  whileHeld,
  within,
} from '../runtime/index.ts'
import { listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { graftRefs } from '../tree/git/copy-refs.ts'
import { keyOf, keysUnder } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import type { MergeOptions } from '../tree/merge-types.ts'
import { takeChanges } from '../tree/partial.ts'
import type { Key, Tree } from '../tree/tree.ts'
import { type Ancestry, type Caller, type Locked, recordHost, Transaction, type Workspace } from '../workspace/index.ts'
import { refsPushedTo } from './apply/pushes.ts'
import { checkSeen } from './approvals.ts'
import { losesCheckout } from './branches/going-back.ts'
import { discardFromGit } from './discard-commits.ts'
import { isStaged } from './discard-staged.ts'
import { type Choice, pickHunks, reversalsOf, withoutPicked } from './hunks/pick.ts'
import { freshenIfMoved, hostSide, hostZones, parkedNotices, readStep, syncedBase } from './merging.ts'

export interface RestoreOptions {
  paths?: string[] | undefined
  /** Leave a virtual machine's memory as it is, although the checkpoint has its own. */
  filesOnly?: boolean | undefined
}

/** Reverts all that the workspace did since a checkpoint, but keeps the changes that came from the host. */
export async function restore(
  workspace: Locked,
  caller: Caller,
  reference: string,
  { paths = [], filesOnly }: RestoreOptions,
): Promise<Restored> {
  await reconnect(workspace)
  const { memory } = openCheckpoint(workspace, reference)
  const isInside = caller.inside?.workspace === workspace.id
  const wantsMemory = memory && !filesOnly && paths.length === 0
  if (wantsMemory && !isInside) {
    const hint = prose`take its files alone with ${cliIn(workspace.subject)`restore ${reference} --files`}`
    return recalling(workspace, memory, hint, (saved) => restoreMachine(workspace, caller, reference, saved))
  }
  const moved = await whileHeld(workspace, () => restoreFiles(workspace, caller, reference, paths), true)
  moved.notices.push(...unstoredNotices(workspace))
  if (wantsMemory)
    moved.notices.push({
      code: 'memory-not-restored',
      message: 'its memory can be restored only from outside, since that ends whoever asks',
    })
  return { ...moved, preserved: FILES_ONLY }
}

async function restoreMachine(workspace: Locked, caller: Caller, reference: string, saved: Saved): Promise<Restored> {
  const notices = await setAside(workspace, caller)
  const moved = await restoreFiles(workspace, caller, reference, [], true)
  const { head } = openCheckpoint(workspace, reference)
  const restoredVm = await restoreVm(workspace, { ...caller, trigger: 'restore' }, saved, head)
  notices.push(...moved.notices, ...restoredVm.notices)
  return { ...moved, notices, preserved: restoredVm.isAlive ? IN_MEMORY : FILES_ONLY }
}

/** Stops the running virtual machine. If it has processes, they are saved in a checkpoint first. */
async function setAside(workspace: Locked, caller: Caller): Promise<Notice[]> {
  await captureChanges(workspace, { full: true })
  const notices = await keepProcesses(workspace, caller, 'restore')
  if (!workspace.workingCopy?.instance.isHibernated) await killSteps(workspace, undefined)
  await discardWorkingCopy(workspace)
  await captureChanges(workspace)
  await workspace.secrets.endAll()
  return [...takeNotices(workspace), ...notices]
}

/** Restores a checkpoint's files, or only those at `paths`. `withMemory` says that its memory is restored next. */
async function restoreFiles(
  workspace: Locked,
  caller: Caller,
  reference: string,
  paths: string[],
  withMemory = false,
): Promise<Moved> {
  const checkpoint = openCheckpoint(workspace, reference)
  let exactBase =
    paths.length === 0 && onlyForksApplied(workspace, checkpoint) ? baseAt(workspace, checkpoint) : undefined
  let merged = withHostChanges(workspace, checkpoint, exactBase)
  const staysBehind = paths.length === 0 && !exactBase && losesCheckout(workspace, checkpoint, merged.tree)
  if (staysBehind) {
    exactBase = baseAt(workspace, checkpoint)
    merged = withHostChanges(workspace, checkpoint, exactBase, [])
  }
  const { tree, conflicts, parked } = merged
  const keys = selectKeys(workspace, paths, [tree, workspace.state.head])
  const { layout } = workspace
  const kept = conflicts.filter((key) => within(keys)(key) && isInZone(layout, key))
  const left = listChanges(checkpoint.base, workspace.scratch.leaveOut(checkpoint.base, checkpoint.head)).flatMap(
    ({ key }) => (within(keys)(key) && !isInZone(layout, key) ? key : []),
  )
  const notices = overlapNotices(workspace, reference, checkpoint)
  if (staysBehind)
    notices.push(
      worded({
        code: 'host-changed',
        message: "the checkpoint keeps its own branch and commits, so it lacks the host's later changes",
        hint: prose`bring them in with ${cliIn(workspace.subject)`sync`}`,
      }),
    )
  if (kept.length > 0)
    notices.push({
      code: 'host-changed',
      message: `the host changed ${listed(workspace, kept)} since; its version stays`,
    })
  if (left.length > 0)
    notices.push({
      code: 'left-out',
      message: `left out ${listed(workspace, left)}, because \`skip:\` in pawl.yaml has changed since`,
    })
  const moved = await goTo(workspace, caller, { kind: 'restore', target: checkpoint.step }, tree, keys, {
    origin: checkpoint.head,
    always: withMemory,
    withMemory,
    base: exactBase,
    ancestry: (branch, state) => branch.restore(state, checkpoint.tips, exactBase !== undefined),
  })
  return { ...moved, notices: [...notices, ...(keys.length === 0 ? parkedNotices(parked) : []), ...moved.notices] }
}

/** Warns if the checkpoint includes later steps. It is made when its step ends, so it has those that ended first. */
function overlapNotices({ log, subject }: Workspace, reference: string, { step, ended }: Checkpoint): Notice[] {
  const started = log.started(step)
  const latest = started && reference === String(step) ? log.highestEnded(started.seq, ended.seq) : 0
  if (latest <= step || log.ancestry(latest).some((each) => each.step === step)) return []
  const message = `step ${step} ended after step ${latest}, so its checkpoint has what was done meanwhile`
  return [
    worded({
      code: 'overlapping-steps',
      message,
      hint: prose`${cliIn(subject)`log`} lists the steps in the order of their checkpoints`,
    }),
  ]
}

/** Drops the pending changes, or those at `paths`. `seen` is the `stateId` that the caller agreed to drop. */
export function discard(workspace: Locked, caller: Caller, paths: string[], seen?: string): Promise<Moved> {
  // `whileHeld` reruns the verb if it has to stop a service. The unstored files are gone by then, so the keys and
  // notices of the first run are kept.
  let keys: Key[] | undefined
  const dropped: Notice[] = []
  const verb = async (): Promise<Moved> => {
    checkSeen(workspace, 'discard', seen)
    keys ??= keysToDiscard(workspace, paths)
    const host = await hostIfDisputed(workspace, keys)
    dropped.push(...(await dropUnstored(workspace, keys)))
    const moved = await goTo(workspace, caller, { kind: 'discard' }, host?.tree ?? workspace.state.base, keys, {
      base: host?.tree,
      always: host !== undefined,
      ancestry: (branch, to) => branch.discard(to, host?.node),
    })
    return { ...moved, notices: [...dropped, ...moved.notices] }
  }
  return whileHeld(workspace, verb, true).catch(async (error) => {
    // On a full disk, uncaptured writes are erased to make room, unless the caller gave `seen`. That caller agreed to
    // drop only that state, and without a checkpoint the files cannot be compared with it.
    const isBlocked = !keys && seen === undefined && toPawlError(error).code === 'disk-full'
    const erased = isBlocked && (await eraseUncaptured(workspace, paths))
    if (!erased) throw error
    dropped.push(erased)
    keys = paths.flatMap((given) => keysUnder(workspace.layout, realPath(workspace, given)))
    return whileHeld(workspace, verb, true)
  })
}

/** Drops only the chosen hunks of the pending changes. */
export function discardHunks(workspace: Locked, caller: Caller, choice: Choice): Promise<Moved> {
  const verb = async (): Promise<Moved> => {
    checkSeen(workspace, 'discard', choice.state)
    const picked = pickHunks(workspace, 'discard', choice)
    const { tree, keys } = withoutPicked(workspace, picked)
    // To `goTo`, no keys would mean everything.
    if (keys.length === 0) return { notices: [] }
    await hostIfDisputed(workspace, keys)
    return goTo(workspace, caller, { kind: 'discard' }, tree, keys, { reversals: reversalsOf(workspace, picked) })
  }
  return whileHeld(workspace, verb, true)
}

/** Like `selectKeys`, but also accepts a file that only Git still has, and adds the other half of a push. */
function keysToDiscard(workspace: Workspace, paths: string[]): Key[] {
  const { layout, state } = workspace
  const keys = paths.flatMap((given) => {
    const key = keyOf(layout, realPath(workspace, given))
    checkNotBelowReplaced(workspace, key)
    const isOnlyInGit = !state.base.at(key) && !state.head.at(key) && isStaged(workspace, key)
    return isOnlyInGit ? [key] : selectKeys(workspace, [given], [state.base, state.head])
  })
  return keys.length === 0 ? keys : [...keys, ...refsPushedTo(workspace, within(keys))]
}

/** Refuses a path below a directory that has replaced a file, or that a file has replaced. It cannot go back alone. */
function checkNotBelowReplaced(workspace: Workspace, key: Key): void {
  const { layout, state, subject } = workspace
  for (let above = parentOf(key); above !== ''; above = parentOf(above)) {
    const [old, fresh] = [state.base.at(above), state.head.at(above)]
    if (!old || !fresh || (old.type === 'dir') === (fresh.type === 'dir') || [old, fresh].some(isPlaceholder)) continue
    const why = `${listed(workspace, [above])} is ${old.type === 'dir' ? 'no longer' : 'now'} a directory`
    throw new PawlError('refused', prose`cannot discard ${listed(workspace, [key])} alone: ${why}.${NOTHING_CHANGED}`, {
      hint: prose`take all of that back with ${cliIn(subject)`discard ${shown(layout, above)}`}`,
    })
  }
}

/**
 * Returns the host's present files if a discard must go to them instead of the base. After criss-cross merges the base
 * can be a virtual one, with a conflict in place of a file, and nobody wrote that version. A discard of single paths is
 * refused in that case, since the host may have renamed them.
 */
async function hostIfDisputed(workspace: Workspace, keys: Key[]): Promise<{ tree: Tree; node: number } | undefined> {
  const { project, tips, store, state, subject } = workspace
  if (project.graph.hostBases([tips.project]).length < 2) return undefined
  const disputed = listChanges(state.base, state.head).flatMap(({ key, from = key, before }) =>
    [key, from].some(within(keys)) && isDisputed(store, before) ? from : [],
  )
  if (disputed.length === 0) return undefined
  if (keys.length > 0) {
    const message = prose`cannot discard ${listed(workspace, disputed)}: two merge bases disagree about it.${NOTHING_CHANGED}`
    throw new PawlError('refused', message, {
      hint: prose`settle it with ${cliIn(subject)`sync --markers`}, or drop everything with ${cliIn(subject)`discard`}`,
    })
  }
  const { tree, node } = await recordHost(project, () => hostZones(workspace, []))
  return { tree: syncedBase(workspace, tree), node }
}

/** Returns the checkpoint's merge base with the present host. */
function presentBaseOf({ project: { graph } }: Workspace, { base, tips }: Checkpoint): Tree {
  return withProject(base, graph.treeOf(graph.hostBases([tips.project])))
}

/**
 * Whether the base has moved only because a fork applied this workspace's later steps. Nothing came from the host then,
 * so the base goes back too.
 */
function onlyForksApplied({ log }: Workspace, { ended: { seq } }: Checkpoint): boolean {
  return log.ofType('applied-elsewhere', seq).length > 0 && !log.ofType('changed', seq).some(({ base }) => base)
}

/** Returns the base to restore along with a checkpoint, which leaves the workspace behind the host. */
function baseAt(workspace: Workspace, checkpoint: Checkpoint): Tree {
  const { state, layout } = workspace
  const base = sparingClosed(workspace, state.base, withProject(state.base, presentBaseOf(workspace, checkpoint)))
  return graft(base, state.base, movedKeys(layout, state.base, base))
}

/**
 * Merges into a checkpoint the changes that came from the host since. Both syncs and applies move the base, so only its
 * changes between applies are the host's.
 */
function withHostChanges(
  workspace: Workspace,
  checkpoint: Checkpoint,
  last = workspace.state.base,
  applies = workspace.log
    .ofType('changed', checkpoint.ended.seq)
    .flatMap((event) => (isApplied(event) && event.base) || []),
): { tree: Tree; conflicts: Key[]; parked: string[] } {
  const { store } = workspace
  const first = applies.length > 0 ? checkpoint.base : presentBaseOf(workspace, checkpoint)
  const stops = [first, ...applies.map((id) => store.tree(id)), last]
  const result = { tree: checkpoint.head, conflicts: [] as Key[], parked: [] as string[] }
  for (let at = 0; at < stops.length; at += 2) {
    const [base = last, theirs = last] = stops.slice(at, at + 2)
    const options: MergeOptions = {
      blobs: store,
      prefer: 'theirs',
      renames: true,
      objects: 'union',
      host: hostSide(workspace, 'theirs'),
      freshen: freshenIfMoved(base, result.tree),
    }
    const merged = mergeTrees({ base, ours: result.tree, theirs }, options)
    result.tree = merged.tree
    result.conflicts.push(...merged.conflicts.map(({ key }) => key))
    result.parked.push(...merged.parked)
  }
  return result
}

interface MoveOptions {
  /** The checkpoint's own head. */
  origin?: Tree
  /** Logs a step even if no file changes. */
  always?: boolean
  /** The checkpoint's processes come back too, and need all of its files. */
  withMemory?: boolean
  base?: Tree | undefined
  /** Moves the workspace in the history graph. Unused when only some paths go back, which is an ordinary step. */
  ancestry?: Ancestry
  /** For the files of which a discard drops only a part, how to take that out of Git too. */
  reversals?: Map<Key, Reversal>
}

/** Moves the head to `target` as one step: all of it, or only `keys` if there are any. Closed files are left alone. */
async function goTo(
  workspace: Locked,
  caller: Caller,
  started: Pick<Started, 'kind' | 'target'>,
  target: Tree,
  keys: Key[],
  { origin, always, withMemory, base, ancestry, reversals }: MoveOptions,
): Promise<Moved> {
  checkNoneTorn(workspace, keys, workspace.state.head, target)
  const { store, layout } = workspace
  const { head } = workspace.state
  const moved = movedKeys(layout, head, target)
  let next = graft(target, head, moved)
  // An editor that is connected would lose the server that it runs, so that stays unless it is named.
  if (!withMemory) next = workspace.scratch.editorServers.leaveOut(head, next, keys)
  const closed = closedInTheWay(workspace, next)
  next = graft(next, head, closed)
  const named = closed.filter(
    (key) => within(keys)(key) && !isPlaceholder(head.at(key)) && !isPlaceholder(target.at(key)),
  )
  const notices: Notice[] =
    named.length > 0
      ? [
          worded({
            code: 'left-out',
            message: `left ${listed(workspace, named)} alone: a rule closes it`,
            hint: OPEN_IT,
          }),
        ]
      : []
  if (keys.length > 0) {
    // The other files stay, and may have been built from the replaced versions, so the restored files get a new time.
    const theirs = graftRefs(store, takeChanges(head, next, within(keys)), next, within(keys))
    next = mergeTrees({ base: head, ours: head, theirs }, { blobs: store, objects: 'union', freshen: nowNs() }).tree
  }
  if (started.kind === 'discard') {
    const inGit = await discardFromGit(workspace, next, keys, reversals)
    next = inGit.tree
    notices.push(...inGit.notices)
  }
  if (!always && !differVisibly(workspace, head, next)) return { notices }
  const transaction = new Transaction(workspace)
  const step = transaction.start(started.kind, caller, started)
  if (keys.length === 0) transaction.add(step, { type: 'rewound', to: started.target ?? -1 })
  transaction.change(
    step,
    { head: next, ...(base && { base }) },
    { ancestry: keys.length === 0 ? ancestry : undefined },
  )
  transaction.end(step, {}, keys)
  notices.push(...(await commitAndCheckOut(workspace, transaction, { from: origin && [origin] })))
  return { step: readStep(workspace, step), notices }
}
