// The three-way merge of trees that sync, apply, undo and restore all use.

import { nowNs } from '../model/metadata.ts'
import { child, nameOf } from '../model/paths.ts'
import { mergerFor } from './agent-files.ts'
import { unlessGone } from './content.ts'
import { differsInData, isDataDirectory } from './data-directories.ts'
import { isGitDir, isInGit } from './git/directory.ts'
import { mergeGitDir } from './git/merge.ts'
import { mergeStack } from './git/merge-stack.ts'
import { REFTABLE, TABLES_LIST } from './git/reftable/stack.ts'
import { isOutside } from './layout.ts'
import { MAX_TEXT_BYTES } from './lines.ts'
import { isMergeable, mergeText } from './merge-text.ts'
import {
  type Conflict,
  changedSide,
  each,
  type MergeOptions,
  type MergeReport,
  type Merging,
  type Three,
} from './merge-types.ts'
import { mergeWithRenames } from './renames/merge.ts'
import { chooseDatabases } from './sqlite/merge.ts'
import {
  directory,
  type Entry,
  type FileEntry,
  type Key,
  namesIn,
  same,
  sameAccess,
  substance,
  Tree,
  treeOf,
} from './tree.ts'

type Entries = Three<Entry | undefined>

export interface Merged extends MergeReport {
  tree: Tree
}

/** Carries the change from `base` to `theirs` onto `ours`. Touches nothing but the blobs that it adds. */
export function mergeTrees(trees: Three<Tree>, options: MergeOptions): Merged {
  const report: MergeReport = { conflicts: [], marked: [], parked: [] }
  const merging: Merging = { ...options, ...report, mergeEntry: (key, entries) => mergeEntry(merging, key, entries) }
  const mergeByKey = (aligned: Three<Tree>): Tree => mergeChildren(merging, '', aligned)
  return { tree: options.renames ? mergeWithRenames(merging, trees, mergeByKey) : mergeByKey(trees), ...report }
}

function mergeChildren(merging: Merging, at: Key, trees: Three<Tree>): Tree {
  let merged: Map<string, Entry> | undefined
  const databases = chooseDatabases(merging, at, trees)
  for (const name of new Set([...namesIn(trees.base, trees.theirs), ...databases.keys()])) {
    const [key, entries] = [child(at, name), each(trees, (tree) => tree.entries.get(name))]
    const side = databases.get(name)
    const entry = side ? freshened(merging, key, entries.ours, entries[side]) : mergeEntry(merging, key, entries)
    if (entry === entries.ours) continue
    merged ??= new Map(trees.ours.entries)
    if (entry) merged.set(name, entry)
    else merged.delete(name)
  }
  return merged ? new Tree(merged) : trees.ours
}

function mergeEntry(merging: Merging, key: Key, entries: Entries): Entry | undefined {
  const { base, ours, theirs } = entries
  if (same(base, theirs) || same(ours, theirs)) return ours
  if (ours?.type === 'dir' && theirs?.type === 'dir') return mergeDirectory(merging, key, entries)
  if (same(base, ours)) return freshened(merging, key, ours, theirs)
  if ([base, ours, theirs].every((entry) => !entry || entry.type === 'dir')) {
    return mergeDirectory(merging, key, entries)
  }
  if (!isOutside(key) && !isInGit(key)) {
    if (makesWay(base, ours, theirs)) return theirs
    if (makesWay(base, theirs, ours)) return ours
  }
  const own = mergeByMeaning(merging, key, entries)
  if (own) return own
  if (ours?.type === 'file' && theirs?.type === 'file') {
    return mergeFile(merging, key, base?.type === 'file' ? base : undefined, ours, theirs)
  }
  return conflict(merging, { key }, entries)
}

/** Whether `side` only deleted from `base`, while the other side turned a file into a directory or the reverse. */
function makesWay(base: Entry | undefined, side: Entry | undefined, replacement: Entry | undefined): boolean {
  if (!base || !replacement || (base.type === 'dir') === (replacement.type === 'dir')) return false
  return onlyDeletes(base, side)
}

function onlyDeletes(before: Entry | undefined, after: Entry | undefined): boolean {
  if (!after || same(before, after)) return true
  if (before?.type !== 'dir' || after.type !== 'dir') return false
  return [...after.tree.entries].every(([name, entry]) => onlyDeletes(before.tree.entries.get(name), entry))
}

function mergeDirectory(merging: Merging, key: Key, entries: Entries): Entry | undefined {
  const { base, ours, theirs } = entries
  if (base && base.type !== 'dir') return mergeDirectory(merging, key, { ...entries, base: undefined })
  const trees = each(entries, treeOf)
  if (isGitDir(key, trees.ours) || isGitDir(key, trees.theirs)) return mergeGitDir(merging, key, entries)
  const isData = [trees.ours, trees.theirs].some((tree) => isDataDirectory(key, tree))
  if (isData && differsInData(trees.base, trees.ours) && differsInData(trees.base, trees.theirs))
    return conflict(merging, { key }, entries)
  // The tables of a bare repository, or of one outside the project, are only valid with the list that names them.
  const lists = each(trees, (tree) => tree.entries.get(TABLES_LIST))
  if (nameOf(key) === REFTABLE && !changedSide(each(lists, (list) => list && substance(list))))
    return mergeStack(merging, key, entries)
  const tree = mergeChildren(merging, key, trees)
  // If one side deleted the directory, it stays only for the entries that the other side added or changed.
  if ((!ours || !theirs) && tree.entries.size === 0) return undefined
  const like = !ours || (base && theirs && sameAccess(base, ours) && !sameAccess(base, theirs)) ? theirs : ours
  if (like === ours && tree === trees.ours) return ours
  return directory(tree, like?.type === 'dir' ? like : undefined)
}

/**
 * Merges a file that has a special merge, such as the task list. Returns undefined to leave the file to the merge by
 * line, which also reports where it conflicts.
 */
function mergeByMeaning({ blobs }: Merging, key: Key, entries: Entries): Entry | undefined {
  const merge = mergerFor(key)
  const like = entries.ours ?? entries.theirs
  const isSmallFile = (entry: Entry | undefined): boolean =>
    !entry || (entry.type === 'file' && entry.size <= MAX_TEXT_BYTES)
  if (!merge || like?.type !== 'file' || !Object.values(entries).every(isSmallFile)) return undefined
  const bytes = merge(each(entries, (entry) => (entry?.type === 'file' ? blobs.read(entry) : undefined)))
  return bytes && { ...like, mtime: nowNs(), stamp: '', ...blobs.write(bytes) }
}

function mergeFile(merging: Merging, key: Key, base: FileEntry | undefined, ours: FileEntry, theirs: FileEntry): Entry {
  const files = { base, ours, theirs }
  const access = changedSide(each(files, (file) => file && `${file.mode} ${file.owner}`))
  const content = changedSide(each(files, (file) => file?.content))
  if (!access) return conflict(merging, { key }, files)
  const { mode, owner } = files[access]
  if (content === 'ours') return { ...ours, mode, owner }
  if (content === 'theirs') return freshened(merging, key, ours, { ...theirs, mode, owner })

  const mergeable = !isOutside(key) && (!isInGit(key) || nameOf(key) === 'config')
  if (!mergeable || [base, ours, theirs].some((file) => (file?.size ?? 0) > MAX_TEXT_BYTES)) {
    return conflict(merging, { key }, files)
  }
  const bytes = unlessGone(() => each(files, (file) => (file ? merging.blobs.read(file) : Buffer.alloc(0))))
  if (!bytes || !Object.values(bytes).every(isMergeable)) return conflict(merging, { key }, files)
  const text = mergeText(bytes.base, bytes.ours, bytes.theirs, merging.theirName)
  if (text.conflicts.length > 0) {
    if (!merging.markers || isInGit(key)) return conflict(merging, { key, lines: text.conflicts }, files)
    merging.marked.push(key)
  }
  return { type: 'file', mode, owner, mtime: nowNs(), stamp: '', ...merging.blobs.write(text.bytes) }
}

function conflict<T extends Entry | undefined>(merging: Merging, found: Conflict, entries: { ours: T; theirs: T }): T {
  merging.conflicts.push(found)
  return merging.prefer === 'theirs' ? freshened(merging, found.key, entries.ours, entries.theirs) : entries.ours
}

/** Gives `entry` the time `merging.freshen` if it replaces a file with different content outside a Git directory. */
function freshened<T extends Entry | undefined>(merging: Merging, key: Key, old: Entry | undefined, entry: T): T {
  if (!merging.freshen || entry?.type !== 'file' || old?.type !== 'file' || old.content === entry.content) return entry
  return isInGit(key) ? entry : { ...entry, mtime: merging.freshen, stamp: '' }
}
