// Brings host files into a layer, hashing them on the way. It runs on several threads.
import { closeSync, constants, fstatSync, ftruncateSync, linkSync, openSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { openFile, setMetadata, writeFully } from '../../linux/editor.ts'
import { reflink, setMtime } from '../../linux/files.ts'
import { statAt } from '../../linux/stat.ts'
import { tolerate } from '../../model/errors.ts'
import { CLOSED, type FileMetadata, UNREADABLE } from '../../model/metadata.ts'
import { type BytePath, native } from '../../model/paths.ts'
import { CHUNK_BYTES, type Content, NO_CONTENT } from '../../tree/content.ts'
import type { Identity } from '../../tree/git/staging.ts'
import type { FileEntry } from '../../tree/tree.ts'
import { packContent } from '../external-contents.ts'
import { Hasher, hashChunks, isHole, readChunks } from '../reading.ts'

export interface CopyJob {
  path: BytePath
  metadata: FileMetadata
  /** Share the host's inode where that is possible. */
  link: boolean
}

export interface CopyBatch {
  from: BytePath
  to: BytePath
  jobs: CopyJob[]
}

/** The result of one job, or null if the file vanished. The rest of its entry is the job's `metadata`. */
export type Copied = { file: Content & Partial<FileEntry>; linked: boolean; identity?: Identity | undefined } | null

export const CANNOT_LINK = ['EXDEV', 'EPERM', 'EMLINK', 'EACCES', 'ENOTSUP', 'EROFS', 'ENOENT']

const FORBIDDEN = ['EACCES', 'EPERM']
const { O_WRONLY, O_CREAT, O_EXCL } = constants
const scratch = Buffer.allocUnsafe(CHUNK_BYTES)

export function placeholder(metadata: FileMetadata): FileEntry {
  return { ...metadata, ...NO_CONTENT, mode: 0, stamp: metadata.stamp === CLOSED ? CLOSED : UNREADABLE }
}

export function copyBatch({ from, to, jobs }: CopyBatch): Copied[] {
  return Beneath.with(from, (source) => Beneath.with(to, (target) => jobs.map((job) => copyFile(source, target, job))))
}

function copyFile(source: Beneath, target: Beneath, { path, metadata, link }: CopyJob): Copied {
  const fd = metadata.stamp === CLOSED ? undefined : tolerate(FORBIDDEN, () => openFile(source, path) ?? null)
  if (fd === null) return null
  const share = (): boolean => linkSync(native(source.at(path)), native(target.at(path))) ?? true
  if (fd !== undefined && link && tolerate(CANNOT_LINK, share)) {
    // Linking changed the ctime, so from now on the inode and the mtime show whether the file has changed.
    const stamp = metadata.stamp && (statAt(fd)?.inode ?? '')
    const pack = packContent(path, metadata.size)
    if (pack) closeSync(fd)
    return { file: { ...(pack ?? hashChunks(readChunks(fd, metadata.size, scratch))), stamp }, linked: true }
  }
  const out = target.openFile(path, O_WRONLY | O_CREAT | O_EXCL, metadata.mode & 0o777)
  try {
    const file = fd === undefined ? placeholder(metadata) : copyContent(fd, out, metadata.size)
    setMtime(out, metadata.mtime)
    let stats = statAt(out)
    if (fd === undefined || metadata.owner || (stats && stats.mode & 0o7777) !== metadata.mode) {
      setMetadata(out, { ...metadata, ...file })
      stats = statAt(out)
    }
    return { file, linked: false, identity: stats && { inode: stats.inode, ctime: stats.ctime } }
  } finally {
    closeSync(out)
  }
}

function copyContent(fd: number, out: number, size: number): Content {
  // One failure says nothing about the next file, which may be on another filesystem.
  if (reflink(fd, out)) {
    closeSync(fd)
    // The clone is hashed, because the original may change meanwhile.
    return hashChunks(readChunks(openSync(`/proc/self/fd/${out}`, 'r'), fstatSync(out).size, scratch))
  }
  const hasher = new Hasher()
  let written = 0
  for (const chunk of readChunks(fd, size, scratch)) {
    if (!isHole(chunk)) {
      writeFully(out, chunk, hasher.size)
      written = hasher.size + chunk.length
    }
    hasher.add(chunk)
  }
  if (written < hasher.size) ftruncateSync(out, hasher.size)
  return hasher.finish()
}
