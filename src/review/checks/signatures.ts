// A signature describes what is at a path. Two are equal exactly when content, type and mode are. Times do not count.
import { closeSync, constants, lstatSync, openSync } from 'node:fs'
import { posix } from 'node:path'
import { readFully } from '../../linux/editor.ts'
import { readLink } from '../../linux/processes/processes.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native, parentOf, segments } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import { hashChunks } from '../../store/index.ts'
import { chunksOf } from '../../tree/content.ts'
import { keyOf, type Layout, pathOf } from '../../tree/layout.ts'
import { type Key, type Tree, treeOf } from '../../tree/tree.ts'

const MOST_LINKS = 8
/** A larger file on the host, such as a compiler, is identified by its size and time instead of a hash. */
const MOST_HASHED = 2 * MiB
export const UNSEEN = [...VANISHED, 'EACCES', 'EPERM', 'ENAMETOOLONG']

/** Returns a key's signature in a tree, including each symlink on the way. It is '' for a path that is absent. */
export function signatureIn(layout: Layout, root: Tree, key: Key, links = 0): string {
  const names = segments(key)
  let [tree, at] = [root, '']
  for (const [depth, name] of names.entries()) {
    const entry = tree.entries.get(name)
    at = child(at, name)
    if (entry?.type === 'link') {
      const next = posix.resolve(parentOf(pathOf(layout, at)) || '/', entry.target, ...names.slice(depth + 1))
      return `link ${entry.target} ${links < MOST_LINKS ? signatureIn(layout, root, keyOf(layout, next), links + 1) : ''}`
    }
    if (!entry) break
    if (depth === names.length - 1)
      return entry.type === 'file' ? `file ${entry.mode} ${entry.content}` : `dir ${entry.mode}`
    tree = treeOf(entry)
  }
  return ''
}

/** Returns a stamp that stays the same until the host's file is touched, so that an untouched file need not be read. */
export function stampOnHost(path: BytePath): string {
  const stats = tolerate(UNSEEN, () => lstatSync(native(path), { throwIfNoEntry: false }))
  return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs} ${stats.ctimeMs}` : ''
}

export function signatureOnHost(path: BytePath): string {
  const stats = tolerate(UNSEEN, () => lstatSync(native(path), { throwIfNoEntry: false }))
  if (!stats) return ''
  const mode = stats.mode & 0o7777
  if (stats.isSymbolicLink()) return `link ${readLink(path)}`
  if (!stats.isFile()) return stats.isDirectory() ? `dir ${mode}` : 'other'
  const flags = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW
  const fd = stats.size > MOST_HASHED ? undefined : tolerate(UNSEEN, () => openSync(native(path), flags))
  if (fd === undefined) return `file ${mode} ${stats.size} ${stats.mtimeMs}`
  try {
    return `file ${mode} ${hashChunks(chunksOf(readFully(fd, Buffer.allocUnsafe(stats.size), 0))).content}`
  } finally {
    closeSync(fd)
  }
}
