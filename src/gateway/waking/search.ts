// Follows one home until a worker serves it.

import type { HomeStore, WorkerRow } from '../../control/index.ts'
import { errorFromJson, PawlError } from '../../model/errors.ts'

/** How often rows are read again while no notification comes. */
const POLL_MS = 250
/** A spare that has not seen its assignment after this long is taken to be dead. */
const ACCEPT_MS = 3000

export interface Search {
  homes: HomeStore
  /** Returns the home's holder. If it has none and there is no spare, this asks for one. */
  assign(): Promise<WorkerRow | undefined>
  /** A worker that could not be reached. It is accepted again only once it has renewed its lease, and so is alive. */
  not: string | undefined
  /** Whether to give up. */
  isOver(): boolean
}

export async function findWorker({ homes, assign, not, isOver }: Search): Promise<WorkerRow> {
  /** The holder as it was first seen, and when that was. */
  let first: (WorkerRow & { seenAt: number }) | undefined
  let notify = (): void => undefined
  /** While a read is under way, the holder that it will give is not known, so any change counts. */
  let awaited: string | undefined
  const unwatch = homes.watch((id) => {
    if (id === undefined || awaited === undefined || id === awaited) notify()
  })
  try {
    for (;;) {
      const changed = new Promise<void>((resolve) => (notify = resolve))
      awaited = undefined
      // Another worker would fail in the same way, so the request is told.
      const failure = first && (await homes.worker(first.id))?.failure
      if (failure) throw errorFromJson(failure)
      const holder = await assign()
      awaited = holder?.id
      if (holder?.id !== first?.id) first = holder && { ...holder, seenAt: performance.now() }
      if (holder?.state === 'serving' && (holder.id !== not || holder.expiresAt !== first?.expiresAt)) return holder
      if (first && holder?.state === 'assigned' && performance.now() > first.seenAt + ACCEPT_MS)
        await homes.dismiss(holder.id)
      if (isOver()) throw stillWaiting(holder)
      const timer = setTimeout(notify, POLL_MS)
      await changed
      clearTimeout(timer)
    }
  } finally {
    unwatch()
  }
}

function stillWaiting(holder: WorkerRow | undefined): PawlError {
  const hint = 'try again'
  if (!holder)
    return new PawlError('unavailable', 'no machine of the cluster has started a worker for this yet', { hint })
  const what = { serving: 'does not answer', leaving: 'is still storing it' }[holder.state as string]
  return new PawlError('unavailable', `the workspace's worker ${what ?? 'is still fetching it'}`, { hint })
}
