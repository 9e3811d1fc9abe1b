// Finds the inputs that other steps wrote while a check ran. The check may have seen any version of such an input, so
// it must not be fresh, even if the first version is back by its end.
import { effectTables, type Logged, only, unexpired } from '../../evidence/index.ts'
import { parentOf } from '../../model/paths.ts'
import { type EffectTable, rowsOf } from '../../protocol/effects.ts'
import { Draft } from '../../tree/draft.ts'
import { fromShown, isOutside, keyOf, type Layout } from '../../tree/layout.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/** Stands for content or a digest that is not known. No tree matches it. */
export const UNKNOWN = 'unknown'
/** Stands for an entry that came or went. As a symlink, it also changes the signature of every path below it. */
const REPLACED: Entry = { type: 'link', target: UNKNOWN, mode: 0o777, mtime: '0' }

/** Gives a digest of an input as a tree has it. */
export type Measure = (tree: Tree) => string

type Writes = Map<Key, 'name' | 'content'>

export interface Check {
  /** The events of the check's step and its children. */
  events: Logged[]
  /** The head that the check started on. */
  before: Tree
  /** The effects of the check and of the servers that it asked. */
  tables: EffectTable[]
  inputs: Key[]
  /** Whether a key is the check's own output or a by-product, so that it does not matter who else wrote it. */
  isExempt(key: Key): boolean
}

/** Returns a test for whether another step may have changed an input while the check ran. */
export function changedMeanwhile(workspace: Workspace, check: Check): (measure: Measure) => boolean {
  const { log, store } = workspace
  const { events, before } = check
  const family = new Set(events.map(({ step }) => step))
  const others = unexpired(log.after(events[0]?.seq ?? log.lastSeq)).filter(({ step }) => !family.has(step))
  const slices = only(others, 'changed').flatMap(({ head }) =>
    head ? { before: store.tree(head[0]), after: store.tree(head[1]) } : [],
  )
  // A write that is taken back between two captures is in no checkpoint.
  slices.push({ before, after: withWritesMarked(workspace, check, effectTables(store, others)) })
  return (measure) => slices.some(({ before, after }) => before !== after && measure(before) !== measure(after))
}

/** Returns the tree that the check started on, with a placeholder for each entry that others wrote. */
function withWritesMarked({ layout, state }: Workspace, check: Check, others: EffectTable[]): Tree {
  const { before, tables, inputs, isExempt } = check
  const writes = writesIn(layout, others)
  const isOwn = ownWrites(writesIn(layout, tables), state.head)
  // The tracer sees no write to a file that was open already, but the file's time shows it.
  for (const key of inputs)
    if (!writes.has(key) && before.at(key)?.mtime !== state.head.at(key)?.mtime && !isOwn(key))
      writes.set(key, 'content')

  const keys = [...writes.keys()].filter((key) => !isOutside(key) && !isExempt(key))
  if (keys.length === 0) return before
  const draft = new Draft(before)
  // Children come first, so that none brings back a directory that is marked as replaced.
  for (const key of keys.sort().reverse()) {
    const entry = before.at(key)
    if (writes.get(key) === 'name') draft.set(key, entry?.type === 'link' ? undefined : REPLACED)
    else if (entry?.type === 'file') draft.set(key, { ...entry, content: UNKNOWN })
  }
  return draft.finish()
}

/**
 * Returns a test for whether the check wrote a file itself: by its name, by moving a directory above it, or through
 * another hard link, which leaves both names with the same time and content.
 */
function ownWrites(writes: Writes, head: Tree): (key: Key) => boolean {
  const versionOf = (key: Key): string | undefined => {
    const entry = head.at(key)
    return entry?.type === 'file' ? `${entry.mtime} ${entry.content}` : undefined
  }
  const versions = new Set([...writes.keys()].map(versionOf).filter(Boolean))
  const isMoved = (key: Key): boolean => key !== '' && (writes.get(key) === 'name' || isMoved(parentOf(key)))
  return (key) => writes.has(key) || isMoved(key) || versions.has(versionOf(key))
}

/** Maps each written key to `name` if it was created, deleted or renamed, and otherwise to `content`. */
function writesIn(layout: Layout, tables: EffectTable[]): Writes {
  const writes: Writes = new Map()
  for (const { op, path, to } of tables.flatMap((table) => rowsOf(table, 'ok'))) {
    const isOfName = op === 'create' || op === 'delete' || op === 'rename'
    if (!isOfName && op !== 'write' && op !== 'attr') continue
    for (const each of to ? [path, to] : [path]) {
      const key = keyOf(layout, fromShown(layout, each))
      if (isOfName || !writes.has(key)) writes.set(key, isOfName ? 'name' : 'content')
    }
  }
  return writes
}
