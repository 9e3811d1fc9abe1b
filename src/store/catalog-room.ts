// The disk space that the catalog takes, and the space that it is yet to take.
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { freeBytes } from '../linux/space.ts'
import { toPawlError } from '../model/errors.ts'
import { GiB, KiB } from '../model/units.ts'
import type { Store } from './store.ts'

/** This much growth fits in the store's reserve, beside the commit that frees a full disk. */
const MOST_DEFERRED_BYTES = 128 * KiB
/** No disk writes this much within the delay. */
const ROOMY_BYTES = 4 * GiB
const DELAY_MS = 250

const waiting = new WeakSet<Store>()

/** The size of catalog.db once it has all the pages that are still in SQLite's log. */
export function catalogBytes({ catalog }: Store): number {
  return (catalog.get<{ page_count: number }>('PRAGMA page_count')?.page_count ?? 0) * catalog.pageBytes
}

/**
 * Call after a commit that may have been large. SQLite lets up to 4 MiB of new pages wait in its log, and on a disk
 * that fills meanwhile they would use up the reserve. So this moves them into catalog.db while there is room. That takes
 * two flushes, for which a step waits only if the disk could fill in a moment.
 */
export function growCatalogSoon(store: Store): void {
  if (freeBytes(store.home) < ROOMY_BYTES) growCatalog(store)
  else if (!waiting.has(store)) {
    waiting.add(store)
    const grow = async (): Promise<void> => {
      await setTimeout(DELAY_MS, undefined, { ref: false })
      waiting.delete(store)
      if (store.catalog.isOpen) growCatalog(store)
    }
    grow().catch(console.error)
  }
}

function growCatalog(store: Store): void {
  const file = statSync(join(store.home, 'catalog.db'), { throwIfNoEntry: false })
  if (!file || catalogBytes(store) - file.size <= MOST_DEFERRED_BYTES) return
  try {
    store.catalog.get('PRAGMA wal_checkpoint(PASSIVE)')
  } catch (error) {
    // The commit stands, and its pages stay in the log.
    if (toPawlError(error).code !== 'disk-full') throw error
  }
}
