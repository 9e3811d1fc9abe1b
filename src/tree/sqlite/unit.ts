// A SQLite database is up to four files, which are only valid together.
import { child, nameOf, parentOf } from '../../model/paths.ts'
import { type Blobs, firstChunk, unlessGone } from '../content.ts'
import type { Entry, Key, Tree } from '../tree.ts'
import { isJournal, isWal } from './logs.ts'

const COMPANION = /(?<=[^/])-(wal|shm|journal)$/
const DATABASE_MAGIC = 'SQLite format 3\0'
/** The index of a write-ahead log begins with this number, in the machine's byte order. */
const INDEX_VERSION = 3007000

/** The files of a database, in this order: itself, its write-ahead log, that log's index, and its rollback journal. */
const PARTS: { suffix: string; isRecognised(start: Buffer): boolean }[] = [
  { suffix: '', isRecognised: (start) => start.toString('latin1', 0, DATABASE_MAGIC.length) === DATABASE_MAGIC },
  { suffix: '-wal', isRecognised: isWal },
  { suffix: '-shm', isRecognised: (start) => start.length >= 4 && start.readUInt32LE(0) === INDEX_VERSION },
  { suffix: '-journal', isRecognised: isJournal },
]

/** One version of a database: a tree's entries at each of `partsOf(database)`. */
export type Unit = (Entry | undefined)[]

/** The database that a key or a name would belong to, going by its ending alone. */
export function databaseOf(key: Key): Key {
  return key.replace(COMPANION, '')
}

export function partsOf(database: Key): Key[] {
  return PARTS.map(({ suffix }) => database + suffix)
}

/** The databases, going by names alone, that have a companion file in any of these versions of one directory. */
export function databasesIn(directories: Tree[]): Set<string> {
  const found = new Set<string>()
  for (const directory of directories) {
    for (const name of directory.entries.keys()) if (COMPANION.test(name)) found.add(databaseOf(name))
  }
  return found
}

export function unitAt(tree: Tree, database: Key): Unit {
  return partsOf(database).map((key) => tree.at(key))
}

/**
 * Whether these are versions of a SQLite database, and not unrelated files such as `travel` and `travel-journal`. One
 * part with SQLite's signature is enough, because an encrypted database file has none. An unreadable part is assumed to
 * have the signature.
 */
export function isDatabase(blobs: Blobs, versions: Unit[]): boolean {
  if (versions.flat().some((entry) => entry?.type === 'dir')) return false
  const hasSignature = (part: number): boolean =>
    versions.some((unit) => {
      const entry = unit[part]
      return entry?.type === 'file' && (unlessGone(() => PARTS[part]?.isRecognised(firstChunk(blobs, entry))) ?? true)
    })
  return PARTS.some((_, part) => hasSignature(part))
}

/**
 * The keys that must be merged or applied together with `key`: the database and those of its companion files that any
 * of `trees` has, with the database first. For any other file, that is just `key`. Without `blobs`, only the names are
 * checked.
 */
export function unitKeys(key: Key, trees: Tree[], blobs?: Blobs): Key[] {
  const [directory, name] = [parentOf(key), nameOf(key)]
  const parts = partsOf(databaseOf(name))
  const versions = trees
    .map((tree) => tree.subtree(directory))
    .map(({ entries }) => parts.map((part) => entries.get(part)))
  const names = parts.filter((part, at) => part === name || versions.some((unit) => unit[at]?.type === 'file'))
  if (names.length === 1 || (blobs && !isDatabase(blobs, versions))) return [key]
  return names.map((part) => child(directory, part))
}
