import { constants, readdirSync, readlinkSync } from 'node:fs'
import { tolerate, VANISHED } from '../model/errors.ts'
import { NAME_BYTES, PATH_DEPTH } from '../model/limits.ts'
import { CLOSED } from '../model/metadata.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../model/paths.ts'
import type { DirScanResult, Focus, ScanResult } from '../model/scan-result.ts'
import type { Beneath } from './beneath.ts'
import { isOpaque } from './files.ts'
import { isOnlyMountPoint } from './mounts/points.ts'
import { freshStatAt, racyAfter, type Stat } from './stat.ts'

export interface ScanOptions {
  /** The directory is the upper one of an overlay, with whiteouts and opaque directories. */
  upper?: boolean
  /** `omit` treats a path as absent, and `hollow` as an empty directory. */
  leave?(path: BytePath): 'omit' | 'hollow' | undefined
  /** Whether a rule closes the file. A closed file is reported as an empty placeholder, with only its name. */
  isClosed?(path: BytePath, stats: Stat): boolean
  onLink?(path: BytePath): void
  /** Called before a directory is listed, with a path that leads to it. */
  onDirectory?(path: BytePath, handle: BytePath): void
  /** Whether a file can change without its times showing it. */
  isVolatile?(path: BytePath): boolean
  onUnreadable?(directory: BytePath): void
  /** Called for a directory at `PATH_DEPTH` that is not empty. The scan goes no deeper. */
  onTooDeep?(directory: BytePath): void
  onHardLink?(path: BytePath, inode: string): void
  /** After this many entries, directories are reported as empty. */
  budget?: number
}

const REPORT_EVERY = 2000
/** The errors for a name that is gone, has changed its type, or is too long for its filesystem. */
const REPLACED = [...VANISHED, 'EINVAL', 'ENAMETOOLONG']
const isRoot = process.getuid?.() === 0

/** Scans `path`, and the paths below it that `focus` selects. Yields the number of entries seen, now and then. */
export function* scan(
  beneath: Beneath,
  path: BytePath,
  focus: Focus,
  options: ScanOptions = {},
): Generator<number, ScanResult | null> {
  const racyTime = racyAfter()
  let seen = 0
  let reported = 0

  const scanEntry = (at: BytePath): ScanResult | null => {
    seen++
    const stats = freshStatAt(beneath.directory(parentOf(at)), nameOf(at))
    if (!stats) return null
    const { mtime, size, allocated, inode } = stats
    const [mode, owner] = [stats.mode & 0o7777, ownerOf(stats)]
    switch (stats.mode & constants.S_IFMT) {
      case constants.S_IFREG: {
        if (options.isClosed?.(at, stats)) return { type: 'file', mode: 0, mtime: '0', size: 0, stamp: CLOSED }
        if (stats.links > 1) options.onHardLink?.(at, inode)
        // On the host, pawl's own hard links change a file's ctime, so the stamp of a linked file leaves it out.
        const byInode = stats.links > 1 && !options.upper
        const racy = Number(byInode ? mtime : stats.ctime) > racyTime || options.isVolatile?.(at)
        const stamp = racy ? '' : byInode ? inode : `${inode}:${stats.ctime}`
        return { type: 'file', mode, mtime, owner, size, stamp, allocated: allocated < size ? allocated : undefined }
      }
      case constants.S_IFLNK:
        options.onLink?.(at)
        return { type: 'link', mode, mtime, owner, target: readlinkSync(native(beneath.at(at)), 'latin1') }
      case constants.S_IFDIR: {
        if (options.upper && at !== '' && isOnlyMountPoint(beneath, at)) return null
        const opaque = options.upper && isOpaque(beneath.at(at))
        return { type: 'dir', mode, mtime, owner, children: [], complete: false, opaque }
      }
      default:
        // A socket or FIFO is left out, but in an overlay it still hides what lies beneath.
        return options.upper ? { type: 'whiteout' } : null
    }
  }

  const lookAt = (at: BytePath): ScanResult | null =>
    options.leave?.(at) === 'omit' ? null : (tolerate(REPLACED, () => scanEntry(at)) ?? null)

  function* descend(
    at: BytePath,
    directory: DirScanResult,
    within: Focus | undefined,
    deep: boolean,
    depth: number,
  ): Generator<number> {
    const hollow = options.leave?.(at) === 'hollow' || seen > (options.budget ?? Number.POSITIVE_INFINITY)
    directory.complete = deep || hollow
    if (hollow) return
    if (depth >= PATH_DEPTH) {
      const names = tolerate([...VANISHED, 'EACCES'], () => readdirSync(beneath.inside(at), 'latin1'))
      directory.complete = names?.length === 0
      if (directory.complete) return
      directory.unreadable = true
      options.onTooDeep?.(at)
      return
    }
    const list = (): BytePath[] => {
      // Skip names that are too long to exist. The tracer reports them even though the kernel then refuses them.
      const asked = [...(within?.children.keys() ?? [])].filter((name) => name.length <= NAME_BYTES)
      if (!deep) return asked
      options.onDirectory?.(at, beneath.inside(at))
      const present = readdirSync(beneath.inside(at), 'latin1')
      return asked.length > 0 ? [...new Set([...present, ...asked])] : present
    }
    const children = tolerate(['EACCES'], () =>
      (tolerate(VANISHED, list) ?? []).map((name): DirScanResult['children'][number] => [
        name,
        lookAt(child(at, name)),
      ]),
    )
    if (!children) {
      Object.assign(directory, { unreadable: true, complete: true })
      options.onUnreadable?.(at)
    }
    directory.children = children ?? []
    if (seen - reported >= REPORT_EVERY) {
      reported = seen
      yield seen
    }
    for (const [name, inner] of directory.children) {
      const next = within?.children.get(name)
      if (inner?.type === 'dir') yield* descend(child(at, name), inner, next, deep || next?.deep === true, depth + 1)
    }
  }

  const top = lookAt(path)
  if (top?.type === 'dir') yield* descend(path, top, focus, focus.deep, 0)
  return top
}

/** Runs `scan` to its end without pausing. */
export function scanNow(...args: Parameters<typeof scan>): ScanResult | null {
  const walk = scan(...args)
  for (;;) {
    const { done, value } = walk.next()
    if (done) return value
  }
}

function ownerOf({ uid, gid }: Stat): string | undefined {
  return isRoot && (uid !== 0 || gid !== 0) ? `${uid}:${gid}` : undefined
}
