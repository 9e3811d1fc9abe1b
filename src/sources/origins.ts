// Works out where a file or directory came from, so that both ends of a rename are treated alike. A merge ignores
// uncertain renames, but here a likely rename counts, since missing it could widen access to the file.
import { child, nameOf, parentOf } from '../model/paths.ts'
import type { Blobs } from '../tree/content.ts'
import { compare } from '../tree/diff.ts'
import { isInGit } from '../tree/git/directory.ts'
import { SimilarityIndex } from '../tree/renames/similarity.ts'
import type { FileEntry, Key, Tree } from '../tree/tree.ts'

const LEAST_SIMILARITY = 0.5

interface File {
  key: Key
  entry: FileEntry
}

/**
 * Enables the search for files that were edited as well as renamed. That search reads contents, so it covers only the
 * sources for which `matters` is true.
 */
export interface Edited {
  blobs: Blobs
  matters(source: Key): boolean
}

/** Maps the key of each moved entry in `after` to its key in `before`, even if the entry has replaced another. */
export function originsOf(before: Tree, after: Tree, edited?: Edited): Map<Key, Key> {
  const [departed, arrived]: [File[], File[]] = [[], []]
  compare(before, after, ({ key, before: old, after: fresh }) => {
    if (old?.type === 'file' && fresh?.type === 'file' && old.content === fresh.content) return false
    if (old?.type === 'file') departed.push({ key, entry: old })
    if (fresh?.type === 'file') arrived.push({ key, entry: fresh })
    return !isInGit(`${key}/`)
  })
  const deleted = departed.filter(({ key, entry }) => entry.size > 0 && after.at(key)?.type !== 'file')

  const origins = new Map<Key, Key>()
  const pairBy = (sources: File[], identify: (file: File) => string): void => {
    const known = new Map(sources.map((file) => [identify(file), file.key]))
    for (const file of known.size > 0 ? arrived : []) {
      const origin = known.get(identify(file))
      if (origin && !origins.has(file.key)) origins.set(file.key, origin)
    }
  }
  // A rename keeps the modification time. Without a matching time, only a deleted file can be an origin.
  pairBy(departed, ({ key, entry }) => `${entry.content} ${entry.mtime} ${nameOf(key)}`)
  pairBy(departed, ({ entry }) => `${entry.content} ${entry.mtime}`)
  pairBy(deleted, ({ key, entry }) => `${entry.content} ${nameOf(key)}`)
  pairBy(deleted, ({ entry }) => entry.content)
  addDirectories(origins, before, after)

  const taken = new Set(origins.values())
  const sources = deleted.filter(({ key }) => !taken.has(key) && edited?.matters(key))
  if (!edited || sources.length === 0) return origins
  const index = new SimilarityIndex(edited.blobs, sources, LEAST_SIMILARITY)
  for (const { key, entry } of arrived.filter((file) => !origins.has(file.key) && !before.at(file.key))) {
    const [best] = index.like(entry).sort(([, a], [, b]) => b - a)
    if (best) origins.set(key, best[0].key)
  }
  addDirectories(origins, before, after)
  return origins
}

function addDirectories(origins: Map<Key, Key>, before: Tree, after: Tree): void {
  // A new directory that has files from a deleted directory counts as a rename of it.
  for (const [key, origin] of [...origins]) {
    let [to, from] = [parentOf(key), parentOf(origin)]
    for (; !before.at(to) && !after.at(from) && !origins.has(to); [to, from] = [parentOf(to), parentOf(from)])
      origins.set(to, from)
  }
  // The entries that kept their names in a renamed directory moved with it, even if they were rewritten.
  for (const [key, origin] of origins) {
    for (const [name, { type }] of after.subtree(key).entries) {
      if (!origins.has(child(key, name)) && before.at(child(origin, name))?.type === type)
        origins.set(child(key, name), child(origin, name))
    }
  }
}
