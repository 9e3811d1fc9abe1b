// A faster `lookUp` for reads. Programs tend to read the files of one directory in a row, and with that directory kept
// open, each lookup takes one system call instead of four.
import { constants } from 'node:fs'
import { constants as os } from 'node:os'
import { type BytePath, child, nameOf, parentOf } from '../model/paths.ts'
import { openHandle, RESOLVE } from './beneath.ts'
import { close, errno } from './libc.ts'
import { type Found, lookUp, tidy } from './lookup.ts'
import { modeAt } from './stat.ts'

const { O_DIRECTORY, R_OK, S_IFDIR, S_IFLNK, S_IFMT, S_IRUSR } = constants
const MOST_OPEN = 16
/** The uid that a user namespace shows for every owner that it does not map. */
const UNMAPPED = 65534

export class ReadLookup {
  private readonly root: number
  private readonly user = process.getuid?.() === UNMAPPED ? undefined : process.getuid?.()
  private readonly directories = new Map<BytePath, { fd: number; path: BytePath }>()

  constructor(root: number) {
    this.root = root
  }

  /** Like `lookUp`, for an open that follows symlinks and only reads. */
  find(path: BytePath): Found {
    return this.findPlain(parentOf(path), nameOf(path)) ?? lookUp(this.root, path, true, R_OK)
  }

  /**
   * Closes the cached directories. Call it when a directory may move and before mounts change, because an open
   * descriptor keeps referring to the old directory.
   */
  forget(): void {
    for (const { fd } of this.directories.values()) close(fd)
    this.directories.clear()
  }

  /**
   * The fast path. Undefined if a full lookup is needed: for a symlink, or unless the user owns the file and may read
   * it.
   */
  private findPlain(parent: BytePath, name: BytePath): Found | undefined {
    const directory = name === '' || name === '.' || name === '..' ? undefined : this.open(parent)
    if (!directory) return undefined
    const path = child(directory.path, name)
    const found = modeAt(directory.fd, name)
    if (!found) return errno() === os.errno.ENOENT ? { path, type: 'missing', allowed: false } : undefined
    const { mode, uid } = found
    if ((mode & S_IFMT) === S_IFLNK || !(mode & S_IRUSR) || uid !== this.user) return undefined
    return { path, type: (mode & S_IFMT) === S_IFDIR ? 'dir' : 'file', allowed: true }
  }

  private open(path: BytePath): { fd: number; path: BytePath } | undefined {
    const known = this.directories.get(path)
    if (known) return known
    const fd = openHandle(this.root, path, RESOLVE.inRootWithoutLinks, O_DIRECTORY)
    if (fd < 0) return undefined
    if (this.directories.size >= MOST_OPEN) this.forget()
    const opened = { fd, path: tidy(path) }
    this.directories.set(path, opened)
    return opened
  }
}
