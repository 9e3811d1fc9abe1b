// Brings host files into a layer, hashing them on the way. It runs on several threads.
import { closeSync, fstatSync, ftruncateSync, linkSync, openSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { openFile, setMetadata, writeFully } from '../../linux/editor.ts'
import { reflink } from '../../linux/files.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type FileMetadata, UNREADABLE } from '../../model/metadata.ts'
import { type BytePath, native } from '../../model/paths.ts'
import { NO_CONTENT } from '../../tree/content.ts'
import type { Identity } from '../../tree/git/staging.ts'
import type { FileEntry } from '../../tree/tree.ts'
import { packContent } from '../loans.ts'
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

/** Null for a file that vanished. */
export type Copied = { entry: FileEntry; linked: boolean; identity?: Identity } | null

export const CANNOT_LINK = ['EXDEV', 'EPERM', 'EMLINK', 'EACCES', 'ENOTSUP', 'EROFS', 'ENOENT']

let reflinksWork = true

export function placeholder(metadata: FileMetadata): FileEntry {
  return { ...metadata, ...NO_CONTENT, mode: 0, stamp: UNREADABLE }
}

export function copyBatch({ from, to, jobs }: CopyBatch): Copied[] {
  return Beneath.with(from, (source) => Beneath.with(to, (target) => jobs.map((job) => copyFile(source, target, job))))
}

function copyFile(source: Beneath, target: Beneath, { path, metadata, link }: CopyJob): Copied {
  const fd = tolerate(['EACCES', 'EPERM'], () => tolerate(VANISHED, () => openFile(source.at(path))) ?? null)
  if (fd === null) return null
  const destination = native(target.at(path))
  if (fd !== undefined && link && tolerate(CANNOT_LINK, () => linkSync(native(source.at(path)), destination) ?? true)) {
    // The link moved the change time, so from now on the inode and the modification time vouch for the file.
    const stamp = metadata.stamp && String(fstatSync(fd, { bigint: true }).ino)
    const pack = packContent(path, metadata.size)
    if (pack) closeSync(fd)
    return { entry: { ...metadata, ...(pack ?? hashChunks(readChunks(fd, metadata.size))), stamp }, linked: true }
  }
  const out = openSync(destination, 'wx', 0o600)
  try {
    const entry = fd === undefined ? placeholder(metadata) : { ...metadata, ...copyContent(fd, out, metadata.size) }
    setMetadata(out, entry)
    const { ino, ctimeNs } = fstatSync(out, { bigint: true })
    return { entry, linked: false, identity: [ino, ctimeNs] }
  } finally {
    closeSync(out)
  }
}

function copyContent(fd: number, out: number, size: number): ReturnType<Hasher['finish']> {
  reflinksWork &&= reflink(fd, out)
  if (reflinksWork) {
    closeSync(fd)
    // The clone is hashed, because the original may change meanwhile.
    return hashChunks(readChunks(openSync(`/proc/self/fd/${out}`, 'r'), fstatSync(out).size))
  }
  const hasher = new Hasher()
  let written = 0
  for (const chunk of readChunks(fd, size)) {
    if (!isHole(chunk)) {
      writeFully(out, chunk, hasher.size)
      written = hasher.size + chunk.length
    }
    hasher.add(chunk)
  }
  if (written < hasher.size) ftruncateSync(out, hasher.size)
  return hasher.finish()
}
