// Keeps the marked directories of live overlays like the host's. pawl puts these in an upper layer before any command has
// written them, as mount points or for a copy-up. An upper directory hides what the host later does to the real one.
import { constants } from 'node:fs'
import { Beneath, descriptorPath } from '../../linux/beneath.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { AT_FDCWD } from '../../linux/libc.ts'
import { isMarked, isOnlyMountPoint, mark, removeMountPoint, unmark } from '../../linux/mounts/points.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, below, parentOf } from '../../model/paths.ts'
import type { Overlay } from '../../protocol/supervisor.ts'
import { typeOf, UNSEEN } from '../built/skeleton.ts'

export class MarkedDirectories {
  /** The root of the workspace without its gates. */
  private readonly view: number
  /** The directories that were marked for a copy-up. A built directory removes its own mount points. */
  private readonly copies = new Map<BytePath, Overlay>()
  /** The host's modification time of each directory, as it was last passed on. */
  private readonly times = new Map<BytePath, string>()

  constructor(view: number) {
    this.view = view
  }

  addCopy(overlay: Overlay, directory: BytePath): void {
    this.copies.set(directory, overlay)
  }

  /** Call before a command changes the directory itself, or a scan would miss the change. */
  unmark({ live, upper, target }: Overlay, directory: BytePath): void {
    if (live) inLayer(upper, (layer) => unmark(layer, below(directory, target)))
  }

  /**
   * Gives a marked directory the host's time, mode and owner. Call it before a write below the directory, because an old
   * mode would then count as the workspace's change, and an apply would put it back.
   */
  follow(overlay: Overlay, directory: BytePath, own: Stat): void {
    const real = overlay.live ? hostDirectory(directory) : undefined
    if (real && real.mtime !== own.mtime) this.followTime(overlay, directory, real)
    if (!real || isAlike(real, own)) return
    const metadata = { mode: real.mode & 0o7777, owner: `${real.uid}:${real.gid}` }
    inLayer(overlay.upper, (layer) => {
      if (isOnlyMountPoint(layer, below(directory, overlay.target)))
        Beneath.with(descriptorPath(this.view), (view) => setMetadataAt(view.at(below(directory, '/')), metadata))
    })
  }

  /** Passes on the host's times to an overlay's top, its mount points and their parents, because `stat` is not traced. */
  followTimes(overlay: Overlay, mountPoints: BytePath[]): void {
    const directories = new Set([overlay.target])
    for (const point of mountPoints)
      for (let at = point; at && !directories.has(at); at = parentOf(at)) directories.add(at)
    for (const directory of directories) {
      const real = hostDirectory(directory)
      if (real) this.followTime(overlay, directory, real)
    }
  }

  /**
   * Passes on the host's times to the copies, and removes the unwritten copies of directories that the host no longer
   * has. Returns those that it lacks.
   */
  updateCopies(): [BytePath, Overlay][] {
    const vanished: [BytePath, Overlay][] = []
    for (const [directory, overlay] of this.copies) {
      const real = hostDirectory(directory)
      if (real) this.followTime(overlay, directory, real)
      else vanished.push([directory, overlay])
    }
    for (const [directory, { upper, target }] of vanished) {
      removeMountPoint(upper, below(directory, target))
      this.copies.delete(directory)
      this.times.delete(directory)
    }
    return vanished
  }

  private followTime({ upper, target }: Overlay, directory: BytePath, { mtime }: Stat): void {
    if (this.times.get(directory) === mtime) return
    this.times.set(directory, mtime)
    const relative = below(directory, target)
    inLayer(upper, (layer) => isMarked(layer, relative) && mark(layer, relative, mtime))
  }
}

/** Does nothing if the layer lacks the directory, or cannot be written. */
function inLayer(upper: BytePath, action: (layer: Beneath) => unknown): void {
  tolerate([...UNSEEN, 'ENAMETOOLONG', 'EROFS', 'ENOSPC', 'EDQUOT'], () => Beneath.with(upper, action))
}

/** Only root can give a copy the host's owner. For other users, a copy's owner differs for good. */
function isAlike(real: Stat, own: Stat): boolean {
  return real.mode === own.mode && (process.getuid?.() !== 0 || (real.uid === own.uid && real.gid === own.gid))
}

function hostDirectory(path: BytePath): Stat | undefined {
  const stats = tolerate([...UNSEEN, 'ENAMETOOLONG'], () => statAt(AT_FDCWD, path))
  return stats && typeOf(stats) === constants.S_IFDIR ? stats : undefined
}
