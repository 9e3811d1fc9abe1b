// The lower layer of a built directory's overlay. It is in memory, and has the directories on the way to what is
// shown, copies of the files that are shown, and empty places for gates and mounts. Nothing else of the host is in it.
import { closeSync, constants, ftruncateSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from 'node:fs'
import { Beneath, descriptorPath } from '../../linux/beneath.ts'
import { openFile, readFully, setMetadata, setMetadataAt, writeFully } from '../../linux/editor.ts'
import { keepingMtime, makeNode } from '../../linux/files.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, below, isWithin, nameOf, native, parentOf } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import type { HomeEntry } from '../../protocol/home-directory.ts'

const { S_IFMT, S_IFDIR, S_IFLNK, S_IFREG, S_IFIFO, S_IFSOCK, O_WRONLY, O_CREAT } = constants
export const UNSEEN = [...VANISHED, 'EACCES', 'EPERM', 'ENOTCONN', 'ESTALE', 'EIO']
/** The largest file that is copied into the skeleton. A larger one is bind-mounted read-only instead. */
export const LARGEST_COPY = 8 * MiB

/** Plain data, because the keeper thread makes it and the tracer thread keeps it up to date. */
export interface Skeleton {
  /** The directory that is built. */
  top: BytePath
  /** Descriptors of the layer, and of the host's directory. */
  root: number
  host: number
  /** For each path, its type and what it was made from. */
  made: Map<BytePath, { type: number; version: string }>
}

/** Stats a path in the host's directory, without following any symlink. */
export function statOnHost({ top, host }: Skeleton, path: BytePath): Stat | undefined {
  const relative = below(path, top)
  return tolerate([...UNSEEN, 'ENAMETOOLONG'], () =>
    Beneath.with(descriptorPath(host), (beneath) => statAt(beneath.directory(parentOf(relative)), nameOf(relative))),
  )
}

export function typeOf({ mode }: Stat): number {
  return mode & S_IFMT
}

/** Removes every entry for which `isKept` is false. */
export function prune(skeleton: Skeleton, isKept: (path: BytePath) => boolean): void {
  for (const path of [...skeleton.made.keys()]) if (!isKept(path)) remove(skeleton, path)
}

/** Makes an entry, or brings it up to date. `stats` are the host's. */
export function place(skeleton: Skeleton, { path, kind, text, isReadOnly }: HomeEntry, stats: Stat): void {
  const { top, made } = skeleton
  // A FIFO or socket keeps its type and leads nowhere, as in any overlay. A plain file would store what is written to it.
  const isNode = kind === 'shown' && [S_IFIFO, S_IFSOCK].includes(typeOf(stats))
  const type = isNode || [S_IFDIR, S_IFLNK].includes(typeOf(stats)) ? typeOf(stats) : S_IFREG
  const version =
    type === S_IFDIR
      ? `${stats.mode},${stats.mtime}`
      : [kind, isReadOnly, stats.inode, stats.ctime, stats.size, text].join()
  const old = made.get(path)
  if (old?.type === type && old.version === version) return
  if (old && (old.type !== type || type === S_IFLNK)) remove(skeleton, path)
  const relative = below(path, top)
  const metadata = {
    mode: stats.mode & (type === S_IFDIR ? 0o7777 : 0o777),
    mtime: stats.mtime,
    owner: `${stats.uid}:${stats.gid}`,
  }
  edit(skeleton, relative, (layer) => {
    if (type === S_IFDIR || isNode) {
      tolerate(['EEXIST'], () => (isNode ? makeNode(layer.at(relative), type) : mkdirSync(native(layer.at(relative)))))
      setMetadataAt(layer.at(relative), metadata)
    } else if (type === S_IFLNK) {
      const target = Beneath.with(descriptorPath(skeleton.host), (host) =>
        readlinkSync(native(host.at(relative)), 'buffer'),
      )
      symlinkSync(target, native(layer.at(relative)))
    } else {
      const content =
        kind !== 'shown' || isReadOnly
          ? undefined
          : text === undefined
            ? read(skeleton, relative, stats)
            : Buffer.from(text, 'latin1')
      // Rewrite the file in place, because the overlay keeps using the old inode while a gate is mounted on it.
      const fd = layer.openFile(relative, O_WRONLY | O_CREAT)
      try {
        ftruncateSync(fd, 0)
        if (content) writeFully(fd, content, 0)
        // Whenever its mount is missing, a file must refuse a read instead of passing for empty.
        const isMountPoint = kind === 'shown' && !content && (isReadOnly || stats.size > LARGEST_COPY)
        setMetadata(fd, { type: 'dir', ...metadata, ...(isMountPoint && { mode: 0 }) })
      } finally {
        closeSync(fd)
      }
    }
  })
  made.set(path, { type, version })
}

/** Changes one entry of the layer. Its directory keeps the modification time that it has on the host. */
function edit({ root }: Skeleton, relative: BytePath, change: (layer: Beneath) => void): void {
  Beneath.with(descriptorPath(root), (layer) => keepingMtime(layer, parentOf(relative), () => change(layer)))
}

function read({ host }: Skeleton, relative: BytePath, stats: Stat): Buffer | undefined {
  const { size } = stats
  // Even opening a FIFO would wake a process on the host that waits to write it.
  if (size > LARGEST_COPY || typeOf(stats) !== S_IFREG) return undefined
  const fd = tolerate(UNSEEN, () => Beneath.with(descriptorPath(host), (beneath) => openFile(beneath, relative)))
  if (fd === undefined) return undefined
  try {
    return readFully(fd, Buffer.allocUnsafe(size), 0)
  } finally {
    closeSync(fd)
  }
}

function remove(skeleton: Skeleton, path: BytePath): void {
  const { top, made } = skeleton
  if (!made.has(path)) return
  const relative = below(path, top)
  edit(skeleton, relative, (layer) => rmSync(native(layer.at(relative)), { recursive: true }))
  for (const each of [...made.keys()]) if (isWithin(each, path)) made.delete(each)
}
