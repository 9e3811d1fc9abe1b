// Recognises the directories in an overlay's upper layer that exist only as mount points, so that they do not count as
// changes. pawl marks them with a special modification time.
import { constants, readdirSync, rmdirSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../../model/paths.ts'
import { Beneath } from '../beneath.ts'
import { setMtime } from '../files.ts'
import { statAt } from '../stat.ts'

/**
 * The marker time: one second into 1970, in nanoseconds. Creating or deleting an entry in the directory replaces it.
 */
export const MOUNT_POINT_TIME = '1000000000'

/** Whether a directory has the marker time, and holds nothing but other such directories. */
export function isOnlyMountPoint(upper: Beneath, path: BytePath): boolean {
  const stats = statAt(upper.directory(parentOf(path)), nameOf(path))
  if (stats?.mtime !== MOUNT_POINT_TIME || (stats.mode & constants.S_IFMT) !== constants.S_IFDIR) return false
  return readdirSync(upper.inside(path), 'latin1').every((name) => isOnlyMountPoint(upper, child(path, name)))
}

/** Removes `path` from an upper directory if it is only a mount point. Nothing may be mounted on it, or be inside it. */
export function removeMountPoint(upper: BytePath, path: BytePath): void {
  const remove = (layer: Beneath): void => {
    if (!isOnlyMountPoint(layer, path)) return
    const parent = statAt(layer.directory(parentOf(path)))
    removeEmpty(layer, path)
    if (parent?.mtime === MOUNT_POINT_TIME) setMtime(layer.at(parentOf(path)), MOUNT_POINT_TIME)
  }
  tolerate([...VANISHED, 'EACCES', 'ENOTEMPTY'], () => Beneath.with(upper, remove))
}

/** Removes only marked, empty directories, so that what a process has just made in one of them stays. */
function removeEmpty(layer: Beneath, path: BytePath): void {
  if (statAt(layer.directory(parentOf(path)), nameOf(path))?.mtime !== MOUNT_POINT_TIME) return
  for (const name of readdirSync(layer.inside(path), 'latin1')) removeEmpty(layer, child(path, name))
  rmdirSync(native(layer.at(path)))
}

/** Removes the mount points that an earlier supervisor left. The host may no longer have those directories. */
export function removeMountPoints(upper: BytePath): void {
  for (const name of readdirSync(native(upper), 'latin1')) removeMountPoint(upper, name)
}
