// Removes, measures and flushes directories, whatever their modes, depth and names.
import { chmodSync, closeSync, fsyncSync, lstatSync, openSync, readdirSync, rmdirSync, unlinkSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../model/paths.ts'
import { Beneath } from './beneath.ts'

const BETWEEN_PAUSES = 2000
/** Opening a path costs more the deeper it is, so at this depth a removal continues from a new `Beneath`. */
const LEVELS_FROM_ONE_HANDLE = 200

/** Deletes `path` and everything below it, including read-only directories. It yields to the event loop regularly. */
export async function removeTree(path: BytePath): Promise<void> {
  const beneath = tolerate(VANISHED, () => new Beneath(parentOf(path)))
  if (!beneath) return
  let removed = 0
  try {
    for (const _ of removal(beneath, nameOf(path))) if (++removed % BETWEEN_PAUSES === 0) await setImmediate()
  } finally {
    beneath.close()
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

/** The disk space that deleting `top` would free. Unreadable entries and files with several links are not counted. */
export function diskUse(top: BytePath): number {
  const ignoring = <T>(action: () => T): T | undefined => tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], action)
  let bytes = 0
  const stack = [top]
  for (let path = stack.pop(); path !== undefined; path = stack.pop()) {
    const at = native(path)
    const stats = ignoring(() => lstatSync(at))
    if (stats && (stats.isDirectory() || stats.nlink === 1)) bytes += stats.blocks * 512
    if (!stats?.isDirectory()) continue
    for (const name of ignoring(() => readdirSync(at, 'latin1')) ?? []) stack.push(child(path, name))
  }
  return bytes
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
