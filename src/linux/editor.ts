import * as fs from 'node:fs'
import { tolerate, VANISHED } from '../model/errors.ts'
import type { Metadata } from '../model/metadata.ts'
import { type BytePath, child, native, parentOf } from '../model/paths.ts'
import type { Edit } from '../model/scan-result.ts'
import { type Beneath, descriptorPath, openHandle, RESOLVE } from './beneath.ts'
import { removal } from './directories.ts'
import { makeWhiteout, setMtime } from './files.ts'
import { AT_FDCWD, check, close } from './libc.ts'
import { statAt } from './stat.ts'

const NO_FILE = [...VANISHED, 'ENXIO']
const isRoot = process.getuid?.() === 0

/** Carries out edits below one directory, never through a symlink. */
export class Editor {
  private readonly beneath: Beneath
  private readonly live: boolean
  private open: { fd: number; path: BytePath } | undefined

  /** `live` means that others are using the directory, so each file is written under a temporary name and renamed. */
  constructor(beneath: Beneath, { live }: { live: boolean }) {
    this.beneath = beneath
    this.live = live
  }

  /** Carries out one edit. `bytes` is the data for a `write`. */
  apply(edit: Edit, bytes?: Buffer): void {
    const at = (): string | Buffer => native(this.beneath.at(edit.path))
    if (edit.op === 'write') {
      writeFully(this.file(edit.path), bytes ?? Buffer.alloc(0), edit.offset)
    } else if (edit.op === 'place') {
      this.place(edit)
    } else if (edit.op === 'settle') {
      setMetadataAt(this.beneath.at(edit.path), edit.metadata)
    } else if (edit.op === 'mkdir') {
      tolerate(this.live ? ['EEXIST'] : [], () => fs.mkdirSync(at(), 0o700))
    } else if (edit.op === 'whiteout') {
      makeWhiteout(this.beneath.at(edit.path))
    } else if (edit.op === 'erase') {
      for (const _ of removal(this.beneath, edit.path));
      this.beneath.forget()
    } else if (edit.op === 'unlink') {
      tolerate(VANISHED, () => fs.unlinkSync(at()))
    } else {
      tolerate([...VANISHED, 'ENOTEMPTY', 'EBUSY'], () => fs.rmdirSync(at()))
    }
  }

  /** Closes and deletes a file that was left half written, if there is one. */
  close(): void {
    if (!this.open) return
    const { fd, path } = this.open
    this.open = undefined
    fs.closeSync(fd)
    fs.rmSync(native(this.beneath.at(path)), { force: true })
  }

  private draftPath(path: BytePath): BytePath {
    return this.live ? child(parentOf(path), `.pawl-${process.pid}.tmp`) : path
  }

  private file(target: BytePath): number {
    const path = this.draftPath(target)
    this.open ??= { fd: fs.openSync(native(this.beneath.at(path)), 'wx', 0o600), path }
    return this.open.fd
  }

  private place({ path, metadata }: Edit & { op: 'place' }): void {
    const draft = this.beneath.at(this.draftPath(path))
    if (metadata.type === 'link') {
      fs.symlinkSync(native(metadata.target), native(draft))
      setOwner(metadata, (uid, gid) => fs.lchownSync(native(draft), uid, gid))
      setMtime(draft, metadata.mtime)
    } else {
      const fd = this.file(path)
      // Set the size explicitly, because holes are never written and the file may end in one.
      fs.ftruncateSync(fd, metadata.size)
      setMetadata(fd, metadata)
      this.open = undefined
      fs.closeSync(fd)
    }
    if (this.live) fs.renameSync(native(draft), native(this.beneath.at(path)))
  }
}

export function writeFully(fd: number, bytes: Buffer, offset: number): void {
  for (let at = 0; at < bytes.length; ) at += fs.writeSync(fd, bytes, at, bytes.length - at, offset + at)
}

/** Fills `buffer` unless the file ends first, and gives the part that was read. */
export function readFully(fd: number, buffer: Buffer, offset: number): Buffer {
  let at = 0
  for (let got = 1; got > 0 && at < buffer.length; at += got)
    got = fs.readSync(fd, buffer, at, buffer.length - at, offset + at)
  return buffer.subarray(0, at)
}

/** Opens a regular file for reading. Returns undefined if it is gone, or is no longer a regular file. */
export function openFile(beneath: Beneath, path: BytePath): number | undefined {
  const { O_RDONLY, O_NONBLOCK, S_IFMT, S_IFREG } = fs.constants
  const fd = tolerate(NO_FILE, () => beneath.openFile(path, O_RDONLY | O_NONBLOCK))
  if (fd === undefined || ((statAt(fd)?.mode ?? 0) & S_IFMT) === S_IFREG) return fd
  fs.closeSync(fd)
  return undefined
}

export function setMetadata(fd: number, metadata: Metadata): void {
  // The owner first: changing it clears setuid.
  if (metadata.owner) setOwner(metadata, (uid, gid) => fs.fchownSync(fd, uid, gid))
  fs.fchmodSync(fd, metadata.mode)
  setMtime(fd, metadata.mtime)
}

/**
 * Sets the metadata at a path. It uses a descriptor, because `chmod` would follow a symlink that replaced the entry.
 */
export function setMetadataAt(path: BytePath, metadata: Pick<Metadata, 'mode' | 'owner'> & { mtime?: string }): void {
  const fd = check(openHandle(AT_FDCWD, path, RESOLVE.anywhere, fs.constants.O_NOFOLLOW), 'open')
  try {
    if (fs.fstatSync(fd).isSymbolicLink()) return
    setOwner(metadata, (uid, gid) => fs.chownSync(descriptorPath(fd), uid, gid))
    if (metadata.mtime && metadata.mtime !== '0') setMtime(path, metadata.mtime)
    fs.chmodSync(descriptorPath(fd), metadata.mode)
  } finally {
    close(fd)
  }
}

function setOwner({ owner = '0:0' }: Pick<Metadata, 'owner'>, chown: (uid: number, gid: number) => void): void {
  const [uid = 0, gid = 0] = owner.split(':').map(Number)
  // Failures are ignored, because root in a user namespace cannot give files to unmapped users.
  if (isRoot) tolerate(['EINVAL', 'EPERM'], () => chown(uid, gid))
}
