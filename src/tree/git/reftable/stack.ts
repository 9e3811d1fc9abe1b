// A Git directory's `reftable` directory: a stack of tables that never change, of which later ones override earlier ones.
import { hash } from 'node:crypto'
import { child, nameOf, parentOf } from '../../../model/paths.ts'
import { MiB } from '../../../model/units.ts'
import type { Blobs } from '../../content.ts'
import { Draft } from '../../draft.ts'
import type { FileEntry, Key, Tree } from '../../tree.ts'
import { newFile, readText } from '../directory.ts'
import { formatTable, isLogLine } from './format.ts'
import { MOST_EXPANDED_BYTES, type ParsedTable, parseTable } from './parse.ts'
import type { LogRecord, RefRecord, Table } from './table.ts'

export const REFTABLE = 'reftable'
/** Names the tables of the stack, oldest first. */
export const TABLES_LIST = 'tables.list'
/** Git holds this while it changes any ref. */
export const STACK_LOCK = `${REFTABLE}/${TABLES_LIST}.lock`

const DEFAULT_BLOCK_SIZE = 4096
/** As in Git: each table is at least twice as large as the next, so that the stack stays short. */
const GEOMETRIC_FACTOR = 2
const MOST_LIST_BYTES = 16 * MiB
const MOST_CACHED_BYTES = MOST_EXPANDED_BYTES / 4

export interface Stack {
  tables: { name: string; size: number; table: Table }[]
  refs: Map<string, RefRecord>
  /** The entries of each reflog, oldest first. */
  logs: Map<string, LogRecord[]>
}

const stacks = new WeakMap<Tree, Stack | undefined>()
/** Parsed tables by their content. Most tables of a stack stay the same from one step to the next. */
const parsed = { tables: new Map<string, ParsedTable | undefined>(), bytes: 0 }

/** Git makes `refs/heads` a file in such a repository, which also shows one that has lost its tables. */
export function usesReftable(gitDir: Tree): boolean {
  return gitDir.entries.has(REFTABLE) || gitDir.at('refs/heads')?.type === 'file'
}

/** The `reftable` directory of a Git directory, if `key` is that or one of its files. It goes by the names alone. */
export function stackAround(key: Key, trees: Tree[]): Key | undefined {
  return [key, parentOf(key)].find(
    (each) => nameOf(each) === REFTABLE && trees.some((tree) => tree.at(child(each, TABLES_LIST))),
  )
}

export function tableNames(list: string): string[] {
  return list.split('\n').filter(Boolean)
}

/** The keys of the tables that the list of the `reftable` directory at `stack` names. */
export function listedTables(blobs: Blobs, root: Tree, stack: Key): Key[] {
  const names = tableNames(readText(blobs, root.at(child(stack, TABLES_LIST))))
  return names.filter((name) => !/[/\0]|^\./.test(name)).map((name) => child(stack, name))
}

/** The files that make up a Git directory's stack. Git's locks and unfinished tables lie beside them. */
export function stackFiles(blobs: Blobs, gitDir: Tree): Key[] {
  const { entries } = gitDir.subtree(REFTABLE)
  const names = [TABLES_LIST, ...tableNames(readText(blobs, entries.get(TABLES_LIST)))]
  return names.flatMap((name) => (entries.has(name) ? child(REFTABLE, name) : []))
}

/** Returns undefined if a table is missing or damaged, or the stack too large. */
export function readStack(blobs: Blobs, gitDir: Tree): Stack | undefined {
  const files = gitDir.subtree(REFTABLE)
  if (!stacks.has(files)) stacks.set(files, stackOf(blobs, files))
  return stacks.get(files)
}

function stackOf(blobs: Blobs, { entries }: Tree): Stack | undefined {
  const list = entries.get(TABLES_LIST)
  if (list?.type !== 'file' || list.size > MOST_LIST_BYTES) return undefined
  const tables: Stack['tables'] = []
  let expandedBytes = 0
  for (const name of new Set(tableNames(readText(blobs, list)))) {
    const file = entries.get(name)
    const table = file?.type === 'file' && expandedBytes + file.size <= MOST_EXPANDED_BYTES && tableIn(blobs, file)
    if (!table || table.hashBytes !== (tables[0]?.table ?? table).hashBytes) return undefined
    expandedBytes += table.expandedBytes
    if (expandedBytes > MOST_EXPANDED_BYTES) return undefined
    tables.push({ name, size: file.size, table })
  }
  const records = latestRecords(
    tables.map(({ table }) => table),
    false,
  )
  const logs: Stack['logs'] = new Map(records.logs.map(({ name }) => [name, []]))
  for (const log of records.logs.sort((a, b) => a.updateIndex - b.updateIndex)) logs.get(log.name)?.push(log)
  return { tables, refs: new Map(records.refs.map((ref) => [ref.name, ref])), logs }
}

function tableIn(blobs: Blobs, file: FileEntry): ParsedTable | undefined {
  if (!parsed.tables.has(file.content)) {
    if (parsed.bytes > MOST_CACHED_BYTES) Object.assign(parsed, { tables: new Map(), bytes: 0 })
    const table = parseTable(blobs.read(file))
    parsed.tables.set(file.content, table)
    parsed.bytes += table?.expandedBytes ?? file.content.length
  }
  return parsed.tables.get(file.content)
}

/** The records that no later table overrides. Deletions matter only while older tables remain below these. */
function latestRecords(tables: Table[], withDeletions: boolean): Pick<Table, 'refs' | 'logs'> {
  const refs = new Map(tables.flatMap((table) => table.refs).map((ref) => [ref.name, ref]))
  const logs = new Map(tables.flatMap((table) => table.logs).map((log) => [`${log.updateIndex} ${log.name}`, log]))
  return {
    refs: [...refs.values()].filter(({ value }) => withDeletions || value !== undefined),
    logs: [...logs.values()].filter(({ line }) => withDeletions || line !== undefined),
  }
}

/** A reflog's lines. Git marks an empty reflog with an entry from no object to none, which is left out. */
export function logLines(stack: Stack | undefined, name: string): string[] {
  return (stack?.logs.get(name) ?? []).flatMap(({ line = '' }) => (/^0+ 0+ /.test(line) ? [] : line))
}

/** Adds an empty stack, and the two files that keep an older Git from using the directory. */
export function withEmptyStack(blobs: Blobs, gitDir: Tree, like: Tree): Tree {
  const file = (text: string): FileEntry => newFile(blobs, text, like.at('HEAD'))
  return new Draft(gitDir, like)
    .set('HEAD', file('ref: refs/heads/.invalid\n'))
    .set('refs/heads', file('this repository uses the reftable format\n'))
    .set(child(REFTABLE, TABLES_LIST), file(''))
    .finish()
}

export interface StackUpdate {
  refs: ReadonlyMap<string, string | undefined>
  logs: ReadonlyMap<string, string[] | undefined>
  /** The stack that the values come from, if they come from one. */
  source: Stack | undefined
  /** Gives the object that one of the values leads to, if it is an annotated tag. */
  peel(id: string): string | undefined
}

/** Adds one table to `stack`, which is that of `gitDir`. The same update always gives the same files. */
export function appendTable(blobs: Blobs, gitDir: Tree, stack: Stack, update: StackUpdate): Tree {
  let table = tableFor(stack, update)
  if (table.refs.length + table.logs.length === 0) return gitDir
  let bytes = formatTable(table)
  const draft = new Draft(gitDir)
  const kept = [...stack.tables]
  for (let top = kept.at(-1); top && top.size < GEOMETRIC_FACTOR * bytes.length; top = kept.at(-1)) {
    kept.pop()
    draft.set(child(REFTABLE, top.name), undefined)
    const { minUpdateIndex } = top.table
    table = { ...table, minUpdateIndex, ...latestRecords([top.table, table], kept.length > 0) }
    bytes = formatTable(table)
  }
  const range = [table.minUpdateIndex, table.maxUpdateIndex].map((index) => `0x${index.toString(16).padStart(12, '0')}`)
  const name = `${range.join('-')}-${hash('sha256', bytes).slice(0, 8)}.ref`
  const list = [...kept.map((each) => each.name), name].map((each) => `${each}\n`).join('')
  const like = gitDir.at(child(REFTABLE, TABLES_LIST))
  return draft
    .set(child(REFTABLE, name), newFile(blobs, bytes, like))
    .set(child(REFTABLE, TABLES_LIST), newFile(blobs, list, like))
    .finish()
}

function tableFor(stack: Stack, { refs, logs, source, peel }: StackUpdate): Table {
  const tables = stack.tables.map(({ table }) => table)
  const hashBytes = (tables[0] ?? source?.tables[0]?.table)?.hashBytes ?? 20
  const first = (tables.at(-1)?.maxUpdateIndex ?? 0) + 1
  const table: Table = {
    hashBytes,
    blockSize: Math.max(DEFAULT_BLOCK_SIZE, ...tables.map(({ blockSize }) => blockSize)),
    minUpdateIndex: first,
    maxUpdateIndex: first,
    refs: [],
    logs: [],
  }
  const tags = new Map([...stack.refs.values()].flatMap(({ value, peeled }) => (peeled ? [[value, peeled]] : [])))
  for (const [name, value] of refs) {
    if (value === stack.refs.get(name)?.value) continue
    const mayBeTag = value && !value.startsWith('ref: ') && !name.startsWith('refs/heads/')
    table.refs.push({
      name,
      updateIndex: first,
      value,
      peeled: mayBeTag ? (peel(value) ?? tags.get(value)) : undefined,
    })
  }
  for (const [name, wanted = []] of logs) {
    // Entries are ordered by update index, so all those after the first difference are deleted and written again.
    const [old, lines] = [stack.logs.get(name) ?? [], wanted.filter((line) => isLogLine(line, hashBytes))]
    let common = 0
    while (common < old.length && old[common]?.line === lines[common]) common++
    for (const log of old.slice(common)) table.logs.push({ ...log, line: undefined })
    for (const [at, line] of lines.slice(common).entries()) table.logs.push({ name, updateIndex: first + at, line })
    table.maxUpdateIndex = Math.max(table.maxUpdateIndex, first + lines.length - common - 1)
  }
  return table
}
