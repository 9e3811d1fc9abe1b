// Mounts and unmounts single gates. `Gates` decides which ones must stand.

import { constants } from 'node:fs'
import { openHandle, RESOLVE } from '../../linux/beneath.ts'
import { AT_EMPTY_PATH, check, close } from '../../linux/libc.ts'
import { attachMount, cloneMount, type Namespaces } from '../../linux/mounts/handles.ts'
import { makeReadOnly } from '../../linux/mounts/mounts.ts'
import { mountIdOf } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, below, isWithin, readable } from '../../model/paths.ts'
import { type Gate, isClosed, isRestricted } from '../../model/rules.ts'
import type { BuiltMounts } from '../keeper/build-mounts.ts'
import { handleOn } from './handles.ts'
import type { Masks } from './masks.ts'

/** A file that even root cannot read. It masks closed files for root, who could read an ordinary file of any mode. */
const UNREADABLE_EVEN_BY_ROOT = '/proc/sys/vm/drop_caches'

/** A gate that is in force, with the mounts that were made for it. */
export interface MountedGate extends Gate {
  /** For a gate that exposes a mount of the home directory, the serial number of that mount. */
  serial?: number | undefined
  type: number
  /** The name in `Masks` of the file or directory that covers the path. */
  mask: BytePath | undefined
  /** Descriptors of the mounts that were made for this gate, the latest last. */
  mounts: number[]
  /** Descriptors of the directories that those mounts cover. A process that was inside one still sees its content. */
  covered: number[]
  /** The ids of this gate's mounts that were made for an earlier rule. */
  outdated: bigint[]
  /** The mask of the earlier rule. A process that is still inside it stats the mask's entries before it opens. */
  formerMask?: BytePath | undefined
}

interface MounterDependencies {
  builtMounts: BuiltMounts
  namespaces: Namespaces
  /** The root directories of the host, and of the workspace with its gates. */
  roots: { host: number; gated: number }
  masks: Masks
  /** The gates that are in force, by path. */
  standing: ReadonlyMap<BytePath, MountedGate>
  /** Whether reads are traced, so that one can raise a question. */
  asksToRead: boolean
}

export class GateMounter {
  private readonly parts: MounterDependencies

  constructor(parts: MounterDependencies) {
    this.parts = parts
  }

  /**
   * Makes the mounts of a path that is no longer shared read-only. Returns it as a restricting gate, because a file
   * that is already open for writing still leads to the host.
   */
  unshare({ path, mounts }: MountedGate): Gate {
    this.within(this.parts.builtMounts.namespaces.gated, () => {
      for (const mount of mounts) tolerate(['EBUSY', 'EINVAL'], () => makeReadOnly('', mount, AT_EMPTY_PATH))
    })
    return { path, rule: 'read-only' }
  }

  /**
   * Mounts a gate in every layer that a process can be in: the one that its path leads to, and the directories that
   * gates above it cover.
   */
  cover(gate: MountedGate, obsolete: MountedGate[], cameWithOuter: boolean): void {
    const above = [...this.parts.standing.values(), ...obsolete].filter(
      ({ path }) => path !== gate.path && isWithin(gate.path, path),
    )
    for (const outer of above) if (outer.mask) this.parts.masks.showName(outer.mask, outer.path, gate.path)
    const layers = above.flatMap(({ path, covered }) =>
      covered.map((layer): [number, BytePath] => [layer, below(gate.path, path)]),
    )
    if (!isRestricted(gate.rule)) layers.length = 0
    if (!cameWithOuter) layers.push([this.parts.roots.gated, below(gate.path, '/')])
    for (const [layer, path] of layers) {
      const place = handleOn(layer, path)
      if (place === undefined) continue
      const mount = this.assemble(gate)
      // Mounting fails in a layer that an earlier change detached. That is safe, as no process can enter it any more.
      const gone = layer === this.parts.roots.gated ? [] : ['ENOENT', 'EINVAL']
      if (
        !tolerate(gone, () =>
          this.within(this.parts.builtMounts.namespaces.gated, () => attachMount(mount, place) ?? true),
        )
      ) {
        for (const fd of [mount, place]) close(fd)
        continue
      }
      gate.mounts.push(mount)
      if (gate.type === constants.S_IFDIR) gate.covered.push(place)
      else close(place)
      for (const inner of this.inside(gate, true)) {
        const own = handleOn(mount, below(inner.path, gate.path))
        if (own !== undefined) inner.mounts.push(own)
      }
    }
  }

  uncover({ mounts, covered }: MountedGate): void {
    this.within(this.parts.builtMounts.namespaces.gated, () => {
      for (const mount of mounts.toReversed()) this.parts.namespaces.detach(mount)
    })
    for (const fd of [...mounts, ...covered]) close(fd)
  }

  /** Builds a gate's mount with the gates inside it already attached, so that they all appear at once. */
  private assemble(gate: MountedGate): number {
    const { open } = this.parts.builtMounts.namespaces
    const mount = this.source(gate)
    const inner = this.inside(gate, false)
    if (inner.length === 0) return mount
    const stage = this.handle(this.parts.masks.root, this.parts.masks.directory())
    this.within(open, () => attachMount(mount, stage))
    for (const each of inner) {
      if (gate.mask) this.parts.masks.showName(gate.mask, gate.path, each.path)
      const place = handleOn(mount, below(each.path, gate.path))
      if (place === undefined) continue
      const part = this.assemble(each)
      this.within(open, () => attachMount(part, place))
      for (const fd of [part, place]) close(fd)
    }
    const whole = this.within(open, () => cloneMount(mount))
    this.within(open, () => this.parts.namespaces.detach(mount))
    for (const fd of [mount, stage]) close(fd)
    return whole
  }

  /** Makes the detached mount for one gate: a bind of the host's or the workspace's own path, or else a mask. */
  private source(gate: MountedGate): number {
    const { host, open } = this.parts.builtMounts.namespaces
    const clone = (namespace: number, root: number, path: BytePath, how: Parameters<typeof cloneMount>[1]): number => {
      const handle = this.handle(root, path.replace(/^\//, ''))
      try {
        return this.within(namespace, () => cloneMount(handle, how))
      } finally {
        close(handle)
      }
    }
    if (gate.rule === 'share') return clone(host, this.parts.roots.host, gate.path, { deep: false })
    if (!isClosed(gate.rule) && gate.standIn === undefined)
      return clone(open, this.parts.builtMounts.openRoot, gate.path, { readOnly: gate.rule !== 'allow' })
    const isDirectory = gate.type === constants.S_IFDIR
    const asks = gate.rule === 'ask' && this.parts.asksToRead
    if (!isDirectory && !asks && gate.standIn === undefined && process.getuid?.() === 0) {
      const mount = tolerate(VANISHED, () =>
        clone(open, this.parts.builtMounts.openRoot, UNREADABLE_EVEN_BY_ROOT, { readOnly: true }),
      )
      if (mount !== undefined) return mount
    }
    if (!gate.mask) {
      gate.mask = isDirectory ? this.parts.masks.directory() : this.parts.masks.file(gate.standIn)
      if (isDirectory && asks && !gate.isFolder) this.parts.masks.showNames(gate.mask, gate.path)
      if (asks) this.parts.masks.resemble(gate.mask, gate.path)
    }
    return clone(open, this.parts.masks.root, gate.mask, { deep: false, readOnly: true })
  }

  private inside({ path }: Gate, deep: boolean): MountedGate[] {
    const all = [...this.parts.standing.values()].filter((other) => other.path !== path && isWithin(other.path, path))
    return deep ? all : all.filter((gate) => !all.some((other) => other !== gate && isWithin(gate.path, other.path)))
  }

  isInPlace({ path, mounts, type }: MountedGate): boolean {
    const handle = type === 0 ? undefined : handleOn(this.parts.roots.gated, below(path, '/'))
    if (handle === undefined) return false
    const found = mountIdOf(handle)
    close(handle)
    return mounts.some((mount) => mountIdOf(mount) === found)
  }

  private handle(root: number, path: BytePath): number {
    return check(openHandle(root, path, RESOLVE.beneath, constants.O_NOFOLLOW), `open ${readable(path)}`)
  }

  /** Runs `action` in a mount namespace. The thread then returns to the host's, where its paths in /proc work. */
  private within<T>(namespace: number, action: () => T): T {
    return this.parts.namespaces.visit(namespace, this.parts.builtMounts.namespaces.host, action)
  }
}
