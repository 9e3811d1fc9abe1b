// Keeps the replicas of the host's directories up to date, as the host adds, replaces and removes their entries.
import { constants, rmdirSync, unlinkSync } from 'node:fs'
import { descriptorPath, openDirectory, openHandle, RESOLVE } from '../../linux/beneath.ts'
import { close } from '../../linux/libc.ts'
import { attachMount, cloneMount, Namespaces } from '../../linux/mounts/handles.ts'
import { refreshOverlay } from '../../linux/mounts/mounts.ts'
import type { Stat } from '../../linux/stat.ts'
import { type BytePath, below, child, native } from '../../model/paths.ts'
import type { BuiltMounts } from '../keeper/build-mounts.ts'
import { addEntry, type Entry, mountEntry, namesIn, type Replica, typeOf, withEntry, withStaged } from './view.ts'

const { S_IFDIR, S_IFLNK, S_IFREG, O_NOFOLLOW } = constants

/** A replica's mount in one namespace. The handle still reaches the replica if a gate covers it later. */
interface Place {
  namespace: number
  directory: number
}

export class Replicas {
  private readonly namespaces = new Namespaces()
  private readonly places: Map<Replica, Place[]>
  /** The overlays that this class has mounted, which the keeper does not know of and so does not refresh. */
  readonly overlays = new Set<BytePath>()
  private readonly builtMounts: BuiltMounts
  private readonly stage: BytePath
  private readonly hasGates: (path: BytePath) => boolean

  /** Call before any gate is mounted. */
  constructor(builtMounts: BuiltMounts, stage: BytePath, hasGates: (path: BytePath) => boolean) {
    this.builtMounts = builtMounts
    this.stage = stage
    this.hasGates = hasGates
    const { open, gated } = builtMounts.namespaces
    const placesOf = ({ path }: Replica): Place[] =>
      [open, gated].flatMap((namespace) => {
        const root = this.within(namespace, () => openDirectory('/'))
        const directory = openHandle(root, below(path, '/') || '.', RESOLVE.beneath)
        close(root)
        return directory < 0 ? [] : { namespace, directory }
      })
    this.places = new Map(builtMounts.replicas.map((replica) => [replica, placesOf(replica)]))
  }

  /** Copies the host's changes into every replica. True if an entry changed, which may then need its gate again. */
  update(): boolean {
    let hasChanged = false
    for (const replica of this.places.keys())
      for (const name of new Set([...replica.entries.keys(), ...namesIn(replica.path)]))
        hasChanged = this.updateEntry(replica, name) || hasChanged
    if (this.overlays.size > 0)
      this.within(this.builtMounts.namespaces.open, () => this.overlays.forEach(refreshOverlay))
    return hasChanged
  }

  private updateEntry(replica: Replica, name: BytePath): boolean {
    const path = child(replica.path, name)
    const old = replica.entries.get(name)
    // Removing an entry would unmount its gates. A bind-mounted file that the host has replaced has lost its gate
    // already.
    if (replica.fixed.includes(name) || (old && typeOf(old) !== S_IFREG && this.hasGates(path))) return false
    const changed = withEntry(path, (handle, stats) => {
      if (old && isSame(old, stats)) return false
      if (old) this.remove(replica, name, old)
      // The keeper remounts its overlays by path, and must never meet a filesystem of the host's there.
      if (typeOf(stats) !== S_IFDIR && this.builtMounts.live.includes(path)) return old !== undefined
      addEntry(replica, name, stats)
      if ([S_IFDIR, S_IFREG].includes(typeOf(stats))) this.mount(replica, name, handle, stats)
      return true
    })
    const gone = changed === undefined ? replica.entries.get(name) : undefined
    if (gone) this.remove(replica, name, gone)
    return changed ?? gone !== undefined
  }

  /** Removes an entry. Deleting a mount point from another namespace also unmounts what is on it. */
  private remove({ path, writable, entries }: Replica, name: BytePath, entry: Entry): void {
    const place = native(child(descriptorPath(writable), name))
    if (typeOf(entry) === S_IFDIR) rmdirSync(place)
    else unlinkSync(place)
    entries.delete(name)
    this.overlays.delete(child(path, name))
  }

  private mount(replica: Replica, name: BytePath, handle: number, stats: Stat): void {
    const path = child(replica.path, name)
    const fill = (at: BytePath): void => void (mountEntry(path, handle, stats, at) && this.overlays.add(path))
    withStaged(this.stage, stats, fill, (staged) => {
      for (const { namespace, directory } of this.places.get(replica) ?? []) {
        const [mount, point] = [cloneMount(staged), openHandle(directory, name, RESOLVE.beneath, O_NOFOLLOW)]
        try {
          this.within(namespace, () => attachMount(mount, point))
        } finally {
          for (const fd of [mount, point]) close(fd)
        }
      }
    })
  }

  private within<T>(namespace: number, action: () => T): T {
    return this.namespaces.visit(namespace, this.builtMounts.namespaces.host, action)
  }
}

/**
 * Whether an entry is still the same file. A mount keeps its inode number from being reused. A symlink is copied and
 * not mounted, so its ctime is compared too.
 */
function isSame(old: Entry, now: Entry): boolean {
  return old.inode === now.inode && typeOf(old) === typeOf(now) && (typeOf(now) !== S_IFLNK || old.ctime === now.ctime)
}
