// Gates are the mounts that enforce rules. The tracer's thread changes them, so no traced call sees them half done.

import { constants, mkdirSync, writeFileSync } from 'node:fs'
import { descriptorPath, openDirectory, openHandle, RESOLVE } from '../../linux/beneath.ts'
import { AT_FDCWD, close } from '../../linux/libc.ts'
import { cloneMount, Namespaces } from '../../linux/mounts/handles.ts'
import { refreshOverlay } from '../../linux/mounts/mounts.ts'
import { listPids, pathsHeld } from '../../linux/processes/processes.ts'
import { mountIdOf, type Stat } from '../../linux/stat.ts'
import { tolerate } from '../../model/errors.ts'
import { type BytePath, below, child, innermost, isWithin, native } from '../../model/paths.ts'
import { type Gate, gateAbove, isClosed, isRestricted } from '../../model/rules.ts'
import type { HomeEntry } from '../../protocol/home-directory.ts'
import type { MountPlan } from '../../protocol/supervisor.ts'
import { BuiltDirectories } from '../built/directories.ts'
import type { BuiltMounts } from '../keeper/build-mounts.ts'
import { CopyUp } from './copy-up.ts'
import { handleOn, statOf, typeOf } from './handles.ts'
import { Masks } from './masks.ts'
import { GateMounter, type MountedGate } from './mounter.ts'

export class Gates {
  /**
   * Root directories of the workspace without gates, and of the host. A file opened through `openReadOnly` or
   * `hostReadOnly` cannot be written.
   */
  readonly views: { open: number; openReadOnly: number; hostReadOnly: number }
  readonly built: BuiltDirectories
  readonly masks: Masks
  readonly copyUp: CopyUp
  private readonly namespaces = new Namespaces()
  private readonly builtMounts: BuiltMounts
  private readonly roots: { host: number; gated: number }
  private readonly mounter: GateMounter
  private readonly standing = new Map<BytePath, MountedGate>()
  private readonly asksToRead: boolean
  private wanted: Gate[] = []
  private leftovers = false

  constructor(builtMounts: BuiltMounts, { overlays, home, recordReads, hostRoot = '/' }: MountPlan) {
    this.asksToRead = recordReads
    const { host, open, gated } = builtMounts.namespaces
    this.builtMounts = builtMounts
    this.roots = {
      host: this.within(host, () => openDirectory(hostRoot)),
      gated: this.within(gated, () => openDirectory('/')),
    }
    this.views = {
      open: builtMounts.openRoot,
      openReadOnly: this.within(open, () => cloneMount(builtMounts.openRoot, { readOnly: true })),
      hostReadOnly: cloneMount(this.roots.host, { readOnly: true }),
    }
    this.built = new BuiltDirectories(builtMounts, this.namespaces)
    this.copyUp = new CopyUp({ overlays, home }, this)
    const covered = { viewOf: (path: BytePath) => this.behind(path), statOf: (path: BytePath) => this.original(path) }
    this.masks = this.within(open, () => new Masks(covered))
    const { namespaces, roots, masks, standing, asksToRead } = this
    this.mounter = new GateMounter({ builtMounts, namespaces, roots, masks, standing, asksToRead })
  }

  /** The nearest gate at or above a path, if it restricts or shares it. */
  at(path: BytePath): Gate | undefined {
    const gate = gateAbove(this.standing, path)
    return gate?.rule === 'allow' ? undefined : gate
  }

  /** Whether some gate remains only because a process is still inside it, or has a mount for an earlier rule. */
  get hasLeftovers(): boolean {
    return this.leftovers
  }

  /** Whether a restricting gate has no mount although the host has its path, which an overlay may be yet to show. */
  get hasUnmounted(): boolean {
    return this.wanted.some(
      ({ path, rule }) =>
        isRestricted(rule) && !this.standing.has(path) && statOf(handleOn(this.roots.host, below(path, '/'))),
    )
  }

  /**
   * Whether a process would look up `path` from a mount that was made for an earlier rule. `start` is the link in /proc
   * to the directory where the lookup begins.
   */
  strands(start: BytePath, path: BytePath): boolean {
    if (!this.leftovers) return false
    const outdated = [...this.standing.values()].flatMap((gate) => (isWithin(path, gate.path) ? gate.outdated : []))
    const handle = outdated.length > 0 ? openHandle(AT_FDCWD, start, RESOLVE.anywhere, 0) : -1
    if (handle < 0) return false
    const mount = mountIdOf(handle)
    close(handle)
    return outdated.includes(mount)
  }

  /** The root directory, of the host or of the workspace, under which the real file behind a gate is found. */
  behind(path: BytePath): number {
    return this.built.home?.isOnlyOnHost(path) ? this.views.hostReadOnly : this.views.open
  }

  /** The host's root with its own mounts, for asking what the user may do there. Never open a file through it. */
  get hostRoot(): number {
    return this.roots.host
  }

  /** Whether a rule has a gate at or below a directory. */
  pins(directory: BytePath): boolean {
    return this.wanted.some(({ path }) => this.standing.has(path) && isWithin(path, directory))
  }

  /**
   * Returns whether the rule at `path` is to ask, and if so makes the name appear in its mask. A program may stat a
   * file before it opens it, and only the open can raise a question.
   */
  expect(path: BytePath): boolean {
    const gate = gateAbove(this.standing, path)
    if (gate?.rule !== 'ask' || !this.asksToRead) return false
    if (gate.mask && gate.type === constants.S_IFDIR) this.masks.expect(gate.mask, gate.path, path)
    return true
  }

  /** Removes a built directory's mount from an empty directory or a large file. Call it before a delete, which it blocks. */
  vacate(path: BytePath): void {
    if (this.built.at(path)?.vacate(path)) this.update()
  }

  /** Drops the cached names of the overlay that shows `path`. `target` is the top of the plan's overlay around it. */
  refreshOverlayAt(path: BytePath, target: BytePath): void {
    const top = innermost([target, ...this.built.overlays], (each) => each, path) ?? target
    this.within(this.builtMounts.namespaces.open, () => refreshOverlay(top))
  }

  anyBelow(directory: BytePath, orAt = true): boolean {
    return [...this.standing.keys()].some((path) => isWithin(path, directory) && (orAt || path !== directory))
  }

  /** Fills the mask of a directory whose rule is `ask` with all its names, once a listing has been approved. */
  showNames(directory: BytePath): void {
    const gate = gateAbove(this.standing, directory)
    for (const mask of gate ? [gate.mask, gate.formerMask] : [])
      if (gate && mask) this.masks.showNames(mask, gate.path, directory, 10_000)
  }

  /** The size that a process in the workspace sees. */
  shownSize(path: BytePath): number | undefined {
    return statOf(handleOn(this.roots.gated, below(path, '/')))?.size
  }

  /** Gives a file's stand-in in its mask the size, mode and time of the real file, and returns that size. */
  refresh(path: BytePath, from: 'host' | 'workspace'): number | undefined {
    const stats = statOf(handleOn(from === 'host' ? this.roots.host : this.views.open, below(path, '/')))
    const { mask, rule, path: top = '' } = (this.at(path) ?? {}) as Partial<MountedGate>
    if (stats && mask && rule === 'ask') this.masks.resemble(child(mask, below(path, top)), path, stats)
    return stats?.size
  }

  /**
   * Makes the mounts match the `given` gates, and returns the gates that are new. Without `given`, it mounts those of
   * the last call again where an edit removed their mount or created their path.
   */
  update(given = this.wanted, home?: HomeEntry[]): Gate[] {
    this.wanted = given
    this.copyUp.forget()
    const wanted: (Gate & Pick<MountedGate, 'serial'>)[] = this.built.update(given, home, () => this.pathsHeld())
    const lingering: typeof wanted = this.lingering(wanted)
    const unshared: Gate[] = []
    const fresh = new Map<BytePath, MountedGate>()
    const present = new Set<BytePath>()
    for (const gate of [...wanted, ...lingering].sort((a, b) => a.path.length - b.path.length)) {
      const type = this.typeAt(gate)
      if (type === undefined) continue
      present.add(gate.path)
      const old = this.standing.get(gate.path)
      const isSame =
        old?.rule === gate.rule && old.standIn === gate.standIn && (gate.serial ?? old.serial) === old.serial
      if (isSame && this.mounter.isInPlace(old)) continue
      // The host has replaced a file that is mounted, and Linux mounts nothing on top of a deleted one.
      if (old?.type === constants.S_IFREG && old.serial && gate.serial && old.serial !== gate.serial)
        this.mounter.uncover({ ...old, mounts: old.mounts.splice(0) })
      const isOutdated = old && old.rule !== gate.rule && old.rule !== 'allow' && type === constants.S_IFDIR
      const outdated = isOutdated ? old.mounts.map((handle) => mountIdOf(handle)) : (old?.outdated ?? [])
      if (old?.rule === 'share' && gate.rule !== 'share') unshared.push(this.mounter.unshare(old))
      fresh.set(gate.path, {
        mounts: [],
        covered: [],
        ...old,
        ...gate,
        standIn: gate.standIn,
        isFolder: gate.isFolder,
        type,
        mask: undefined,
        outdated,
        formerMask: isOutdated && !isClosed(gate.rule) ? old.mask : undefined,
      })
    }
    const obsolete = [...this.standing.values()].filter(({ path }) => !present.has(path))
    for (const [path, gate] of fresh) this.standing.set(path, gate)
    for (const { path } of obsolete) this.standing.delete(path)
    for (const gate of obsolete) if (gate.rule === 'share') unshared.push(this.mounter.unshare(gate))
    this.leftovers = lingering.length > 0 || [...this.standing.values()].some(({ outdated }) => outdated.length > 0)
    try {
      // Mount the new gates before removing the old, so that no path is unprotected in between.
      const directories = [...fresh.values()].filter(({ type }) => type === constants.S_IFDIR)
      for (const gate of fresh.values())
        this.mounter.cover(
          gate,
          obsolete,
          directories.some((outer) => outer !== gate && isWithin(gate.path, outer.path)),
        )
    } catch (error) {
      // Type 0 makes `isInPlace` false, so the next update tries these gates again.
      for (const gate of fresh.values()) gate.type = 0
      for (const gate of obsolete) this.standing.set(gate.path, gate)
      throw error
    }
    for (const { path, formerMask } of fresh.values()) if (formerMask) this.showNames(path)
    for (const gate of obsolete.reverse()) this.mounter.uncover(gate)
    this.built.removeUnusedMountPoints()
    // A gate that permits access is mounted only in the topmost layer, so it was unmounted along with an obsolete gate
    // around it. Another update puts it back.
    return [...fresh.values(), ...unshared, ...(obsolete.some(({ path }) => this.anyBelow(path)) ? this.update() : [])]
  }

  /**
   * Returns the directory gates that are no longer wanted but have a process inside, with the rule of their
   * surroundings. They stay mounted, because a process on a detached mount has no path and no way back.
   */
  private lingering(gates: Gate[]): Gate[] {
    const wanted = new Map(gates.map((gate) => [gate.path, gate]))
    const directories = [...this.standing.values()].filter(({ type }) => type === constants.S_IFDIR)
    const watched = directories.filter(({ path, outdated }) => !wanted.has(path) || outdated.length > 0)
    const held = watched.length > 0 ? this.pathsHeld() : []
    return watched.flatMap((gate) => {
      const { path } = gate
      if (held.some((each) => isWithin(each, path)))
        return wanted.has(path) ? [] : { path, rule: gateAbove(wanted, path)?.rule ?? 'allow' }
      gate.outdated = []
      return []
    })
  }

  private pathsHeld(): BytePath[] {
    const proc = `/proc/${this.builtMounts.init}/root/proc`
    return listPids(proc).flatMap((pid) => pathsHeld(`${proc}/${pid}`))
  }

  /** Stats the file behind a gate. An empty file of mode 0 is only a placeholder, so the host's file is used then. */
  private original(path: BytePath): Stat | undefined {
    const own = statOf(handleOn(this.behind(path), below(path, '/')))
    return own?.mode === constants.S_IFREG && own.size === 0 ? statOf(handleOn(this.roots.host, below(path, '/'))) : own
  }

  /** The file type of a gate's mount point, or undefined if there is nothing to mount on. */
  private typeAt({ path, rule }: Gate): number | undefined {
    const isShared = rule === 'share' || this.wanted.some((gate) => gate.rule === 'share' && isWithin(path, gate.path))
    const type = typeOf(handleOn(isShared ? this.roots.host : this.views.open, below(path, '/')))
    if (type === undefined || rule !== 'share' || !isWithin(path, '/run')) return type
    // The workspace has its own /run, so the mount point must be created. A symlink on the way would lead elsewhere.
    const place = descriptorPath(this.views.open) + path
    for (let end = path.indexOf('/', 1); end > 0; end = path.indexOf('/', end + 1)) {
      const parent = typeOf(handleOn(this.views.open, path.slice(1, end)))
      if (parent === undefined) mkdirSync(native(descriptorPath(this.views.open) + path.slice(0, end)))
      else if (parent !== constants.S_IFDIR) return undefined
    }
    tolerate(['EEXIST'], () =>
      type === constants.S_IFDIR ? mkdirSync(native(place)) : writeFileSync(native(place), '', { flag: 'wx' }),
    )
    return type
  }

  /** Runs `action` in a mount namespace. The thread then returns to the host's, where its paths in /proc work. */
  private within<T>(namespace: number, action: () => T): T {
    return this.namespaces.visit(namespace, this.builtMounts.namespaces.host, action)
  }
}
