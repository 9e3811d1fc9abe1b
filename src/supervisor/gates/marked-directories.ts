// Keeps the marked directories of live overlays like the host's. pawl puts these in an upper layer before any command has
// written them, as mount points or for a copy-up. An upper directory hides what the host later does to the real one.
import { constants } from 'node:fs'
import { Beneath, descriptorPath } from '../../linux/beneath.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { AT_FDCWD } from '../../linux/libc.ts'
import { isOnlyMountPoint, MOUNT_POINT_TIME, removeMountPoint } from '../../linux/mounts/points.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, below } from '../../model/paths.ts'
import type { Overlay } from '../../protocol/supervisor.ts'
import { typeOf, UNSEEN } from '../built/skeleton.ts'

export class MarkedDirectories {
  /** The root of the workspace without its gates. */
  private readonly view: number
  /** The directories that were marked for a copy-up. A built directory removes its own mount points. */
  private readonly copies = new Map<BytePath, Overlay>()

  constructor(view: number) {
    this.view = view
  }

  addCopy(overlay: Overlay, directory: BytePath): void {
    this.copies.set(directory, overlay)
  }

  /**
   * Gives a marked directory the host's mode and owner. Call it before a write below the directory, because an old mode
   * would then count as the workspace's change, and an apply would put it back.
   */
  follow({ live, upper, target }: Overlay, directory: BytePath, own: Stat): void {
    const real = live && own.mtime === MOUNT_POINT_TIME ? hostDirectory(directory) : undefined
    if (!real || isAlike(real, own)) return
    const metadata = { mode: real.mode & 0o7777, owner: `${real.uid}:${real.gid}` }
    tolerate([...UNSEEN, 'EROFS'], () => {
      if (Beneath.with(upper, (layer) => isOnlyMountPoint(layer, below(directory, target))))
        Beneath.with(descriptorPath(this.view), (view) => setMetadataAt(view.at(below(directory, '/')), metadata))
    })
  }

  /** Removes the unwritten copies of directories that the host no longer has. Returns those that it lacks. */
  removeVanished(): [BytePath, Overlay][] {
    const vanished = [...this.copies].filter(([directory]) => !hostDirectory(directory))
    for (const [directory, { upper, target }] of vanished) {
      removeMountPoint(upper, below(directory, target))
      this.copies.delete(directory)
    }
    return vanished
  }
}

/** Only root can give a copy the host's owner. For other users, a copy's owner differs for good. */
function isAlike(real: Stat, own: Stat): boolean {
  return real.mode === own.mode && (process.getuid?.() !== 0 || (real.uid === own.uid && real.gid === own.gid))
}

function hostDirectory(path: BytePath): Stat | undefined {
  const stats = tolerate([...UNSEEN, 'ENAMETOOLONG'], () => statAt(AT_FDCWD, path))
  return stats && typeOf(stats) === constants.S_IFDIR ? stats : undefined
}
