// A directory in an overlay's upper layer that is only there to be mounted on is no change. It is told by its time.
import { constants, readdirSync } from 'node:fs'
import { type BytePath, child, nameOf, parentOf } from '../../model/paths.ts'
import type { Beneath } from '../beneath.ts'
import { statAt } from '../stat.ts'

/** One second into 1970, in nanoseconds. Making or deleting anything in the directory replaces it. */
export const MOUNT_POINT_TIME = '1000000000'

/** Whether a directory has that time, and holds nothing but others like it. */
export function isOnlyMountPoint(upper: Beneath, path: BytePath): boolean {
  const stats = statAt(upper.directory(parentOf(path)), nameOf(path))
  if (stats?.mtime !== MOUNT_POINT_TIME || (stats.mode & constants.S_IFMT) !== constants.S_IFDIR) return false
  return readdirSync(upper.inside(path), 'latin1').every((name) => isOnlyMountPoint(upper, child(path, name)))
}
