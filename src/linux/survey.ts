import { type BigIntStats, constants, lstatSync, readdirSync, readlinkSync } from 'node:fs'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, native } from '../model/paths.ts'
import type { DirSighting, Focus, Sighting } from '../model/sighting.ts'
import type { Beneath } from './beneath.ts'
import { isOpaque } from './files.ts'

export interface SurveyOptions {
  /** The directory is the upper one of an overlay, with whiteouts and opaque directories. */
  upper?: boolean
  /** `omit` treats a path as absent, and `hollow` as an empty directory. */
  leave?(path: BytePath): 'omit' | 'hollow' | undefined
  /** Called before a directory is listed, with a path that leads to it. */
  onDirectory?(path: BytePath, handle: BytePath): void
  /** Whether a file can change without its times showing it. */
  isVolatile?(path: BytePath): boolean
  onUnreadable?(directory: BytePath): void
  onHardLink?(path: BytePath, inode: bigint): void
  /** After this many entries, directories are reported as empty. */
  budget?: number
}

/** A file this fresh could be written again within the same tick of the kernel's clock. */
const RACY_NS = 30_000_000n
const REPORT_EVERY = 2000
const isRoot = process.getuid?.() === 0

/** Looks at `path`, and at what is in focus below it. Yields the count of entries now and then. */
export function* survey(
  beneath: Beneath,
  path: BytePath,
  focus: Focus,
  options: SurveyOptions = {},
): Generator<number, Sighting | null> {
  const settled = BigInt(Date.now()) * 1_000_000n - RACY_NS
  let seen = 0
  let reported = 0

  const look = (at: BytePath): Sighting | null => {
    seen++
    const handle = beneath.at(at)
    const stats = lstatSync(native(handle), { bigint: true, throwIfNoEntry: false })
    if (!stats) return null
    const mode = Number(stats.mode)
    const common = { mode: mode & 0o7777, mtime: String(stats.mtimeNs), owner: ownerOf(stats) }
    switch (mode & constants.S_IFMT) {
      case constants.S_IFREG: {
        if (stats.nlink > 1n) options.onHardLink?.(at, stats.ino)
        const [size, allocated] = [Number(stats.size), Number(stats.blocks) * 512]
        // On the host, pawl's own links move the change time.
        const byInode = stats.nlink > 1n && !options.upper
        const racy = (byInode ? stats.mtimeNs : stats.ctimeNs) > settled || options.isVolatile?.(at)
        const stamp = racy ? '' : byInode ? `${stats.ino}` : `${stats.ino}:${stats.ctimeNs}`
        return { type: 'file', ...common, size, stamp, allocated: allocated < size ? allocated : undefined }
      }
      case constants.S_IFLNK:
        return { type: 'link', ...common, target: readlinkSync(native(handle), 'latin1') }
      case constants.S_IFDIR:
        return { type: 'dir', ...common, children: [], complete: false, opaque: options.upper && isOpaque(handle) }
      default:
        // A socket or FIFO is left out, but in an overlay it still hides what lies beneath.
        return options.upper ? { type: 'whiteout' } : null
    }
  }

  const lookAt = (at: BytePath): Sighting | null =>
    options.leave?.(at) === 'omit' ? null : (tolerate([...VANISHED, 'EINVAL'], () => look(at)) ?? null)

  function* descend(at: BytePath, directory: DirSighting, within: Focus | undefined, deep: boolean): Generator<number> {
    const hollow = options.leave?.(at) === 'hollow' || seen > (options.budget ?? Number.POSITIVE_INFINITY)
    directory.complete = deep || hollow
    if (hollow) return
    const list = (): BytePath[] => {
      const asked = [...(within?.children.keys() ?? [])]
      if (!deep) return asked
      options.onDirectory?.(at, beneath.inside(at))
      const present = readdirSync(beneath.inside(at), 'latin1')
      return asked.length > 0 ? [...new Set([...present, ...asked])] : present
    }
    const children = tolerate(['EACCES'], () =>
      (tolerate(VANISHED, list) ?? []).map((name): DirSighting['children'][number] => [name, lookAt(child(at, name))]),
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
      if (inner?.type === 'dir') yield* descend(child(at, name), inner, next, deep || next?.deep === true)
    }
  }

  const top = lookAt(path)
  if (top?.type === 'dir') yield* descend(path, top, focus, focus.deep)
  return top
}

/** `survey`, in one go. */
export function surveyNow(...args: Parameters<typeof survey>): Sighting | null {
  const walk = survey(...args)
  for (;;) {
    const { done, value } = walk.next()
    if (done) return value
  }
}

function ownerOf({ uid, gid }: BigIntStats): string | undefined {
  return isRoot && (uid !== 0n || gid !== 0n) ? `${uid}:${gid}` : undefined
}
