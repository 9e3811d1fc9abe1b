// Tracks the catalog's size on disk, and grows its file before a full disk would prevent that.
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout } from 'node:timers/promises'
import { freeBytes } from '../linux/space.ts'
import { toPawlError } from '../model/errors.ts'
import { outsideRequest } from '../model/request-context.ts'
import { GiB, KiB } from '../model/units.ts'
import { logged } from '../system/index.ts'
import type { Store } from './store.ts'

/**
 * How much growth may wait in SQLite's log. This fits in the store's reserve, beside the commit that frees a full disk.
 */
const MOST_DEFERRED_BYTES = 128 * KiB
/** With this much free space the checkpoint can be delayed, because no disk fills it within `DELAY_MS`. */
const ROOMY_BYTES = 4 * GiB
const DELAY_MS = 250

const waiting = new WeakSet<Store>()

/** The size of catalog.db once it has all the pages that are still in SQLite's log. */
export function catalogBytes({ catalog }: Store): number {
  return (catalog.get<{ page_count: number }>('PRAGMA page_count')?.page_count ?? 0) * catalog.pageBytes
}

/**
 * Moves new pages from SQLite's log into catalog.db while there is room. Call it after a commit that may have been
 * large. SQLite lets up to 4 MiB wait in its log, and on a disk that fills meanwhile they would use up the reserve. The
 * move takes two flushes, so it is delayed unless the disk could fill in a moment.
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
    outsideRequest(() => grow().catch(logged('could not grow the catalog')))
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
