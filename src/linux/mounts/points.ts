// Recognises the directories in an overlay's upper layer that pawl made and no command has written, such as mount points,
// so that they do not count as changes. Each has a mark: an extended attribute that repeats its modification time. Creating
// or deleting an entry in the directory changes that time, and so makes the mark invalid.
import { readdirSync, rmdirSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../../model/paths.ts'
import { getAttribute, removeAttribute, setAttribute } from '../attributes.ts'
import { Beneath } from '../beneath.ts'
import { keepingMtime, setMtime } from '../files.ts'
import { statAt } from '../stat.ts'

/** overlayfs keeps the names under `user.overlay` to itself, so a command can neither see nor set this one. */
const MARK = 'user.overlay.pawl'

/** Marks a directory, and gives it the modification time `mtime`. */
export function mark(upper: Beneath, path: BytePath, mtime: string): void {
  // The mark holds the old time too, so that a scan on another thread finds it valid between the two calls.
  setAttribute(upper.at(path), MARK, Buffer.from(`${mtimeOf(upper, path)} ${mtime}`))
  setMtime(upper.at(path), mtime)
}

export function unmark(upper: Beneath, path: BytePath): void {
  removeAttribute(upper.at(path), MARK)
}

/** Whether a directory has a valid mark. Its files may have been written all the same. */
export function isMarked(upper: Beneath, path: BytePath): boolean {
  const times = tolerate(['EACCES', 'ENOENT'], () => getAttribute(upper.at(path), MARK))
  return times?.toString().split(' ').includes(mtimeOf(upper, path)) ?? false
}

function mtimeOf(upper: Beneath, path: BytePath): string {
  return statAt(upper.directory(parentOf(path)), nameOf(path))?.mtime ?? ''
}

/** Whether a directory is marked, and holds nothing but other such directories. */
export function isOnlyMountPoint(upper: Beneath, path: BytePath): boolean {
  if (!isMarked(upper, path)) return false
  return readdirSync(upper.inside(path), 'latin1').every((name) => isOnlyMountPoint(upper, child(path, name)))
}

/** Removes `path` from an upper directory if it is only a mount point. Nothing may be mounted on it, or be inside it. */
export function removeMountPoint(upper: BytePath, path: BytePath): void {
  const remove = (layer: Beneath): void => {
    if (isOnlyMountPoint(layer, path)) keepingMtime(layer, parentOf(path), () => removeEmpty(layer, path))
  }
  tolerate([...VANISHED, 'EACCES', 'ENOTEMPTY'], () => Beneath.with(upper, remove))
}

/** Removes only marked, empty directories, so that what a process has just made in one of them stays. */
function removeEmpty(layer: Beneath, path: BytePath): void {
  if (!isMarked(layer, path)) return
  for (const name of readdirSync(layer.inside(path), 'latin1')) removeEmpty(layer, child(path, name))
  rmdirSync(native(layer.at(path)))
}

/**
 * Removes the mount points that an earlier supervisor left, because the host may no longer have those directories. If
 * that empties the upper directory, it is marked itself, so that it can show the host's modification time.
 */
export function resetMountPoints(upper: BytePath): void {
  for (const name of readdirSync(native(upper), 'latin1')) removeMountPoint(upper, name)
  if (readdirSync(native(upper)).length === 0) Beneath.with(upper, (layer) => mark(layer, '', mtimeOf(layer, '')))
}
