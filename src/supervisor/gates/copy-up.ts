// Copies up the entries that overlayfs will not. A user namespace maps one user and one group, and the kernel's own
// copy-up fails with EOVERFLOW for a file or directory that has another. The copy gets the mapped user and group, and an
// apply restores the host's group.
import * as fs from 'node:fs'
import { Beneath, descriptorPath } from '../../linux/beneath.ts'
import { Editor, openFile, setMetadata, setMetadataAt } from '../../linux/editor.ts'
import { keepingMtime, setMtime } from '../../linux/files.ts'
import { type Found, lookUp } from '../../linux/lookup.ts'
import { mark } from '../../linux/mounts/points.ts'
import { readLink } from '../../linux/processes/processes.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { PATH_DEPTH } from '../../model/limits.ts'
import { type BytePath, below, child, innermost, nameOf, native, parentOf } from '../../model/paths.ts'
import type { MountPlan, Overlay, Tag } from '../../protocol/supervisor.ts'
import type { Gates } from './gates.ts'
import { MarkedDirectories } from './marked-directories.ts'

const { S_IFMT, S_IFDIR, S_IFLNK, S_IFREG, O_WRONLY, O_CREAT, O_EXCL, W_OK } = fs.constants
/** After these errors the call goes ahead, and the kernel gives the process its own answer. */
const LEFT_TO_KERNEL = [
  ...VANISHED,
  'EACCES',
  'EPERM',
  'EROFS',
  'EEXIST',
  'EOVERFLOW',
  'ENAMETOOLONG',
  'ENOSPC',
  'EDQUOT',
  'EIO',
]

/** How long a directory's state is remembered. The host can change a live directory unseen. */
const REMEMBER_MS = 1000

export class CopyUp {
  /** Called before an overlay looks again. It must close the tracer's own descriptors of the workspace's directories. */
  closeDirectories = (): void => undefined
  private readonly mapsEveryId = fs.readFileSync('/proc/self/gid_map', 'latin1').includes('4294967295')
  /** If every id is mapped, only the home directory's overlay needs this, for its mount points. */
  private readonly overlays: Overlay[]
  private readonly live: Overlay[]
  private readonly marked: MarkedDirectories
  private latestStep: Tag = 0
  private readonly gates: Gates
  /** For each directory that was looked at lately, whether entries can be written in it. */
  private readonly ready = new Map<BytePath, boolean>()
  private since = 0
  private readonly uid = process.getuid?.()
  private readonly gid = process.getegid?.()

  constructor({ overlays, home }: Pick<MountPlan, 'overlays' | 'home'>, gates: Gates) {
    this.overlays = this.mapsEveryId && !home ? [] : overlays
    this.live = overlays.filter(({ live }) => live)
    this.gates = gates
    this.marked = new MarkedDirectories(gates.views.open)
  }

  /** Call for each traced call. At a step's first one, the marked directories catch up with the host. */
  heardFrom(step: Tag): void {
    if (step <= this.latestStep) return
    this.latestStep = step
    this.forget()
    for (const overlay of this.live) {
      const built = this.gates.built.at(overlay.target)
      this.marked.followTimes(overlay, built?.top === overlay.target ? built.mountPoints : [])
    }
    const vanished = this.marked.updateCopies()
    if (vanished.length > 0) this.closeDirectories()
    for (const [directory, { target }] of vanished) this.gates.refreshOverlayAt(directory, target)
  }

  /**
   * Copies up the directories on the way to a path. Call it before any use of the path, even a read, because a directory
   * can no longer be copied up while a process is in it or has something in it open.
   */
  directoriesTo({ path, type }: Pick<Found, 'path' | 'type'>): void {
    if (this.overlays.length === 0) return
    if (performance.now() - this.since > REMEMBER_MS) this.forget()
    const directory = type === 'dir' ? path : parentOf(path)
    const overlay = this.ready.has(directory) ? undefined : this.overlayOf(directory)
    if (overlay) this.prepare(overlay, directory)
  }

  /** Copies up a file or symlink that is about to be changed, renamed or linked. Call it once the gates allow that. */
  entry(path: BytePath): void {
    const overlay = this.overlayOf(path)
    const stats = overlay && this.statOf(path)
    if (!overlay || !stats) return
    if ((stats.mode & S_IFMT) === S_IFDIR) {
      if (this.prepare(overlay, path)) this.marked.unmark(overlay, path)
      return
    }
    if (this.isMapped(stats) || !this.mayChange(path, stats) || statInUpper(overlay, path)) return
    // Renaming the copy over a gate would unmount the gate.
    if (this.gates.at(path) || this.gates.anyBelow(path) || !this.prepare(overlay, parentOf(path))) return
    this.inView((view) => replaceWithCopy(view, below(path, '/'), stats))
  }

  /** Replaces the read-only mount of a large file with a copy that can be changed. Returns whether `path` was one. */
  largeFile(path: BytePath): boolean {
    if (!this.gates.built.at(path)?.isLargeFile(path) || this.gates.at(path)) return false
    const stats = this.statOf(path)
    if (stats) this.inView((view) => replaceWithCopy(view, below(path, '/'), stats, () => this.gates.vacate(path)))
    return true
  }

  forget(): void {
    this.ready.clear()
    this.since = performance.now()
  }

  /** Returns whether entries can now be written in `directory`. */
  private prepare(overlay: Overlay, directory: BytePath): boolean {
    // Looking at every parent takes quadratic time, and nothing below this depth can be stored anyway.
    const stored = below(directory, overlay.target).split('/', PATH_DEPTH).join('/')
    return stored === '' || this.prepareFromTop(overlay, child(overlay.target, stored))
  }

  private prepareFromTop(overlay: Overlay, directory: BytePath): boolean {
    if (directory === overlay.target) return true
    const isReady =
      this.ready.get(directory) ??
      (this.prepareFromTop(overlay, parentOf(directory)) && this.copyDirectory(overlay, directory))
    this.ready.set(directory, isReady)
    return isReady
  }

  /** An overlay has no call for this. So make the directory in the upper layer, and have the overlay look again. */
  private copyDirectory(overlay: Overlay, directory: BytePath): boolean {
    const stats = this.statOf(directory)
    if (!stats || (stats.mode & S_IFMT) !== S_IFDIR) return false
    this.marked.follow(overlay, directory, stats)
    if (this.isMapped(stats)) return true
    const copy = statInUpper(overlay, directory)
    if (copy && !this.isMapped(copy)) return true
    if (!copy && !(this.mayChange(directory, stats) && this.makeInUpper(overlay, directory, stats))) return false
    this.closeDirectories()
    this.gates.refreshOverlayAt(directory, overlay.target)
    const now = this.statOf(directory)
    return now !== undefined && this.isMapped(now)
  }

  private makeInUpper(overlay: Overlay, directory: BytePath, { mode, mtime }: Stat): boolean {
    const make = (view: Beneath, upper: Beneath): boolean => {
      const settle = (at: BytePath, time: string): void => {
        if (!overlay.live) return
        // The host may remove a live directory, and the copy would then look like the workspace's work. So it is marked.
        mark(upper, below(at, overlay.target), time)
        this.marked.addCopy(overlay, at)
      }
      const missing: BytePath[] = []
      for (let at = parentOf(directory); !statInUpper(overlay, at); at = parentOf(at)) missing.unshift(at)
      for (const at of missing) {
        const time = this.statOf(at)?.mtime ?? mtime
        // The kernel can copy these up itself, and does when their time is set.
        setMtime(view.at(below(at, '/')), time)
        settle(at, time)
      }
      const relative = below(directory, overlay.target)
      keepingMtime(upper, parentOf(relative), () => fs.mkdirSync(native(upper.at(relative))))
      setMetadataAt(upper.at(relative), { mode: mode & 0o7777, mtime })
      settle(directory, mtime)
      return true
    }
    return this.inView((view) => Beneath.with(overlay.upper, (upper) => make(view, upper))) ?? false
  }

  private isMapped({ uid, gid }: Stat): boolean {
    return this.mapsEveryId || (uid === this.uid && gid === this.gid)
  }

  /** The copy will be this user's, which must not give them a right that they lack on the host. */
  private mayChange(path: BytePath, { uid }: Stat): boolean {
    return uid === this.uid || lookUp(this.gates.views.open, path, false, W_OK).allowed
  }

  private overlayOf(path: BytePath): Overlay | undefined {
    const overlay = innermost(this.overlays, ({ target }) => target, path)
    return this.mapsEveryId && overlay?.target !== this.gates.built.home?.top ? undefined : overlay
  }

  private statOf(path: BytePath): Stat | undefined {
    return tolerate([...LEFT_TO_KERNEL, 'ENOTCONN', 'ESTALE'], () => statAt(this.gates.views.open, below(path, '/')))
  }

  private inView<T>(action: (view: Beneath) => T): T | undefined {
    return tolerate(LEFT_TO_KERNEL, () => Beneath.with(descriptorPath(this.gates.views.open), action))
  }
}

function statInUpper({ upper, target }: Overlay, path: BytePath): Stat | undefined {
  const relative = below(path, target)
  return tolerate(LEFT_TO_KERNEL, () =>
    Beneath.with(upper, (layer) => statAt(layer.directory(parentOf(relative)), nameOf(relative))),
  )
}

/** Renames a copy over a file or symlink. That only covers the lower entry, so it needs no copy-up. */
function replaceWithCopy(view: Beneath, path: BytePath, { mode, mtime }: Stat, beforeRename?: () => void): void {
  const metadata = { mode: mode & 0o7777, mtime }
  const target = (mode & S_IFMT) === S_IFLNK ? readLink(view.at(path)) : undefined
  if (target)
    new Editor(view, { live: true }).apply({ op: 'place', path, metadata: { type: 'link', target, ...metadata } })
  const source = (mode & S_IFMT) === S_IFREG ? openFile(view, path) : undefined
  if (source === undefined) return
  const draft = child(parentOf(path), `.pawl-${process.pid}.copy`)
  let copy: number | undefined
  try {
    copy = view.openFile(draft, O_WRONLY | O_CREAT | O_EXCL, 0o600)
    fs.copyFileSync(descriptorPath(source), descriptorPath(copy))
    setMetadata(copy, { type: 'dir', ...metadata })
    beforeRename?.()
    fs.renameSync(native(view.at(draft)), native(view.at(path)))
  } finally {
    for (const fd of [source, copy]) if (fd !== undefined) fs.closeSync(fd)
    if (copy !== undefined) fs.rmSync(native(view.at(draft)), { force: true })
  }
}
