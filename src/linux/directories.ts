// Whole-directory chores that must cope with any mode, depth and name.
import { chmodSync, closeSync, fsyncSync, lstatSync, openSync, readdirSync, rmdirSync, unlinkSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../model/paths.ts'
import { Beneath } from './beneath.ts'

const BETWEEN_PAUSES = 2000

/** Deletes `path` with everything below it, read-only directories too. Other work goes on meanwhile. */
export async function removeTree(path: BytePath): Promise<void> {
  const beneath = tolerate(VANISHED, () => new Beneath(parentOf(path)))
  if (!beneath) return
  let removed = 0
  const remove = async (at: BytePath): Promise<void> => {
    const stats = lstatSync(native(beneath.at(at)), { throwIfNoEntry: false })
    if (!stats?.isDirectory()) return stats && unlinkSync(native(beneath.at(at)))
    if ((stats.mode & 0o700) !== 0o700) chmodSync(native(beneath.at(at)), 0o700)
    for (const name of readdirSync(beneath.inside(at), 'latin1')) {
      const inner = child(at, name)
      if (!tolerate(['EISDIR', 'EPERM'], () => unlinkSync(native(beneath.at(inner))) ?? true)) await remove(inner)
      if (++removed % BETWEEN_PAUSES === 0) await setImmediate()
    }
    rmdirSync(native(beneath.at(at)))
  }
  try {
    await remove(nameOf(path))
  } finally {
    beneath.close()
  }
}

/** The disk space that deleting `path` would give back, as far as it can be read. */
export function diskUse(path: BytePath): number {
  const ignoring = <T>(action: () => T): T | undefined => tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], action)
  const stats = ignoring(() => lstatSync(native(path)))
  if (!stats?.isDirectory()) return stats?.nlink === 1 ? stats.blocks * 512 : 0
  const names = ignoring(() => readdirSync(native(path), 'latin1')) ?? []
  return names.reduce((sum, name) => sum + diskUse(child(path, name)), stats.blocks * 512)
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
