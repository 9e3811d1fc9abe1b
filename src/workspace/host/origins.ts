// Works out where a file or directory came from, so that both ends of a rename are treated alike.
import { child, nameOf, parentOf } from '../../model/paths.ts'
import { compare } from '../../tree/diff.ts'
import { isInGit } from '../../tree/git/directory.ts'
import type { FileEntry, Key, Tree } from '../../tree/tree.ts'

/** Gives the key in `before` of each entry that `after` has at another key, also where it took another's place. */
export function originsOf(before: Tree, after: Tree): Map<Key, Key> {
  const departed = new Map<string, [Key, FileEntry][]>()
  const arrived = new Map<Key, FileEntry>()
  compare(before, after, ({ key, before: old, after: fresh }) => {
    if (old?.type === 'file' && fresh?.type === 'file' && old.content === fresh.content) return false
    if (old?.type === 'file' && !departed.get(old.content)?.push([key, old])) departed.set(old.content, [[key, old]])
    if (fresh?.type === 'file') arrived.set(key, fresh)
    return !isInGit(`${key}/`)
  })

  const origins = new Map<Key, Key>()
  for (const [key, file] of arrived) {
    const origin = likeliest(key, file, departed.get(file.content) ?? [], after)
    if (origin) origins.set(key, origin)
  }
  // A directory that appears, with files from one that disappears, is that directory.
  for (const [key, origin] of [...origins]) {
    let [to, from] = [parentOf(key), parentOf(origin)]
    for (; !before.at(to) && !after.at(from) && !origins.has(to); [to, from] = [parentOf(to), parentOf(from)])
      origins.set(to, from)
  }
  // So are the entries that kept their names in it, even if they were edited as well.
  for (const [key, origin] of origins) {
    for (const [name, { type }] of after.subtree(key).entries) {
      if (!origins.has(child(key, name)) && before.at(child(origin, name))?.type === type)
        origins.set(child(key, name), child(origin, name))
    }
  }
  return origins
}

/** A rename keeps the modification time. Without that sign, only a file that is gone and was not empty counts. */
function likeliest(key: Key, file: FileEntry, candidates: [Key, FileEntry][], after: Tree): Key | undefined {
  const timed = candidates.filter(([, { mtime }]) => mtime === file.mtime)
  const fitting = timed.length > 0 || file.size === 0 ? timed : candidates.filter(([from]) => !after.at(from))
  return (fitting.find(([from]) => nameOf(from) === nameOf(key)) ?? fitting[0])?.[0]
}
