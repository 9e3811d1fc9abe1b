// Takes the locks that a SQLite reader takes, so that a host database stays consistent while its files are read.
// They need only read access, and write nothing. https://sqlite.org/walformat.html describes them.
import { closeSync } from 'node:fs'
import type { Beneath } from '../../linux/beneath.ts'
import { openFile } from '../../linux/editor.ts'
import { tryReadLock, unlock } from '../../linux/range-locks.ts'
import type { BytePath } from '../../model/paths.ts'

/** A writer holds this byte of the database while it waits for readers to leave, and no new reader may come then. */
const PENDING = { start: 0x40000000, length: 1 }
/** While this is held, the write-ahead log and its index cannot be deleted. */
const SHARED = { start: 0x40000002, length: 510 }
/**
 * These are the first two reader slots in the `-shm` file. The first keeps the log's pages from being moved into the
 * database, and the second keeps the log from starting over. Writers go on appending to it.
 */
const READER_SLOTS = { start: 123, length: 2 }

/**
 * Runs `action` under the locks, or returns undefined at once if a writer is in the way. A database that has no
 * write-ahead log is never locked, because the user's own commits would fail as busy meanwhile.
 */
export function withReadLocks<T>(root: Beneath, database: BytePath, action: () => T): T | undefined {
  const openIndex = (): number | undefined => openFile(root, `${database}-shm`)
  const opened = [openIndex()]
  try {
    const main = opened[0] === undefined ? undefined : openFile(root, database)
    opened.push(main)
    if (main === undefined || !tryReadLock(main, PENDING) || !tryReadLock(main, SHARED)) return undefined
    unlock(main, PENDING)
    // The index may have been deleted and made anew before the first lock.
    const index = openIndex()
    opened.push(index)
    return index !== undefined && tryReadLock(index, READER_SLOTS) ? action() : undefined
  } finally {
    for (const fd of opened) if (fd !== undefined) closeSync(fd)
  }
}
