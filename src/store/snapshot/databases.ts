// Keeps copies of the host's SQLite databases consistent. One that is written while it is copied comes out corrupt,
// because its pages and its log are from different moments. So a database that changed during the copy is read again,
// under SQLite's own locks or while nothing writes it.
import { closeSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { Beneath } from '../../linux/beneath.ts'
import { openFile, readFully } from '../../linux/editor.ts'
import { scanNow } from '../../linux/scan.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { CLOSED, type FileMetadata, isUntouched } from '../../model/metadata.ts'
import { type BytePath, below } from '../../model/paths.ts'
import { Focus } from '../../model/scan-result.ts'
import { eachOf, inSlices } from '../../model/slices.ts'
import { MiB } from '../../model/units.ts'
import type { Unread } from '../../tree/absorb.ts'
import { Draft } from '../../tree/draft.ts'
import { databaseOf, partsOf, unitAt } from '../../tree/sqlite/unit.ts'
import type { FileEntry, Key, Tree } from '../../tree/tree.ts'
import { readChunks } from '../reading.ts'
import type { Store } from '../store.ts'
import { withReadLocks } from './database-locks.ts'

const SIGNATURE = 'SQLite format 3\0'
const SMALLEST_PAGE_BYTES = 512
/** Up to this much is read into memory first, so that the locks are gone before the slow work of storing it begins. */
const BUFFERED_BYTES = 256 * MiB
const PATIENCE_MS = 2000
/**
 * The wait for a database that could not be read last time. It will probably fail again, and must not delay every verb.
 */
const SHORT_PATIENCE_MS = 100
const RETRY_MS = 1

/** A directory of the host that has just been copied. */
export interface CopiedZone {
  key: Key
  path: BytePath
  /** The files that were read. */
  unread: Unread[]
  /** Whether a rule closes the file at this path below the zone. Such a file is never read. */
  isClosed(path: BytePath): boolean
}

/** One value for each of a database's files, in the order of `partsOf`. */
type DatabaseFiles<T> = (T | undefined)[]

/** Keeps one project's copies of its databases consistent, and knows those for which that has failed. */
export class HostDatabases {
  private readonly store: Store
  private readonly torn = new Set<Key>()
  private readonly unreported = new Set<Key>()

  constructor(store: Store) {
    this.store = store
  }

  /** Gives `host`, with a consistent version of each database of which a file was read. */
  async mend(host: Tree, zone: CopiedZone): Promise<Tree> {
    const keys = new Set<Key>()
    await inSlices(eachOf(zone.unread, (file) => mayBeDatabase(file) && keys.add(databaseOf(file.key))))
    if (keys.size === 0) return host
    const draft = new Draft(host)
    const root = new Beneath(zone.path)
    try {
      for (const key of keys) {
        const database = new Database(this.store, root, below(key, zone.key), zone.isClosed)
        const copied = unitAt(host, key)
        const isFine =
          copied.some((entry) => entry && entry.type !== 'file') ||
          !database.isSqlite() ||
          database.isStill(copied as DatabaseFiles<FileEntry>)
        const fresh = isFine ? undefined : await database.read(this.torn.has(key) ? SHORT_PATIENCE_MS : PATIENCE_MS)
        if (fresh) for (const [at, part] of partsOf(key).entries()) draft.set(part, fresh[at])
        for (const set of [this.torn, this.unreported]) {
          if (isFine || fresh) set.delete(key)
          else set.add(key)
        }
      }
    } finally {
      root.close()
    }
    return draft.finish()
  }

  /** The databases whose copies may be corrupt and have not been reported yet. Each bad copy is reported once. */
  takeTorn(): Key[] {
    const keys = [...this.unreported]
    this.unreported.clear()
    return keys
  }
}

/** Guesses by name and size alone, so that hardly any other file costs a system call. */
function mayBeDatabase({ key, metadata: { size } }: Unread): boolean {
  return (size > 0 && size % SMALLEST_PAGE_BYTES === 0) || databaseOf(key) !== key
}

/** The files of one database on the host. */
class Database {
  private readonly store: Store
  private readonly root: Beneath
  private readonly path: BytePath
  private readonly isClosed: CopiedZone['isClosed']

  constructor(store: Store, root: Beneath, path: BytePath, isClosed: CopiedZone['isClosed']) {
    this.store = store
    this.root = root
    this.path = path
    this.isClosed = isClosed
  }

  /** Whether this is a SQLite database. False too if a rule closes any of its files, which must then never be read. */
  isSqlite(): boolean {
    const fd = this.isClosed(this.path) ? undefined : unlessUnreadable(() => openFile(this.root, this.path))
    if (fd === undefined) return false
    try {
      if (readFully(fd, Buffer.alloc(SIGNATURE.length), 0).toString('latin1') !== SIGNATURE) return false
    } finally {
      closeSync(fd)
    }
    return !this.statFiles().some((part) => part?.stamp === CLOSED)
  }

  /** Whether no file of the database has appeared, vanished or changed since `earlier`. */
  isStill(earlier: DatabaseFiles<FileMetadata>): boolean {
    return this.statFiles().every((now, at) =>
      now && earlier[at] ? isUntouched(earlier[at], now) : now === earlier[at],
    )
  }

  /** Stores a consistent version of the database. Returns undefined if none could be read in time. */
  async read(patienceMs: number): Promise<DatabaseFiles<FileEntry> | undefined> {
    for (const deadline = Date.now() + patienceMs; Date.now() < deadline; await setTimeout(RETRY_MS)) {
      const store = unlessUnreadable(() => this.tryLocked() ?? this.tryUnlocked())
      if (store) return store()
    }
    return undefined
  }

  private tryLocked(): (() => DatabaseFiles<FileEntry>) | undefined {
    return withReadLocks(this.root, this.path, () => this.take(this.statFiles()))
  }

  /**
   * Reads a database that cannot be locked. If its files do not change meanwhile, they are a state that a crash could
   * leave, from which SQLite recovers.
   */
  private tryUnlocked(): (() => DatabaseFiles<FileEntry>) | undefined {
    const parts = this.statFiles()
    // A file that has only just changed has no stamp, and could change again without its times showing it.
    if (parts.some((part) => part?.stamp === '')) return undefined
    const store = this.take(parts)
    return this.isStill(parts) ? store : undefined
  }

  /** Reads the files now. The function that it gives finishes storing them. */
  private take(parts: DatabaseFiles<FileMetadata>): () => DatabaseFiles<FileEntry> {
    const finishers = partsOf(this.path).map((path, at): (() => FileEntry | undefined) => {
      const metadata = parts[at]
      const fd = metadata && openFile(this.root, path)
      if (!metadata || fd === undefined) return () => undefined
      if (isSmall(parts)) {
        const chunks = [...readChunks(fd, metadata.size)]
        return () => ({ ...metadata, ...this.store.writeChunks(chunks) })
      }
      const content = this.store.writeChunks(readChunks(fd, metadata.size))
      return () => ({ ...metadata, ...content })
    })
    return () => finishers.map((finish) => finish())
  }

  private statFiles(): DatabaseFiles<FileMetadata> {
    return partsOf(this.path).map((path) => {
      const seen = scanNow(this.root, path, new Focus(), { isClosed: this.isClosed })
      return seen?.type === 'file' ? seen : undefined
    })
  }
}

function isSmall(parts: DatabaseFiles<FileMetadata>): boolean {
  return parts.reduce((sum, part) => sum + (part?.size ?? 0), 0) <= BUFFERED_BYTES
}

function unlessUnreadable<T>(action: () => T): T | undefined {
  return tolerate([...VANISHED, 'EACCES', 'EPERM'], action)
}
