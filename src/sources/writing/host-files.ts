import { lstatSync, renameSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { flush } from '../../linux/directories.ts'
import { openFile } from '../../linux/editor.ts'
import { renameAtomically, syncFilesystem } from '../../linux/files.ts'
import { scanNow } from '../../linux/scan.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type FileMetadata, isUntouched } from '../../model/metadata.ts'
import { type BytePath, below, child, native, readable } from '../../model/paths.ts'
import { Focus, type ScanResult } from '../../model/scan-result.ts'
import { hashChunks, isUnread, readChunks } from '../../store/index.ts'
import type { Entry, FileEntry } from '../../tree/tree.ts'

/** More files than this are flushed with one call for the whole filesystem. */
export const FLUSH_SINGLY = 16

/** How closely the real files must agree with a stored entry. */
export interface Comparison {
  /** pawl wrote the files itself, perhaps on a filesystem that rounds times and keeps no modes. */
  written?: boolean
  /** Some files of a directory may be missing, as after an interrupted removal. */
  partial?: boolean
  /** Read a file's content if its times cannot prove that it is unchanged. */
  thorough?: boolean
}

/** The user's real files, by absolute path. No symlink is followed on the way to one. */
export class HostFiles {
  private readonly root = new Beneath('/')

  static with<T>(action: (host: HostFiles) => T): T {
    const host = new HostFiles()
    try {
      return action(host)
    } finally {
      host.close()
    }
  }

  /** Returns a short path to the file for system calls. It is valid until this object is used for another directory. */
  at(path: BytePath): BytePath {
    return this.root.at(below(path, '/'))
  }

  inode(path: BytePath): string | undefined {
    return tolerate([...VANISHED, 'EACCES'], () => String(lstatSync(native(this.at(path)), { bigint: true }).ino))
  }

  /** Opens a regular file to read it. */
  open(path: BytePath): number | undefined {
    return tolerate(['EACCES', 'EPERM'], () => openFile(this.root, below(path, '/')))
  }

  scan(path: BytePath): ScanResult | null {
    return scanNow(this.root, below(path, '/'), Focus.everything())
  }

  /** Renames within one directory, and never over something else. */
  move(from: BytePath, to: BytePath): void {
    if (tolerate(['EINVAL'], () => renameAtomically(this.at(from), this.at(to), 'no-replace') ?? true)) return
    if (this.inode(to)) throw Object.assign(new Error(`${readable(to)} exists`), { code: 'EEXIST' })
    renameSync(native(this.at(from)), native(this.at(to)))
  }

  /** Exchanges two entries of one directory. */
  trade(path: BytePath, aside: BytePath): void {
    if (tolerate(['EINVAL'], () => renameAtomically(this.at(aside), this.at(path), 'exchange') ?? true)) return
    // NFS and the like cannot exchange.
    this.move(path, limboOf(aside))
    this.move(aside, path)
    this.move(limboOf(aside), aside)
  }

  /** Flushes directories, or with `whole` the filesystems that they are on. It skips those that cannot be opened. */
  flush(directories: BytePath[], whole = directories.length > FLUSH_SINGLY): void {
    const flushed = new Set<number>()
    for (const path of directories) {
      tolerate([...VANISHED, 'EACCES'], () => {
        const { dev } = lstatSync(native(this.at(path)))
        if (!flushed.has(dev)) flush(this.at(path), whole ? syncFilesystem : undefined)
        if (whole) flushed.add(dev)
      })
    }
  }

  /** Whether the real file, symlink or directory at `path` matches `entry`. */
  holds(path: BytePath, entry: Entry | undefined, how: Comparison = {}, scanResult = this.scan(path)): boolean {
    if (entry?.type === 'link') return scanResult?.type === 'link' && scanResult.target === entry.target
    if (entry?.type === 'file') return scanResult?.type === 'file' && this.holdsFile(path, entry, how, scanResult)
    if (!entry || scanResult?.type !== 'dir') return !entry && !scanResult
    if (scanResult.unreadable) return how.written === true
    const present = scanResult.children.filter(([, inner]) => inner)
    const { entries } = entry.tree
    return (
      (how.partial === true || present.length === entries.size) &&
      present.every(([name, inner]) => this.holds(child(path, name), entries.get(name), how, inner))
    )
  }

  /** Whether the file at `path` starts with the content of `entry`. Undefined if that cannot be known. */
  startsWith(path: BytePath, entry: FileEntry): boolean | undefined {
    const fd = isUnread(entry.content) ? undefined : this.open(path)
    return fd === undefined ? undefined : hashChunks(readChunks(fd, entry.size)).content === entry.content
  }

  close(): void {
    this.root.close()
  }

  private holdsFile(path: BytePath, entry: FileEntry, how: Comparison, seen: FileMetadata): boolean {
    if (seen.size !== entry.size) return false
    if (how.written) {
      const isRoundedDown = Number(seen.mtime) <= Number(entry.mtime) - 1000
      return seen.mtime === entry.mtime || (this.startsWith(path, entry) ?? isRoundedDown)
    }
    if (seen.mtime !== entry.mtime || seen.mode !== entry.mode) return false
    return !how.thorough || isUntouched(entry, seen) || this.startsWith(path, entry) !== false
  }
}

/** Where the old version waits during an exchange that takes three renames. */
export function limboOf(aside: BytePath): BytePath {
  return `${aside}~`
}
