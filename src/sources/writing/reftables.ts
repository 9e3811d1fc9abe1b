// Keeps a reftable on the host readable at every moment of a journal, and so also after a crash. Git cannot read any ref
// while `tables.list` names a table that is missing.
import { readFileSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../../model/paths.ts'
import { REFTABLE, TABLES_LIST, tableNames } from '../../tree/git/reftable/stack.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { HostFiles } from './host-files.ts'

export function isInReftable(path: BytePath): boolean {
  return nameOf(parentOf(path)) === REFTABLE && /^tables\.list$|\.(ref|log)$/.test(nameOf(path))
}

/** Orders swaps as Git does: new tables first, then the list, and then the deletion of the tables that left it. */
export function rankInReftable(key: Key, after: Tree): number {
  if (!isInReftable(key)) return 0
  return nameOf(key) === TABLES_LIST ? 1 : after.at(key) ? 0 : 2
}

/** Whether `path` is a table that the list beside it names now. A rollback must leave one that Git has built on. */
export function isListedTable(host: HostFiles, path: BytePath): boolean {
  if (!isInReftable(path)) return false
  const list = tolerate(VANISHED, () => readFileSync(native(host.at(child(parentOf(path), TABLES_LIST))), 'latin1'))
  return tableNames(list ?? '').includes(nameOf(path))
}
