// Recognises the directories in an overlay's upper layer that exist only as mount points, so that they do not count as
// changes. pawl marks them with a special modification time.
import { constants, readdirSync } from 'node:fs'
import { type BytePath, child, nameOf, parentOf } from '../../model/paths.ts'
import type { Beneath } from '../beneath.ts'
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
