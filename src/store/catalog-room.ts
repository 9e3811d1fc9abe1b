// The disk space that the catalog takes, and the space that it is yet to take.
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { toPawlError } from '../model/errors.ts'
import { KiB } from '../model/units.ts'
import type { Store } from './store.ts'

/** This much growth fits in the store's reserve, beside the commit that frees a full disk. */
const MOST_DEFERRED_BYTES = 128 * KiB

/** The size of catalog.db once it has all the pages that are still in SQLite's log. */
export function catalogBytes({ catalog }: Store): number {
  const sql = 'SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size'
  return catalog.get<{ bytes: number }>(sql)?.bytes ?? 0
}

/**
 * Call after a commit that may have been large. SQLite lets up to 4 MiB of new pages wait in its log, and on a disk
 * that fills meanwhile they would use up the reserve. So this moves them into catalog.db while there is room.
 */
export function growCatalogNow(store: Store): void {
  const file = statSync(join(store.home, 'catalog.db'), { throwIfNoEntry: false })
  if (!file || catalogBytes(store) - file.size <= MOST_DEFERRED_BYTES) return
  try {
    store.catalog.get('PRAGMA wal_checkpoint(PASSIVE)')
  } catch (error) {
    // The commit stands, and its pages stay in the log.
    if (toPawlError(error).code !== 'disk-full') throw error
  }
}
