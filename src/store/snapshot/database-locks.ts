// Takes the locks that a SQLite reader takes, so that a host database stays consistent while its files are read.
// They need only read access, and write nothing. https://sqlite.org/walformat.html describes them.
import { closeSync } from 'node:fs'
import type { Beneath } from '../../linux/beneath.ts'
import { openFile } from '../../linux/editor.ts'
import { tryReadLock, unlock } from '../../linux/range-locks.ts'
import type { BytePath } from '../../model/paths.ts'

/** A writer holds this byte of the database while it waits for readers to leave, and no new reader may come then. */
const PENDING = { start: 0x40000000, length: 1 }
/** With a rollback journal, nothing writes the database while this is held. A write-ahead log cannot be deleted. */
const SHARED = { start: 0x40000002, length: 510 }
/**
 * These are the first two reader slots in the `-shm` file. The first keeps the log's pages from being moved into the
 * database, and the second keeps the log from starting over. Writers go on appending to it.
 */
const READER_SLOTS = { start: 123, length: 2 }

/**
 * Runs `action` under the locks, or gives undefined at once if a writer is in the way. A database that has no `-shm`
 * file is locked only if `mayDelayWriters`, because its commits have to wait meanwhile.
 */
export function withReadLocks<T>(
  root: Beneath,
  database: BytePath,
  mayDelayWriters: boolean,
  action: () => T,
): T | undefined {
  const main = openFile(root, database)
  if (main === undefined) return undefined
  let index: number | undefined
  try {
    if (!tryReadLock(main, PENDING) || !tryReadLock(main, SHARED)) return undefined
    unlock(main, PENDING)
    index = openFile(root, `${database}-shm`)
    const isLocked = index === undefined ? mayDelayWriters : tryReadLock(index, READER_SLOTS)
    return isLocked ? action() : undefined
  } finally {
    if (index !== undefined) closeSync(index)
    closeSync(main)
  }
}
