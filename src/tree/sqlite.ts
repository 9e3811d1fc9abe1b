// A SQLite database is up to four files, which are only valid together.
import { nameOf } from '../model/paths.ts'
import type { Key, Tree } from './tree.ts'

/** What SQLite appends to a database's name for its write-ahead log, that log's index, and its rollback journal. */
const SUFFIXES = ['-wal', '-shm', '-journal']
const COMPANION = /(?<=[^/])-(wal|shm|journal)$/

/** The database that a key would belong to, going by its name alone. */
export function databaseOf(key: Key): Key {
  return key.replace(COMPANION, '')
}

/**
 * The keys that must move together with `key`: the database first, then those of its companions that any of `trees`
 * has. For a file that has no companions and is none itself, that is just `key`. It reads no content.
 */
export function unitKeys(key: Key, trees: Tree[]): Key[] {
  const isFile = (candidate: Key): boolean => trees.some((tree) => tree.at(candidate)?.type === 'file')
  const database = databaseOf(key)
  if (nameOf(database) === '' || !isFile(database)) return [key]
  return [database, ...SUFFIXES.map((suffix) => database + suffix).filter((other) => other === key || isFile(other))]
}
