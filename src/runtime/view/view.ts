// Makes what a workspace's processes see agree with a new head.

import { toPawlError } from '../../model/errors.ts'
import type { Notice } from '../../protocol/api.ts'
import { traceBlends } from '../../review/index.ts'
import { hashChunks, logged, openLayer } from '../../store/index.ts'
import { graft } from '../../tree/draft.ts'
import { editsBetween, type Planned } from '../../tree/edits.ts'
import { keyOf, SNAPSHOT_ZONES } from '../../tree/layout.ts'
import { type Key, Tree } from '../../tree/tree.ts'
import { type Locked, substituteLost, type Transaction, updateSettings, type Workspace } from '../../workspace/index.ts'
import { release } from '../capture/capture.ts'
import { checkNoneReplaced, unstoredIn } from '../capture/unstored.ts'
import { salvageReplaced } from '../damage/working-files.ts'
import { captureChanges } from '../lifecycle.ts'
import { interruptServices } from '../stop-services.ts'
import { discardWorkingCopy } from '../teardown.ts'
import { sendEdits, viewEdits } from './edits.ts'
import { refreshingIndexes } from './stat-cache.ts'
import { planUncovering, uncover } from './uncover.ts'
import { findWriters, ServicesInTheWay, servicesAmong, writerNotices } from './writers.ts'

/** Beyond this many edits, an idle workspace may be quicker to mount afresh. */
const MANY_EDITS = 1000
/**
 * Has an entry while a workspace's verb in `whileHeld` has committed nothing, and so can be run again. The entry lists
 * the services that were stopped for the verb.
 */
const repeatable = new WeakMap<Workspace, string[]>()

/**
 * Runs a verb that rewrites the view. Processes wait at their next traced call, so none of their writes is lost. If the
 * verb is about to replace a file that a service has open, the service is stopped and the verb starts over, because the
 * service may have written more since its files were captured.
 */
export async function whileHeld<T>(workspace: Locked, verb: () => Promise<T>, full = false): Promise<T> {
  const stopped: string[] = []
  for (;;) {
    try {
      await captureChanges(workspace, { hold: true, full })
      repeatable.set(workspace, stopped)
      return await verb()
    } catch (error) {
      if (!(error instanceof ServicesInTheWay)) throw error
      await interruptServices(workspace, error.names)
      stopped.push(...error.names)
    } finally {
      repeatable.delete(workspace)
      await release(workspace.workingCopy)
    }
  }
}

export interface CheckOutOptions {
  /** What the view shows, where that is not the present head. */
  showing?: Tree
  /** The trees that the new head was merged from, besides the present one and the base. */
  from?: Tree[] | undefined
  /** Commits the transaction, for a verb that must do so in a way of its own. */
  commit?(): Promise<void> | void
}

/** Commits a transaction that moves the head, and updates the working files to match. Call within `whileHeld`. */
export async function commitAndCheckOut(
  workspace: Locked,
  transaction: Transaction,
  checkOutOptions: CheckOutOptions = {},
): Promise<Notice[]> {
  const { base, head } = transaction.state
  const lost = substituteLost(workspace, workspace.state.head, head)
  if (lost) transaction.state = { base: lost.applyTo(base), head: lost.applyTo(head) }
  const stopped = (repeatable.get(workspace) ?? []).map((name) => ({
    code: 'service-stopped' as const,
    message: `stopped the service ${name} while its files were replaced`,
  }))
  const { showing = workspace.state.head } = checkOutOptions
  const notices = await commitAndShow(workspace, transaction, checkOutOptions)
  repeatable.delete(workspace)
  return [
    ...(lost?.notices ?? []),
    ...stopped,
    ...notices,
    ...(await refreshIndexes(workspace, showing, checkOutOptions.from)),
  ]
}

/** Lets Git see that the files which pawl has written are clean. Call while no process can write. */
export async function refreshIndexes(workspace: Locked, shown?: Tree, from?: Tree[]): Promise<Notice[]> {
  const transaction = await refreshingIndexes(workspace, shown, from)
  return transaction ? commitAndShow(workspace, transaction, {}) : []
}

async function commitAndShow(
  workspace: Locked,
  transaction: Transaction,
  checkOutOptions: CheckOutOptions,
): Promise<Notice[]> {
  const { state: before } = workspace
  const { showing = before.head } = checkOutOptions
  const commit = async (): Promise<void> => {
    await (checkOutOptions.commit ? checkOutOptions.commit() : transaction.commit())
    traceBlends(workspace, before, transaction.state, checkOutOptions.from)
  }
  const { workingCopy, workingState, store } = workspace
  const plan = workingState.disk ? [...viewEdits(workspace, showing, transaction.state.head)] : []
  if (!workingState.disk || plan.length === 0) {
    await commit()
    return []
  }
  checkNoneReplaced(workspace, replacedKeys(workspace, plan))
  // On a full disk this verb may be what frees space, so a failure to salvage must not block it.
  await salvageReplaced(workspace, showing, plan).catch(logged('could not salvage replaced files', workspace))
  if (!workingCopy && workspace.engine.updatesOnStart && (!workingState.disk.shows || showing === before.head)) {
    transaction.workingState.disk = { ...workingState.disk, shows: workingState.disk.shows ?? store.saveTree(showing) }
    await commit()
    return []
  }
  await workingCopy?.instance.wake?.()
  const writers = workingCopy ? await findWriters(workingCopy, plan, workspace) : []
  const inTheWay = workingCopy && repeatable.has(workspace) ? servicesAmong(workingCopy, writers) : []
  if (inTheWay.length > 0) throw new ServicesInTheWay(inTheWay)

  const { head } = transaction.state
  const { places = [], isGated = false } = workingCopy
    ? planUncovering(workspace, workingCopy, showing, transaction.state)
    : {}
  const mayRemount = workingCopy?.idle === true && unstoredIn(workspace).length === 0
  const remount =
    !workingCopy ||
    (mayRemount && (isGated || (plan.length > MANY_EDITS && isNearerToSnapshot(workspace, transaction, plan.length))))
  const uncovered = places.map(({ key }) => key)
  const edits = places.length > 0 ? [...viewEdits(workspace, graft(showing, head, uncovered), head)] : plan
  // Read the files whose content is outside the packs now. One may be gone, which must be known before anything
  // changes.
  for (const edit of remount ? [] : edits)
    if (edit.op === 'file' && !store.chunkIds(edit.entry)) hashChunks(store.chunks(edit.entry))
  transaction.workingState.disk = { ...workingState.disk, condition: 'torn' }
  await commit()
  try {
    if (remount) {
      await discardWorkingCopy(workspace)
      return []
    }
    const show = (from: Tree, to: Tree): Promise<void> =>
      sendEdits(workspace, workingCopy, [...viewEdits(workspace, from, to)])
    await sendEdits(workspace, workingCopy, edits)
    const hidden = await uncover(workspace, workingCopy, showing, places, show)
    if (hidden.length > 0 && mayRemount) {
      await discardWorkingCopy(workspace)
      return []
    }
    // Until the next mount, a copy stands in for what could not be uncovered.
    if (hidden.length > 0) await show(graft(head, Tree.empty, hidden), head)
    updateSettings(workspace, { workingState: { disk: workingState.disk } })
    return writerNotices(workspace, writers)
  } catch (error) {
    await discardWorkingCopy(workspace)
    return [
      {
        code: 'processes-lost',
        message: `the workspace was stopped, because its files could not be updated in place: ${toPawlError(error).message}`,
      },
    ]
  }
}

/**
 * Returns the keys whose content the plan replaces or deletes. `rmdir` removes only an empty directory, and `settle`
 * sets only a mode or time, so neither counts.
 */
function replacedKeys(workspace: Workspace, plan: Planned[]): Key[] {
  if (unstoredIn(workspace).length === 0) return []
  return plan.flatMap(({ op, path }) => (op === 'rmdir' || op === 'settle' ? [] : keyOf(workspace.layout, path)))
}

/** Whether building the new head from the snapshot takes fewer than `edits` edits. */
function isNearerToSnapshot(workspace: Workspace, { workingState, state }: Transaction, edits: number): boolean {
  const layer = openLayer(workspace.store, workingState.layer)
  let needed = 0
  for (const zone of layer ? SNAPSHOT_ZONES : []) {
    for (const _ of editsBetween(zone, layer?.tree.at(zone), state.head.at(zone), { layer: true, times: true })) {
      if (++needed >= edits) return false
    }
  }
  return true
}
