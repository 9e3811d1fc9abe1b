// The files in a database server's data directory are only valid together, so they are stored and merged as one.
import { parentOf } from '../model/paths.ts'
import { anyChange } from './changes.ts'
import { isOutside } from './layout.ts'
import type { Key, Tree } from './tree.ts'

/** For each kind of database server, the files that identify its data directory, even while the server is stopped. */
const SIGNS = [
  ['PG_VERSION', 'global/pg_control'], // PostgreSQL
  ['ibdata1'], // MySQL and MariaDB
  ['WiredTiger.wt'], // MongoDB
  ['CURRENT', 'LOCK'], // LevelDB, RocksDB and Pebble
  ['data.mdb', 'lock.mdb'], // LMDB
  ['node.lock'], // Elasticsearch and OpenSearch
  ['write.lock'], // Lucene
  ['queries.active'], // Prometheus
]
const SETTINGS = /\.(conf|cnf)$/

/**
 * Whether `directory` is a database server's data directory. The project's root never counts. Nor does a directory
 * outside the project, because a tree has only some of its files.
 */
export function isDataDirectory(key: Key, directory: Tree): boolean {
  if (!key.includes('/') || isOutside(key)) return false
  return SIGNS.some((files) => files.every((file) => directory.at(file)?.type === 'file'))
}

/** The outermost data directory that `key` lies in. `tree` is a whole checkpoint. */
export function dataDirectoryAround(tree: Tree, key: Key): Key | undefined {
  let found: Key | undefined
  for (let at = parentOf(key); at !== ''; at = parentOf(at)) if (isDataDirectory(at, tree.subtree(at))) found = at
  return found
}

/**
 * The data directory that must be merged or applied as a whole along with `key`, if any. The server's settings files
 * can be handled alone.
 */
export function dataDirectoryOf(key: Key, trees: Tree[]): Key | undefined {
  return SETTINGS.test(key) ? undefined : trees.map((tree) => dataDirectoryAround(tree, key)).find(Boolean)
}

/** Whether two versions of a data directory differ in more than the server's settings. */
export function differsInData(before: Tree, after: Tree): boolean {
  return anyChange(before, after, (key) => !SETTINGS.test(key))
}
