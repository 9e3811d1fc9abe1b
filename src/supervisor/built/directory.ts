// A directory that is built from a list of entries, in the namespace without gates. Commands get each mount in it through
// a gate. For the home directory the daemon makes the list, so whatever else the host has there, or adds later, is absent.
import { constants, mkdirSync, readdirSync } from 'node:fs'
import { Beneath, descriptorPath, openDirectory, openHandle, RESOLVE } from '../../linux/beneath.ts'
import { close } from '../../linux/libc.ts'
import { attachMount, type Namespaces } from '../../linux/mounts/handles.ts'
import { mountFilesystem, refreshOverlay } from '../../linux/mounts/mounts.ts'
import { removeMountPoint } from '../../linux/mounts/points.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, below, innermost, isWithin, native, parentOf } from '../../model/paths.ts'
import { type Gate, gateAbove, isClosed } from '../../model/rules.ts'
import type { HomeEntry } from '../../protocol/home-directory.ts'
import type { Overlay } from '../../protocol/supervisor.ts'
import type { BuiltMounts } from '../keeper/build-mounts.ts'
import { listEntries, type Obstacles } from './listing.ts'
import { makeMount, makeMountPoint, type SkeletonMounts, stateInUpper } from './overlays.ts'
import { LARGEST_COPY, place, prune, statOnHost, typeOf, UNSEEN } from './skeleton.ts'

/** A built directory as the keeper thread hands it to the tracer thread. */
export interface Prepared {
  built: SkeletonMounts
  entries: HomeEntry[]
  /** Present if the supervisor lists the entries itself. */
  obstacles?: Obstacles
}

/**
 * Builds a directory's skeleton and the mounts of the directories that it shows. The skeleton's `root` becomes the lower
 * layer of `overlay`. Call it before that is mounted, because Linux logs a warning for each overlay that is made inside
 * the upper directory of a mounted one.
 */
export function prepareDirectory({ target: path, upper, work }: Overlay, entries: HomeEntry[]): Prepared {
  const layer = `${work}-skeleton`
  mkdirSync(native(layer))
  mountFilesystem('tmpfs', layer, 'mode=700')
  const built: SkeletonMounts = {
    top: path,
    root: openDirectory(layer),
    host: openDirectory(path),
    made: new Map(),
    upper,
    work,
    mounts: new Map(),
    serial: 0,
  }
  for (const entry of entries) {
    const stats = placeEntry(built, entry)
    if (!stats || !needsMount(built, entry, stats)) continue
    if (typeOf(stats) === constants.S_IFDIR) makeMountPoint(built, entry.path)
    const mount = makeMount(built, entry, stats)
    if (mount) built.mounts.set(entry.path, mount)
  }
  return { built, entries }
}

export class BuiltDirectory {
  private readonly built: SkeletonMounts
  private readonly builtMounts: BuiltMounts
  private readonly namespaces: Namespaces
  private readonly obstacles: Obstacles | undefined
  private entries: Map<BytePath, HomeEntry>
  /** The closed entries that have the host's content behind their gates, because a write to one was approved. */
  private readonly filled = new Set<BytePath>()
  /** The mounts that are no longer wanted, and stay because a process is in them. */
  private leftovers: BytePath[] = []
  /** Whether the next `update` must look at the host's directory again. Not every one may, or it would undo a `vacate`. */
  isOutdated = false
  /** The paths that were unmounted for a delete. They stay so until the next look at the host's directory. */
  private readonly vacated = new Set<BytePath>()
  /** The paths whose mounts were removed since the last `removeUnusedMountPoints`. */
  private readonly unmounted: BytePath[] = []

  constructor({ built, entries, obstacles }: Prepared, builtMounts: BuiltMounts, namespaces: Namespaces) {
    // The keeper's descriptor refers to a mount that it has since detached, and no overlay can be made on that.
    close(built.host)
    this.built = { ...built, host: openDirectory(built.top) }
    this.builtMounts = builtMounts
    this.namespaces = namespaces
    this.obstacles = obstacles
    this.entries = new Map(entries.map((entry) => [entry.path, entry]))
    for (const path of [...built.mounts.keys()]) this.attach(path)
  }

  get top(): BytePath {
    return this.built.top
  }

  /** Whether this shows all that the host has, and so must be listed again to follow the host. */
  get isListed(): boolean {
    return this.obstacles !== undefined
  }

  get hasLeftovers(): boolean {
    return this.leftovers.length > 0
  }

  /** The paths that have a mount of their own. */
  get mountPoints(): BytePath[] {
    return [...this.built.mounts.keys()]
  }

  /** The overlays of the shown directories. They lie over live directories, so each command needs them refreshed. */
  get overlays(): BytePath[] {
    return [...this.built.mounts.values()].flatMap(({ overlays }) => overlays)
  }

  /** The files that are mounted because they are too large to copy. One that the host has deleted has no links. */
  get largeFiles(): Stat[] {
    return [...this.built.mounts.values()]
      .flatMap(({ fd, isOverlay }) => (!isOverlay && tolerate(UNSEEN, () => statAt(fd))) || [])
      .filter((stats) => typeOf(stats) === constants.S_IFREG && stats.size > LARGEST_COPY)
  }

  /** Makes the skeleton and the mounts match the entries. `held` returns the paths that processes are in or have open. */
  update(chosen: HomeEntry[] | undefined, held: () => BytePath[]): void {
    const { built, obstacles } = this
    const given = obstacles && this.isOutdated ? listEntries(built.top, obstacles) : chosen
    if (!given && !this.isOutdated && !this.hasLeftovers) return
    if (given || this.isOutdated) this.vacated.clear()
    this.isOutdated = false
    if (given) this.entries = new Map(given.map((entry) => [entry.path, entry]))
    const unwanted = [...built.mounts].flatMap(([path, { inode }]) => {
      const kind = this.entries.get(path)?.kind
      return kind && kind !== 'bare' && statOnHost(built, path)?.inode === inode ? [] : path
    })
    // An open file works without its mount, which would keep the host's new file from every other process.
    const mayStay = unwanted.filter((path) => !(this.isListed && this.isFileMount(path)))
    const busy = mayStay.length > 0 ? held() : []
    this.leftovers = mayStay.filter((path) => busy.some((each) => isWithin(each, path)))
    for (const path of unwanted) if (!this.leftovers.includes(path)) this.detach(path)
    this.unmounted.push(...unwanted.filter((path) => !this.leftovers.includes(path)))

    const isStuck = (path: BytePath): boolean =>
      this.leftovers.some((leftover) => isWithin(path, leftover) || isWithin(leftover, path))
    prune(built, (path) => this.entries.has(path) || isStuck(path))
    const placed = [...this.entries.values()].flatMap((entry) => {
      const wanted =
        this.filled.has(entry.path) && entry.kind === 'closed' ? { ...entry, kind: 'shown' as const } : entry
      const stats = this.leftovers.some((path) => isWithin(entry.path, path)) ? undefined : placeEntry(built, wanted)
      return stats && !built.mounts.has(entry.path) && !isStuck(entry.path) ? { entry: wanted, stats } : []
    })
    this.refresh()
    for (const { entry, stats } of placed)
      if (!this.vacated.has(entry.path) && needsMount(built, entry, stats)) this.mount(entry, stats)
  }

  /** Removes the mount points of the directories that the host no longer has. They would show as empty directories. */
  removeUnusedMountPoints(): void {
    const unused = this.unmounted.splice(0).filter((path) => !this.built.mounts.has(path))
    if (unused.length === 0) return
    for (const path of unused) removeMountPoint(this.built.upper, below(path, this.top))
    this.refresh()
    // What the host put in the place of a mount can be mounted only now that the old gate is gone.
    this.isOutdated ||= this.isListed && unused.some((path) => this.entries.has(path))
  }

  /**
   * Call before a process uses `path`, so that it does not get an old copy of a file that the host has since changed.
   * Returns true if that takes an `update`, because the host has added, replaced or removed an entry.
   */
  catchUpWith(path: BytePath): boolean {
    this.isOutdated ||= this.hasChangedAt(path)
    return this.isOutdated
  }

  private hasChangedAt(path: BytePath): boolean {
    if (!this.obstacles || path === this.top) return false
    let at = path
    while (parentOf(at) !== this.top && this.entries.get(parentOf(at))?.kind !== 'bare') at = parentOf(at)
    const { covered, hidden } = this.obstacles
    if (hidden.includes(at) || covered.some((each) => each.length > this.top.length && isWithin(at, each))) return false
    const [entry, stats, mount] = [this.entries.get(at), statOnHost(this.built, at), this.built.mounts.get(at)]
    if (!entry || !stats) return entry !== stats
    if (mount) return mount.inode !== stats.inode && !this.leftovers.includes(at)
    if (typeOf(stats) !== constants.S_IFREG) return false
    if (needsMount(this.built, entry, stats)) return true
    placeEntry(this.built, entry)
    return false
  }

  /**
   * Returns `wanted` plus a gate for each mount, which exposes the mount to commands, or hides it if it is a leftover.
   */
  withGates(wanted: Gate[]): (Gate & { serial?: number })[] {
    const given = new Map(wanted.map((gate) => [gate.path, gate]))
    const gates = new Map<BytePath, Gate & { serial?: number }>(given)
    for (const [path, { serial }] of this.built.mounts) {
      const { rule = 'allow' } = gateAbove(given, path) ?? {}
      if (isClosed(rule) || rule === 'share') continue
      const isWanted = !this.leftovers.includes(path) || this.showsSomethingIn(path)
      gates.set(path, { ...given.get(path), path, rule: isWanted ? rule : 'hide', serial })
    }
    return [...gates.values()]
  }

  /** Whether the real file behind a gate is only on the host, because the workspace has an empty stand-in for it. */
  isOnlyOnHost(path: BytePath): boolean {
    const entry = this.closedAbove(path)
    if (!entry || this.filled.has(entry.path) || this.built.mounts.has(entry.path)) return false
    return stateInUpper(this.built, entry.path) === 'untouched'
  }

  /** Puts the host's file or directory behind its gate, for a write that was approved. */
  fill(path: BytePath): void {
    const entry = this.closedAbove(path)
    if (!entry || this.filled.has(entry.path)) return
    this.filled.add(entry.path)
    this.update([...this.entries.values()], () => this.leftovers)
  }

  /** Whether a rename from this directory would cross from one mount to another, or move one. */
  crosses(from: BytePath, to: BytePath): boolean {
    const paths = [...this.built.mounts.keys()]
    const mountOf = (path: BytePath): BytePath | undefined => innermost(paths, (each) => each, parentOf(path))
    return mountOf(from) !== mountOf(to) || paths.some((path) => isWithin(path, from))
  }

  /** Whether `path` is one of the user's own files that is a read-only mount only because of its size. */
  isLargeFile(path: BytePath): boolean {
    const stats = this.isListed && this.isFileMount(path) ? statOnHost(this.built, path) : undefined
    return stats !== undefined && typeOf(stats) === constants.S_IFREG && stats.uid === process.getuid?.()
  }

  /** Unmounts a large file, or an overlay from an empty directory, so that it can be deleted. Returns whether it did. */
  vacate(path: BytePath): boolean {
    if (!this.isLargeFile(path) && !this.isEmptyOverlay(path)) return false
    this.detach(path)
    this.vacated.add(path)
    return true
  }

  private isFileMount(path: BytePath): boolean {
    return this.built.mounts.has(path) && this.built.made.get(path)?.type === constants.S_IFREG
  }

  private isEmptyOverlay(path: BytePath): boolean {
    if (!this.built.mounts.get(path)?.isOverlay) return false
    const names = Beneath.with(descriptorPath(this.builtMounts.openRoot), (view) =>
      readdirSync(view.inside(below(path, '/'))),
    )
    return names.length === 0
  }

  private closedAbove(path: BytePath): HomeEntry | undefined {
    let at = path
    while (isWithin(at, this.built.top) && !this.entries.has(at)) at = parentOf(at)
    const entry = this.entries.get(at)
    return entry?.kind === 'closed' ? entry : undefined
  }

  private showsSomethingIn(directory: BytePath): boolean {
    return [...this.entries.values()].some(({ path, kind }) => kind === 'shown' && isWithin(path, directory))
  }

  private mount(entry: HomeEntry, stats: Stat): void {
    const { path } = entry
    const { built, builtMounts } = this
    const makePoint = (view: Beneath): boolean => makeMountPoint(built, path, view) ?? true
    // This fails if the workspace has made its own parent directory. The host's entry must then wait for the next
    // start.
    const hasPoint =
      typeOf(stats) !== constants.S_IFDIR ||
      tolerate(UNSEEN, () => Beneath.with(descriptorPath(builtMounts.openRoot), makePoint))
    const mount = hasPoint ? makeMount(built, entry, stats) : undefined
    if (!mount) return
    built.mounts.set(path, mount)
    this.attach(path)
  }

  private attach(path: BytePath): void {
    const { fd = -1 } = this.built.mounts.get(path) ?? {}
    const point = openHandle(this.builtMounts.openRoot, below(path, '/'), RESOLVE.beneath, constants.O_NOFOLLOW)
    // The host may have changed the entry's type. The next update tries again.
    const attach = (): boolean => this.inOpen(() => attachMount(fd, point)) ?? true
    const isAttached = point >= 0 && tolerate(['ENOTDIR', 'EINVAL', 'ENOENT'], attach)
    if (point >= 0) close(point)
    if (isAttached) return
    this.built.mounts.delete(path)
    close(fd)
  }

  private detach(path: BytePath): void {
    const { fd = -1 } = this.built.mounts.get(path) ?? {}
    this.inOpen(() => this.namespaces.detach(fd))
    close(fd)
    this.built.mounts.delete(path)
  }

  private refresh(): void {
    this.inOpen(() => refreshOverlay(this.built.top))
  }

  private inOpen(action: () => unknown): void {
    const { open, host } = this.builtMounts.namespaces
    this.namespaces.visit(open, host, action)
  }
}

/** Adds an entry to the skeleton. Returns the host's metadata, or undefined if the host has since removed the path. */
function placeEntry(built: SkeletonMounts, entry: HomeEntry): Stat | undefined {
  const stats = statOnHost(built, entry.path)
  return stats && tolerate(UNSEEN, () => place(built, entry, stats) ?? stats)
}

/** Whether an entry needs a mount of its own. A closed directory gets one only once the workspace has written in it. */
function needsMount(built: SkeletonMounts, { path, kind, isReadOnly }: HomeEntry, stats: Stat): boolean {
  const isBoundFile = typeOf(stats) === constants.S_IFREG && (isReadOnly || stats.size > LARGEST_COPY)
  if (kind === 'bare' || !(isBoundFile || typeOf(stats) === constants.S_IFDIR)) return false
  const state = stateInUpper(built, path)
  return state === 'written' || (state === 'untouched' && kind === 'shown')
}
