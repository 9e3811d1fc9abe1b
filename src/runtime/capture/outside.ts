// The host outside the project is never snapshotted. When a workspace first writes a path there, the host's version of
// that path is added to the base.

import type { State } from '../../graph/index.ts'
import { CONTESTED } from '../../model/metadata.ts'
import { type BytePath, below, child, nameOf, toBytes } from '../../model/paths.ts'
import { Focus, type ScanResult } from '../../model/scan-result.ts'
import { MiB } from '../../model/units.ts'
import { lookAt, readFiles } from '../../sources/index.ts'
import { HOST, type Store, unreadContent } from '../../store/index.ts'
import { absorb, unreadFiles } from '../../tree/absorb.ts'
import { unlessGone } from '../../tree/content.ts'
import { compare, walk } from '../../tree/diff.ts'
import { Draft, graft } from '../../tree/draft.ts'
import { rebaseStack } from '../../tree/git/rebase-stack.ts'
import { listedTables, stackAround, TABLES_LIST } from '../../tree/git/reftable/stack.ts'
import { OUTSIDE } from '../../tree/layout.ts'
import { mergeTrees } from '../../tree/merge.ts'
import { takeChanges } from '../../tree/partial.ts'
import { withoutReads } from '../../tree/sqlite/reads.ts'
import { databaseOf, partsOf, unitKeys } from '../../tree/sqlite/unit.ts'
import { type Entry, type Key, same, type Tree, treeOf } from '../../tree/tree.ts'

/**
 * The most bytes of new host files to store in one scan, so that deleting a large cache does not make pawl copy it.
 * Further files stay on the host, and the store only refers to them.
 */
const READ_BUDGET = 64 * MiB

/** The paths that a workspace is not shown. */
interface Unshown {
  /** Whether to leave a path out of the tree. */
  isAbsent?(path: BytePath): boolean
  /** Whether to only refer to a file, so that its content is stored only if an apply replaces it. */
  isPrivate?(path: BytePath): boolean
}

/**
 * Returns `known`, updated with what the host now has at the paths in `focus`, which are relative to `/`. A reftable's
 * list comes with all the tables that it names.
 */
export async function lookOutside(store: Store, known: Tree, focus: Focus, unshown: Unshown = {}): Promise<Tree> {
  if (focus.isEmpty) return known
  const { isAbsent, isPrivate } = unshown
  const home = below(toBytes(store.home), '/')
  const scanResult = await lookAt('/', focus, {
    leave: (path) => (isAbsent?.(`/${path}`) ? 'omit' : path === home ? 'hollow' : undefined),
  })
  const unread = unreadFiles(OUTSIDE, scanResult, known.at(OUTSIDE)).sort((a, b) => a.metadata.size - b.metadata.size)
  let spent = 0
  const affordable = unread.filter(({ key, metadata, known: old }) => {
    if (!old && isPrivate?.(`/${below(key, OUTSIDE)}`)) return false
    spent += Math.max(metadata.size, 4096)
    return old ? !old.content.startsWith('~') : spent <= READ_BUDGET
  })
  const read = await readFiles(store, '/', affordable, (key) => below(key, OUTSIDE))
  const referred = unread.filter(({ key }) => !read.has(key))
  if (referred.length > 0) {
    store.catalog.transaction(() => {
      for (const { key, metadata } of referred) {
        const path = `/${below(key, OUTSIDE)}`
        const file = unreadContent(path, metadata)
        store.externalContents.add(file.content, { layer: HOST, path, mtime: metadata.mtime })
        read.set(key, { ...metadata, ...file })
      }
    }, false)
  }
  const host = new Draft(known).set(OUTSIDE, absorb(OUTSIDE, scanResult, known.at(OUTSIDE), undefined, read)).finish()
  const tables = new Focus()
  for (const { key, known: old } of affordable) {
    const stack = nameOf(key) === TABLES_LIST && read.get(key)?.content !== old?.content && stackAround(key, [host])
    const missing = stack
      ? (unlessGone(() => listedTables(store, host, stack)) ?? []).filter((table) => !host.at(table))
      : []
    // The list is read again, in case Git has replaced one of the tables meanwhile.
    if (missing.length > 0) for (const file of [key, ...missing]) tables.add(below(file, OUTSIDE), false)
  }
  return lookOutside(store, host, tables, unshown)
}

export interface OutsideScan {
  base: Tree
  head: Tree
  /** The contents of the upper directories of the live overlays, which are those that lie directly over the host. */
  uppers: { key: Key; scanResult: ScanResult }[]
  /** When the workspace first wrote a path, in milliseconds. */
  writtenAt(path: BytePath): number | undefined
}

/**
 * Returns the base, with what `readHost` finds at each path that the workspace wrote for the first time. A file that the
 * host changed after that write is marked `CONTESTED`.
 */
export async function learnOutside(
  readHost: (focus: Focus) => Promise<Tree>,
  { base, head, uppers, writtenAt }: OutsideScan,
): Promise<Tree> {
  const focus = new Focus()
  const visit = (
    key: Key,
    scanResult: ScanResult | null,
    old: Entry | undefined,
    known: Entry | undefined,
    hidden: boolean,
  ): void => {
    const unknown = !old && !known
    if (scanResult?.type !== 'dir') {
      // The base has only the touched entries of a directory, so read all of one that was deleted or replaced.
      const gone = old?.type === 'dir' && known?.type === 'dir'
      if ((scanResult || hidden) && (unknown || gone)) focus.add(below(key, OUTSIDE), true)
      return
    }
    if (unknown) focus.add(below(key, OUTSIDE), false)
    else if (old?.type !== 'dir') return
    for (const [name, inner] of scanResult.children) {
      const [a, b] = [old, known].map((entry) => treeOf(entry).entries.get(name))
      visit(child(key, name), inner, a, b, hidden || scanResult.opaque === true)
    }
  }
  for (const { key, scanResult } of uppers) visit(key, scanResult, base.at(key), head.at(key), false)
  if (focus.isEmpty) return base

  const learned = takeChanges(base, await readHost(focus), (key) => !base.at(key))
  const draft = new Draft(learned)
  compare(base, learned, ({ key, after }) => {
    const changedAt = after?.type === 'file' ? Number(after.mtime.slice(0, -6)) : 0
    const since = writtenAt(`/${below(key, OUTSIDE)}`) ?? Number.POSITIVE_INFINITY
    if (after?.type === 'file' && changedAt > since && changedAt <= Date.now())
      draft.set(key, { ...after, stamp: CONTESTED })
    return true
  })
  return draft.finish()
}

/**
 * A file outside the project whose change was undone or applied remains as a copy that hides the host's own file.
 * Returns the state with those files as the host has them now, except for the `kept` ones. A reftable is refreshed
 * whole, also if the workspace has moved refs in it.
 */
export async function refreshCopies(
  store: Store,
  state: State,
  isAbsent: (path: BytePath) => boolean,
  kept: Key[] = [],
): Promise<State> {
  const { base, head } = state
  const focus = new Focus()
  const copies = new Set<Key>()
  const stacks = new Set<Key>()
  const written = withoutReads(store, base, graft(base, head, [OUTSIDE]))
  for (const [key, entry] of walk(base.subtree(OUTSIDE), OUTSIDE)) {
    const stack = stackAround(key, [base])
    if (entry.type === 'dir' || !(stack || same(entry, written.at(key))) || isAbsent(`/${below(key, OUTSIDE)}`))
      continue
    if (stack) {
      stacks.add(stack)
      focus.add(below(key, OUTSIDE), false)
      continue
    }
    // A database is refreshed whole or not at all, and the host may have companion files that are new.
    const keys = unitKeys(key, [base, head], store).length > 1 ? partsOf(databaseOf(key)) : [key]
    if (!keys.every((part) => same(base.at(part), written.at(part)))) continue
    for (const part of keys) {
      copies.add(part)
      focus.add(below(part, OUTSIDE), false)
    }
  }
  if (focus.isEmpty) return state
  const host = await lookOutside(store, base, focus)
  const fresh = graft(
    takeChanges(base, host, (key) => copies.has(key)),
    base,
    kept,
  )
  const merged = mergeTrees({ base, ours: head, theirs: fresh }, { blobs: store, objects: 'keep' }).tree
  return [...stacks].reduce((next, stack) => rebaseStack(store, stack, next, host), { base: fresh, head: merged })
}
