// Turns the result of scanning a real directory into tree entries.
import { CLOSED, type FileMetadata, isUntouched } from '../model/metadata.ts'
import { child, isWithin } from '../model/paths.ts'
import type { ScanResult } from '../model/scan-result.ts'
import { atOnce, type Sliced } from '../model/slices.ts'
import { directory, type Entry, type FileEntry, type Key, Tree, treeOf } from './tree.ts'

export interface Unread {
  key: Key
  metadata: FileMetadata
  /** The file's entry from when it was last read, if there is one. */
  known: FileEntry | undefined
}

/** Lists the files in a scan result that must be read, because they are new or may differ from `known`. */
export function unreadFiles(key: Key, scanResult: ScanResult | null, known: Entry | undefined): Unread[] {
  return atOnce(findingUnread(key, scanResult, known))
}

/** Does the work of `unreadFiles`, and yields after each directory. */
export function* findingUnread(
  key: Key,
  scanResult: ScanResult | null,
  known: Entry | undefined,
  found: Unread[] = [],
): Sliced<Unread[]> {
  const visit = (at: Key, metadata: FileMetadata, entry: Entry | undefined): void => {
    const file = entry?.type === 'file' ? entry : undefined
    if (!file || !isUntouched(file, metadata)) found.push({ key: at, metadata, known: file })
  }
  if (scanResult?.type === 'file') visit(key, scanResult, known)
  if (scanResult?.type !== 'dir') return found
  const { entries } = treeOf(known)
  for (const [name, inner] of scanResult.children) {
    if (inner?.type === 'file') visit(child(key, name), inner, entries.get(name))
    else if (inner?.type === 'dir') yield* findingUnread(child(key, name), inner, entries.get(name), found)
  }
  yield
  return found
}

/** Gives the entry of a file that was read. A `Map` by key is one. */
export interface ReadFiles {
  get(key: Key, metadata: FileMetadata): FileEntry | undefined
}

/**
 * Returns `known`, updated with a scan result. `read` has the entries of the files that `unreadFiles` listed, except
 * those that have vanished since. When the scan is of an overlay's upper directory, `lower` is the lower layer's entry,
 * which shows through where the upper one has nothing.
 */
export function absorb(...inputs: Parameters<typeof absorbing>): Entry | undefined {
  return atOnce(absorbing(...inputs))
}

/** Does the work of `absorb`, and yields after each directory. */
export function* absorbing(
  key: Key,
  scanResult: ScanResult | null,
  known: Entry | undefined,
  lower: Entry | undefined,
  read: ReadFiles,
): Sliced<Entry | undefined> {
  if (scanResult?.type !== 'dir') return absorbLeaf(key, scanResult, known, lower, read)
  const beneath = scanResult.opaque ? Tree.empty : treeOf(lower)
  const old = treeOf(known)
  const entries = new Map((scanResult.complete || known?.type !== 'dir' ? beneath : old).entries)
  let changed = false
  for (const [name, inner] of scanResult.children) {
    const [at, before, below] = [child(key, name), old.entries.get(name), beneath.entries.get(name)]
    const entry =
      inner?.type === 'dir'
        ? yield* absorbing(at, inner, before, below, read)
        : absorbLeaf(at, inner, before, below, read)
    if (entry) entries.set(name, entry)
    else entries.delete(name)
  }
  yield
  // If nothing changed, reuse the old `Tree` object, so that it need not be hashed again.
  for (const [name, entry] of entries) changed ||= old.entries.get(name) !== entry
  if (changed || entries.size !== old.entries.size) return directory(new Tree(entries), scanResult)
  const unchanged = known?.type === 'dir' && known.mode === scanResult.mode && known.owner === scanResult.owner
  return unchanged && known.mtime === scanResult.mtime ? known : directory(old, scanResult)
}

function absorbLeaf(
  key: Key,
  scanResult: Exclude<ScanResult, { type: 'dir' }> | null,
  known: Entry | undefined,
  lower: Entry | undefined,
  read: ReadFiles,
): Entry | undefined {
  if (scanResult === null) return lower
  if (scanResult.type === 'whiteout') return undefined
  if (scanResult.type === 'link') return scanResult
  // Keep the entry of a closed file. Its placeholder in an upper directory looks like any empty file to a scan.
  if (known?.type === 'file' && known.stamp === CLOSED && scanResult.size === 0 && scanResult.mode === 0) return known
  if (known?.type !== 'file' || !isUntouched(known, scanResult)) return read.get(key, scanResult) ?? known
  return known.mode === scanResult.mode && known.owner === scanResult.owner ? known : { ...known, ...scanResult }
}

/** Removes from a scan result, taken at `key`, every entry whose key starts with one of `beginnings`. */
export function withoutKeys<S extends ScanResult | null | undefined>(key: Key, scanResult: S, beginnings: Key[]): S {
  const inner = beginnings.filter((beginning) => beginning.startsWith(`${key}/`))
  if (scanResult?.type !== 'dir' || inner.length === 0) return scanResult
  const children = scanResult.children
    .filter(([name]) => !inner.some((beginning) => child(key, name).startsWith(beginning)))
    .map(([name, each]) => [name, withoutKeys(child(key, name), each, inner)])
  return { ...scanResult, children }
}

/**
 * Removes the directory `target` and its parents from a scan result, taken at `key`, as long as they are empty and
 * `known` does not have them.
 */
export function withoutEmpty(
  key: Key,
  scanResult: ScanResult | null | undefined,
  target: Key,
  known: Tree,
): typeof scanResult {
  if (scanResult?.type !== 'dir' || !isWithin(target, key)) return scanResult
  const children = scanResult.children.flatMap(([name, inner]): typeof scanResult.children => {
    const kept = withoutEmpty(child(key, name), inner, target, known)
    return kept === undefined ? [] : [[name, kept]]
  })
  const isUnused =
    (key === target || children.length < scanResult.children.length) && !children.some(([, inner]) => inner)
  return isUnused && !known.at(key) ? undefined : { ...scanResult, children }
}
