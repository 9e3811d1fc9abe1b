// Masks are the empty files and directories that are mounted over closed paths. They are made on a tmpfs in the
// namespace without gates, where no command can reach them.
import {
  chmodSync,
  constants,
  fstatSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs'
import { Beneath, descriptorPath, openDirectory } from '../../linux/beneath.ts'
import { mountFilesystem } from '../../linux/mounts/mounts.ts'
import { readLink } from '../../linux/processes/processes.ts'
import { type Stat, statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, below, child, native, parentOf } from '../../model/paths.ts'

const SCRATCH = '/dev/shm'
const SEARCH_ONLY = 0o111
/**
 * How many names the mask of an `ask` directory shows at first. Programs stat a file before they open it, and only the
 * open can raise a question, so the name must exist.
 */
const NAMES_SHOWN = 100

/** Access to the real files that the masks cover. */
export interface Covered {
  /** The root directory under which the real file is found. */
  viewOf(path: BytePath): number
  statOf(path: BytePath): Stat | undefined
}

export class Masks {
  readonly root: number
  private readonly covered: Covered
  /** The directories in masks that `expect` has already filled with names. */
  private readonly expected = new Set<BytePath>()
  /** The paths of the files that the readable stand-ins resemble, by the stand-ins' inode numbers. */
  private readonly resembled = new Map<string, BytePath>()
  private made = 0

  /** Call in the namespace without gates. */
  constructor(covered: Covered) {
    this.covered = covered
    mountFilesystem('tmpfs', SCRATCH, 'mode=700')
    this.root = openDirectory(SCRATCH)
  }

  /** Creates a mask for a file, unreadable unless it has `content`. Returns its name below `root`. */
  file(content?: BytePath): BytePath {
    const name = String(++this.made)
    writeFileSync(this.at(name), content ?? '', 'latin1')
    chmodSync(this.at(name), content === undefined ? 0 : 0o444)
    return name
  }

  /**
   * Gives an empty stand-in the size, mode and time of the real file, because programs take those from a stat before the
   * open. Git would store an approved file truncated, and rsync would make a copy that nobody can read. Use it only for
   * a path that asks: the tracer answers each open there, so the stand-in itself is not read.
   */
  resemble(name: BytePath, path: BytePath, real = this.covered.statOf(path)): void {
    const at = this.at(name)
    const own = lstatSync(at, { throwIfNoEntry: false })
    if (!real || !own || own.isSymbolicLink()) return
    this.resembled.set(String(own.ino), path)
    if (own.isFile()) truncateSync(at, real.size)
    chmodSync(at, (real.mode & 0o777) | (own.isDirectory() ? constants.S_IXUSR : 0))
    utimesSync(at, own.atime, new Date(Number(BigInt(real.mtime) / 1_000_000n)))
  }

  get hasStandIns(): boolean {
    return this.resembled.size > 0
  }

  /** If `handle` is on a stand-in, the path of the file that it resembles. */
  pathBehind(handle: number): BytePath | undefined {
    const path = this.resembled.get(statAt(handle)?.inode ?? '')
    return path !== undefined && fstatSync(handle).dev === fstatSync(this.root).dev ? path : undefined
  }

  /** Creates a mask for a directory, which can be entered but not listed. Returns its name below `root`. */
  directory(): BytePath {
    const name = String(++this.made)
    mkdirSync(this.at(name), SEARCH_ONLY)
    return name
  }

  /** Fills `mask`, which covers `directory`, with empty stand-ins for up to `most` entries below `from`. */
  showNames(mask: BytePath, directory: BytePath, from = directory, most = NAMES_SHOWN): void {
    const queue = [from]
    for (let left = most, next = queue.shift(); next !== undefined && left > 0; next = queue.shift()) {
      const here = next
      const names = this.withView(here, (view) => readdirSync(view.inside(below(here, '/')), 'latin1')) ?? []
      for (const path of names.slice(0, left).map((name) => child(here, name))) {
        if (this.showName(mask, directory, path)) queue.push(path)
        this.resemble(child(mask, below(path, directory)), path)
      }
      left -= names.length
    }
  }

  /** Adds a stand-in for `path` to a mask, with some of its entries if it is a directory, or else of its siblings. */
  expect(mask: BytePath, directory: BytePath, path: BytePath): void {
    const isDirectory = this.showName(mask, directory, path)
    this.resemble(child(mask, below(path, directory)), path)
    const around = isDirectory ? path : parentOf(path)
    if (this.expected.size === this.expected.add(child(mask, around)).size || !this.showName(mask, directory, around))
      return
    this.showNames(mask, directory, around)
  }

  /** Adds stand-ins for `path` and its parents to `mask`, which covers `directory`. True if `path` is a directory. */
  showName(mask: BytePath, directory: BytePath, path: BytePath): boolean {
    if (path === directory) return true
    if (!this.showName(mask, directory, parentOf(path))) return false
    const likeness = this.at(child(mask, below(path, directory)))
    const present = lstatSync(likeness, { throwIfNoEntry: false })
    if (present) return present.isDirectory()
    const make = (view: Beneath): boolean => {
      const original = view.at(below(path, '/'))
      const stats = lstatSync(native(original))
      if (stats.isDirectory()) mkdirSync(likeness, SEARCH_ONLY)
      else if (stats.isSymbolicLink()) symlinkSync(native(readLink(original) ?? '.'), likeness)
      else writeFileSync(likeness, '', { mode: 0, flag: 'wx' })
      return stats.isDirectory()
    }
    return this.withView(path, make) ?? false
  }

  private withView<T>(path: BytePath, action: (view: Beneath) => T): T | undefined {
    return tolerate([...VANISHED, 'EACCES'], () => Beneath.with(descriptorPath(this.covered.viewOf(path)), action))
  }

  private at(name: BytePath): string | Buffer {
    return native(child(descriptorPath(this.root), name))
  }
}
