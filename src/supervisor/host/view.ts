// Shows the host's files read-only, and keeps its Unix sockets out of reach.
//
// The kernel finds a listening socket by the inode of its file. A bind mount has the host's inodes, so a socket answers
// through it, even if it is read-only. An overlay has inodes of its own, so no call and no race gets through one.
import { constants, mkdirSync, readdirSync, symlinkSync, writeFileSync, writeSync } from 'node:fs'
import { descriptorPath, openDirectory, openHandle, RESOLVE } from '../../linux/beneath.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { AT_FDCWD, check, close } from '../../linux/libc.ts'
import { bindReadOnly, cloneMount } from '../../linux/mounts/handles.ts'
import { detachMount, makeReadOnly, mountFilesystem } from '../../linux/mounts/mounts.ts'
import { mountReadOnlyOverlay } from '../../linux/mounts/read-only-overlay.ts'
import { type Mount, readMounts } from '../../linux/mounts/table.ts'
import { readLink } from '../../linux/processes/processes.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, below, child, innermost, isWithin, native, readable, segments } from '../../model/paths.ts'

const { S_IFMT, S_IFDIR, S_IFLNK, S_IFREG, S_IFCHR, O_NOFOLLOW } = constants
const UNSEEN = [...VANISHED, 'EACCES', 'EPERM', 'ENOTCONN', 'ESTALE', 'EIO']
/** No socket can be bound on these filesystems, so a bind mount of one is safe. Overlayfs refuses several of them. */
const SOCKETLESS =
  /^(sysfs|proc|cgroup2?|devpts|mqueue|bpf|pstore|autofs|binfmt_misc|fusectl|(security|debug|trace|config|efivar|selinux|ns)fs|squashfs|erofs|iso9660|vfat|msdos|exfat)$/

/**
 * A tmpfs copy of a host directory that has mounts below it, with a mount for each entry. It is needed because a user
 * namespace may not use such a directory as an overlay's layer.
 */
export interface Replica {
  path: BytePath
  /** A writable mount of the tmpfs, attached nowhere. */
  writable: number
  /** The host's entries as they were copied, by name. */
  entries: Map<BytePath, Entry>
  /** The entries that lead to other mounts. They are never replaced, because that would unmount those. */
  fixed: BytePath[]
}

export type Entry = Pick<Stat, 'mode' | 'inode' | 'ctime'>

/** Mounts read-only views of host paths. Use it in a namespace where the host's files are at their own paths. */
export class HostView {
  /** The overlays that were mounted. They lie over live directories, so each command needs them refreshed. */
  readonly overlays: BytePath[] = []
  readonly replicas: Replica[] = []
  private readonly mounts: Mount[] = readMounts()
  private readonly covered: BytePath[]

  /** `covered` are the paths on which the caller will mount something else. */
  constructor(covered: BytePath[] = []) {
    this.covered = covered
  }

  /** Mounts the host's `path`, with all that is mounted below it, on `at`. */
  show(path: BytePath, at: BytePath): void {
    withEntry(path, (handle, stats) => this.mount(path, handle, stats, at))
  }

  private mount(path: BytePath, handle: number, stats: Stat, at: BytePath): void {
    const inner = this.mounts.filter((mount) => mount.path !== path && isWithin(mount.path, path))
    const isSocketless = SOCKETLESS.test(innermost(this.mounts, (mount) => mount.path, path)?.type ?? '')
    if (typeOf(stats) === S_IFDIR && isSocketless) {
      bindReadOnly(descriptorPath(handle), at)
      const others = inner.filter(({ type }) => !SOCKETLESS.test(type)).map((mount) => mount.path)
      for (const other of others)
        if (!this.covered.includes(other) && !others.some((outer) => outer !== other && isWithin(other, outer)))
          this.show(other, child(at, below(other, path)))
    } else if (typeOf(stats) === S_IFDIR && inner.length > 0) this.replicate(path, stats, at)
    else if (mountEntry(path, handle, stats, at)) this.overlays.push(path)
  }

  private replicate(path: BytePath, { mode, uid, gid }: Stat, at: BytePath): void {
    mountFilesystem('tmpfs', at, 'mode=700')
    const top = openDirectory(at)
    const fixed = [...this.mounts.map((mount) => mount.path), ...this.covered].flatMap((each) =>
      isWithin(each, path) ? segments(below(each, path)).slice(0, 1) : [],
    )
    const replica: Replica = { path, writable: cloneMount(top, { deep: false }), entries: new Map(), fixed }
    close(top)
    setMetadataAt(at, { mode: mode & 0o7777, owner: `${uid}:${gid}` })
    makeReadOnly(at)
    // A directory that cannot be listed may still be passed through.
    for (const name of new Set([...namesIn(path), ...fixed])) {
      const entry = child(path, name)
      withEntry(entry, (handle, stats) => {
        addEntry(replica, name, stats)
        if (!this.covered.includes(entry)) this.mount(entry, handle, stats, child(at, name))
      })
    }
    this.replicas.push(replica)
  }
}

export function namesIn(directory: BytePath): BytePath[] {
  return tolerate(UNSEEN, () => readdirSync(native(directory), 'latin1')) ?? []
}

/**
 * Runs `action` with a handle on `path`, or returns undefined if nothing is there. The handle pins one file, so the
 * host cannot swap in a socket meanwhile.
 */
export function withEntry<T>(path: BytePath, action: (handle: number, stats: Stat) => T): T | undefined {
  const handle = openHandle(AT_FDCWD, path, RESOLVE.anywhere, O_NOFOLLOW)
  if (handle < 0) return undefined
  try {
    const stats = tolerate(UNSEEN, () => statAt(handle))
    // What the host has deleted can no longer be mounted.
    return stats && tolerate(['ENOENT'], () => action(handle, stats))
  } finally {
    close(handle)
  }
}

/**
 * Adds an entry to a replica: a copy of a symlink, or a mount point for anything else. A socket's mount point stays an
 * empty file, which a `share` gate can cover.
 */
export function addEntry({ path, writable, entries }: Replica, name: BytePath, stats: Stat): void {
  const place = native(child(descriptorPath(writable), name))
  if (typeOf(stats) === S_IFDIR) mkdirSync(place)
  else if (typeOf(stats) === S_IFLNK) symlinkSync(native(readLink(child(path, name)) ?? '.'), place)
  else writeFileSync(place, '')
  entries.set(name, { mode: stats.mode, inode: stats.inode, ctime: stats.ctime })
}

/** Mounts a plain file, or a directory that has no mounts below it. True if that made an overlay. */
export function mountEntry(path: BytePath, handle: number, stats: Stat, at: BytePath): boolean {
  // The host may have covered a file with /dev/null.
  if ([S_IFREG, S_IFCHR].includes(typeOf(stats))) bindReadOnly(descriptorPath(handle), at)
  if (typeOf(stats) !== S_IFDIR) return false
  if (mountReadOnlyOverlay(handle, at)) return true
  writeSync(2, `${readable(path)} is closed, because the kernel refuses an overlay on it\n`)
  return false
}

/** Lets `fill` mount something temporarily under the empty directory `stage`, so that `use` can clone the mount. */
export function withStaged<T>(
  stage: BytePath,
  like: Entry,
  fill: (at: BytePath) => void,
  use: (handle: number) => T,
): T {
  const at = child(stage, 'entry')
  mountFilesystem('tmpfs', stage, 'mode=700')
  let handle = -1
  try {
    if (typeOf(like) === S_IFDIR) mkdirSync(native(at))
    else writeFileSync(native(at), '')
    fill(at)
    handle = check(openHandle(AT_FDCWD, at, RESOLVE.anywhere), 'open a mount')
    return use(handle)
  } finally {
    if (handle >= 0) close(handle)
    const top = openDirectory(stage)
    detachMount(descriptorPath(top))
    close(top)
  }
}

export function typeOf({ mode }: Entry): number {
  return mode & S_IFMT
}
