// Each directory that is shown in a built directory has an overlay of its own over the host's. Its upper directory is at
// the same path in the built directory's upper directory, so the daemon finds all that was written there in one place.
import { constants, mkdirSync } from 'node:fs'
import { Beneath, descriptorPath, openHandle, RESOLVE } from '../../linux/beneath.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { isOpaque, keepingMtime, setMtime } from '../../linux/files.ts'
import { close } from '../../linux/libc.ts'
import { cloneMount } from '../../linux/mounts/handles.ts'
import { makeOverlay } from '../../linux/mounts/mounts.ts'
import { isOnlyMountPoint, mark } from '../../linux/mounts/points.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { errnoOf } from '../../model/errors.ts'
import { type BytePath, below, child, nameOf, native, parentOf, segments } from '../../model/paths.ts'
import type { HomeEntry } from '../../protocol/home-directory.ts'
import { HostView, withStaged } from '../host/view.ts'
import { type Skeleton, statOnHost, typeOf } from './skeleton.ts'

/** A mount of one of the host's directories, or of a file that is too large to copy. */
export interface ShownMount {
  fd: number
  /** The inode of the host's directory. If the host replaces the directory, a new mount is needed. */
  inode: string
  /** False for a read-only mount. */
  isOverlay: boolean
  /** The paths of the overlays that this mount consists of. */
  overlays: BytePath[]
  /** A number that is unique to this mount. */
  serial: number
}

/** The skeleton with its mounts. It is plain data, so that the keeper thread can hand it to the tracer thread. */
export interface SkeletonMounts extends Skeleton {
  /** The upper and the work directory of the skeleton's overlay. */
  upper: BytePath
  work: BytePath
  mounts: Map<BytePath, ShownMount>
  serial: number
}

/** What the workspace has done at a path: nothing, written inside it, or deleted or replaced it or a parent. */
export function stateInUpper({ top, upper }: SkeletonMounts, path: BytePath): 'untouched' | 'written' | 'replaced' {
  return Beneath.with(upper, (layer) => {
    for (const at of stepsTo(below(path, top))) {
      const stats = statAt(layer.directory(parentOf(at)), nameOf(at))
      if (!stats) return 'untouched'
      if (typeOf(stats) !== constants.S_IFDIR || isOpaque(layer.at(at))) return 'replaced'
    }
    return isOnlyMountPoint(layer, below(path, top)) ? 'untouched' : 'written'
  })
}

/**
 * Creates the directories down to `path` in the upper directory. Once the skeleton's overlay is mounted, they must
 * be created through that overlay, `view`, where setting a directory's time copies it up.
 */
export function makeMountPoint(built: SkeletonMounts, path: BytePath, view?: Beneath): void {
  Beneath.with(built.upper, (layer) => {
    for (const at of stepsTo(below(path, built.top))) {
      if (statAt(layer.directory(parentOf(at)), nameOf(at))) continue
      const stats = statOnHost(built, child(built.top, at))
      const mtime = stats?.mtime ?? `${Date.now()}000000`
      // `inside` refuses a file. The overlay still shows one that the host has replaced, while a gate is mounted on it.
      if (view) setMtime(`${view.inside(below(child(built.top, at), '/'))}/.`, mtime)
      else keepingMtime(layer, parentOf(at), () => mkdirLike(layer.at(at), stats))
      mark(layer, at, mtime)
    }
  })
}

/** Makes a detached mount of a host path, or returns undefined if the path is gone. Call it in the host's namespace. */
export function makeMount(built: SkeletonMounts, { path, isReadOnly }: HomeEntry, stats: Stat): ShownMount | undefined {
  const relative = below(path, built.top)
  const lower = openHandle(built.host, relative, RESOLVE.beneath, constants.O_NOFOLLOW)
  if (lower < 0) return undefined
  const serial = ++built.serial
  try {
    const made = { inode: stats.inode, serial, isOverlay: false }
    // The host may have swapped in a socket since `stats` were taken.
    if (statAt(lower)?.mode !== stats.mode) return undefined
    if (typeOf(stats) !== constants.S_IFDIR) return { ...made, fd: cloneMount(lower, { readOnly: true }), overlays: [] }
    const work = `${built.work}-${serial}`
    mkdirSync(native(work))
    const overlay = isReadOnly ? undefined : overlayOn(built.upper, work, lower, relative)
    if (overlay !== undefined) return { ...made, fd: overlay, isOverlay: true, overlays: [path] }
    // The host's sockets would answer through a bind mount.
    const view = new HostView()
    const fd = withStaged(work, stats, (at) => view.show(path, at), cloneMount)
    for (const { writable } of view.replicas) close(writable)
    return { ...made, fd, overlays: view.overlays }
  } catch (error) {
    // The host has removed it meanwhile.
    if (errnoOf(error) === 'ENOENT' && statOnHost(built, path)?.inode !== stats.inode) return undefined
    throw error
  } finally {
    close(lower)
  }
}

/** Makes an overlay over a host directory. Undefined if the kernel refuses, as it does for some filesystems. */
function overlayOn(upper: BytePath, work: BytePath, lower: number, relative: BytePath): number | undefined {
  try {
    return Beneath.with(upper, (layer) =>
      makeOverlay({ lower: [descriptorPath(lower)], upper: layer.inside(relative), work }),
    )
  } catch (error) {
    if (errnoOf(error) === 'EINVAL' || errnoOf(error) === 'EACCES') return undefined
    throw error
  }
}

function mkdirLike(path: BytePath, stats: Stat | undefined): void {
  mkdirSync(native(path))
  if (stats) setMetadataAt(path, { mode: stats.mode & 0o7777, owner: `${stats.uid}:${stats.gid}` })
}

/** `a/b` gives `a` and `a/b`. */
function stepsTo(relative: BytePath): BytePath[] {
  return segments(relative).map((_, at, names) => names.slice(0, at + 1).join('/'))
}
