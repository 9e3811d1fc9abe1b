// Removes, measures and flushes directories, whatever their modes, depth and names.
import {
  type BigIntStats,
  chmodSync,
  closeSync,
  fsyncSync,
  lstatSync,
  opendirSync,
  openSync,
  readdirSync,
  rmdirSync,
  unlinkSync,
} from 'node:fs'
import { errnoOf, tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../model/paths.ts'
import { withThread } from '../model/threads.ts'
import { MiB } from '../model/units.ts'
import { Beneath } from './beneath.ts'

/** Up to this much is walked or deleted on the calling thread, which is quicker than starting another. */
const SMALL = { entries: 1000, bytes: 32 * MiB }
/** Opening a path costs more the deeper it is, so at this depth a removal continues from a new `Beneath`. */
const LEVELS_FROM_ONE_HANDLE = 200

export interface Measurement {
  bytes: number
  /** The paths that could not be read, because of a mode or of their length. What they hold is not in `bytes`. */
  unread: BytePath[]
}

/** The walks that can take long. The thread in `walker.ts` serves them. */
export const walks = {
  remove(path: BytePath): void {
    const beneath = tolerate(VANISHED, () => new Beneath(parentOf(path)))
    if (!beneath) return
    try {
      for (const _ of removal(beneath, nameOf(path)));
    } finally {
      beneath.close()
    }
  },

  measure(top: BytePath): Measurement {
    const result: Measurement = { bytes: 0, unread: [] }
    const linksSeen = new Map<string, bigint>()
    for (const stats of statsBelow(top, result.unread)) {
      if (!stats.isDirectory() && stats.nlink > 1) {
        const inode = `${stats.dev} ${stats.ino}`
        const links = (linksSeen.get(inode) ?? 0n) + 1n
        linksSeen.set(inode, links)
        if (links !== stats.nlink) continue
      }
      result.bytes += Number(stats.blocks) * 512
    }
    return result
  },
}

/** Deletes `path` and everything below it, including read-only directories. */
export async function removeTree(path: BytePath): Promise<void> {
  if (isSmall(path, SMALL.bytes)) walks.remove(path)
  else await withThread<typeof walks, void>('walker', {}, (walker) => walker.remove(path))
}

/** The disk space that deleting `top` would free, as far as it can be read. */
export async function diskUse(top: BytePath): Promise<number> {
  return (await measureTree(top)).bytes
}

/** Measures `top`. A file with several links counts once, or not at all if one of them lies outside `top`. */
export async function measureTree(top: BytePath): Promise<Measurement> {
  if (isSmall(top, Number.POSITIVE_INFINITY)) return walks.measure(top)
  return withThread<typeof walks, Measurement>('walker', {}, (walker) => walker.measure(top))
}

function isSmall(top: BytePath, mostBytes: number): boolean {
  let [entries, bytes] = [0, 0]
  for (const { blocks } of statsBelow(top)) {
    bytes += Number(blocks) * 512
    if (++entries > SMALL.entries || bytes > mostBytes) return false
  }
  return true
}

/** Yields the status of `top` and of all that can be read below it. A directory is listed only as far as is asked for. */
function* statsBelow(top: BytePath, unread: BytePath[] = []): Generator<BigIntStats> {
  const reading = <T>(path: BytePath, action: () => T): T | undefined => {
    try {
      return tolerate(VANISHED, action)
    } catch (error) {
      if (errnoOf(error) !== 'EACCES' && errnoOf(error) !== 'ENAMETOOLONG') throw error
      unread.push(path)
      return undefined
    }
  }
  const directories: BytePath[] = []
  function* visit(path: BytePath): Generator<BigIntStats> {
    const stats = reading(path, () => lstatSync(native(path), { bigint: true }))
    if (stats?.isDirectory()) directories.push(path)
    if (stats) yield stats
  }
  yield* visit(top)
  for (let path = directories.pop(); path !== undefined; path = directories.pop()) {
    const at = path
    const listing = reading(at, () => opendirSync(native(at), { encoding: 'latin1' }))
    if (!listing) continue
    try {
      const next = () => reading(at, () => listing.readSync())
      for (let entry = next(); entry; entry = next()) yield* visit(child(path, entry.name))
    } finally {
      listing.closeSync()
    }
  }
}

/** Deletes `top` with everything below it, and yields after each entry. Any depth will do. */
export function* removal(beneath: Beneath, top: BytePath): Generator<void> {
  const stack = [{ path: top, depth: 0, isEmptied: false }]
  for (let next = stack.pop(); next; next = stack.pop()) {
    const { path, depth, isEmptied } = next
    const at = native(beneath.at(path))
    if (isEmptied) rmdirSync(at)
    else if (!tolerate(['EISDIR', 'EPERM', 'ENOENT'], () => unlinkSync(at) ?? true)) {
      const stats = lstatSync(at, { throwIfNoEntry: false })
      // If the entry is not a directory, the failure was real. Unlink it again to throw that error.
      if (stats && !stats.isDirectory()) unlinkSync(at)
      if (!stats?.isDirectory()) continue
      if ((stats.mode & 0o700) !== 0o700) chmodSync(at, 0o700)
      stack.push({ path, depth, isEmptied: true })
      const names = readdirSync(beneath.inside(path), 'latin1')
      if (depth === LEVELS_FROM_ONE_HANDLE) yield* removalWithin(beneath.inside(path), names)
      else for (const name of names) stack.push({ path: child(path, name), depth: depth + 1, isEmptied: false })
    }
    yield
  }
}

function* removalWithin(directory: BytePath, names: BytePath[]): Generator<void> {
  const beneath = new Beneath(directory)
  try {
    for (const name of names) yield* removal(beneath, name)
  } finally {
    beneath.close()
  }
}

/** Opens a file or directory just to hand it to `action`, by default to flush it. */
export function flush(path: BytePath, action: (fd: number) => void = fsyncSync): void {
  const fd = openSync(native(path), 'r')
  try {
    action(fd)
  } finally {
    closeSync(fd)
  }
}
