// How much a workspace holds, for `pawl ls`.
import { toPawlError } from '../../model/errors.ts'
import type { Remote } from '../../model/threads.ts'
import type { WorkspaceListing } from '../../protocol/api.ts'
import { captureChanges } from '../../runtime/index.ts'
import { isDamage, logged, openLayer, type Store, withReader } from '../../store/index.ts'
import { OUTSIDE } from '../../tree/layout.ts'
import type { Locked, Workspace } from '../../workspace/index.ts'
import { type Counter, readSize, writeSize } from './counters.ts'
import { Measurer, type Pending } from './measurer.ts'
import { workingSize } from './working-files.ts'

/** A measurement that takes longer than this on the main thread is done again on another. */
const PATIENCE_MS = 10

/** Each workspace's last count of pending changes, with the base, the head and the policy that it is for. */
const lastPending = new WeakMap<Workspace, { state: string; count: Pending }>()

export async function listing(workspace: Locked): Promise<WorkspaceListing> {
  // A workspace that cannot store its writes must still be listed, so that it can be removed.
  await captureChanges(workspace).catch(logged('could not capture changes for a listing', workspace))
  const { files, stored } = await sizeOf(workspace)
  return {
    ...workspace.info,
    state: workspace.condition,
    step: workspace.log.lastStep,
    ...(await countPending(workspace)),
    size: files + stored,
    snapshotSize: openLayer(workspace.store, workspace.workingState.layer)?.bytes ?? 0,
  }
}

/**
 * As `listing`, for what is stored now. It needs no lock, and leaves out the size of the working files. A figure that
 * cannot be worked out is 0.
 */
export async function storedListing(workspace: Workspace): Promise<WorkspaceListing> {
  const { info, condition: state, log, store, workingState } = workspace
  const [step, snapshotSize] = [log.lastStep, openLayer(store, workingState.layer)?.bytes ?? 0]
  const failed = logged('could not measure a workspace', workspace)
  const [counts = { pending: 0, ignored: 0 }, stored] = await Promise.all([
    countPending(workspace).catch(failed),
    storedSize(workspace).catch(failed),
  ])
  return { ...info, state, step, ...counts, size: stored?.bytes ?? 0, snapshotSize }
}

/**
 * The disk space that a workspace takes beyond its snapshot. `files` is its working files, and `stored` its checkpoints
 * and records. `isComplete` is false if some working files could not be measured.
 */
export async function sizeOf(workspace: Workspace): Promise<{ files: number; stored: number; isComplete: boolean }> {
  // In this order, a write that the walk misses is missing from `stored` too, and shows later as its growth.
  const { bytes: stored } = await storedSize(workspace)
  const { bytes: files, isComplete } = await workingSize(workspace.directory)
  return { files, stored, isComplete }
}

/** The space of a workspace's checkpoints and records. This reads only the events since it was last counted. */
export async function storedSize({ id, store, log, workingState }: Workspace): Promise<Counter> {
  const known = readSize(store.catalog, id)
  if (known.seq === log.lastSeq) return known
  let counter = known
  try {
    counter =
      (await measure(store, (measurer, patience) => measurer.count(id, workingState.layer, known, patience))) ?? known
    // If checkpoints expired meanwhile, the counter was reset, and this result is out of date.
    if (log.ofType('expired', counter.seq).length === 0) writeSize(store.catalog, id, counter)
  } catch (error) {
    // The listing is how a user finds out what to remove from a full disk or a damaged store.
    if (!isDamage(error) && toPawlError(error).code !== 'disk-full') throw error
  }
  return counter
}

async function countPending(workspace: Workspace): Promise<Pending> {
  const { store, engine, project, layout } = workspace
  project.rulebook.reloadIfValid()
  const { base, head } = workspace.state
  const state = `${base.id} ${head.id} ${workspace.policy.hash}`
  const known = lastPending.get(workspace)
  if (known?.state === state) return known.count
  // What a guest changed in its image can never be applied.
  const leftOut = [...workspace.scratch.changedKeys(base, head), ...(engine.usesHostSystem ? [] : [OUTSIDE])]
  const count = (await measure(store, (measurer, patience) =>
    measurer.pending(base.id, head.id, leftOut, layout, patience),
  )) ?? { pending: 0, ignored: 0 }
  lastPending.set(workspace, { state, count })
  return count
}

async function measure<T>(
  store: Store,
  attempt: (measurer: Remote<Measurer>, patienceMs: number) => Promise<T | undefined> | T | undefined,
): Promise<T | undefined> {
  return (
    (await attempt(new Measurer(store), PATIENCE_MS)) ??
    withReader(store, Measurer, { isSmall: false }, (measurer) => attempt(measurer, Number.POSITIVE_INFINITY))
  )
}
