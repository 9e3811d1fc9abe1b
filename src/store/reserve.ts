// A file that reserves a little disk space. Deleting rows takes room too, so pawl needs it to clean up a full disk.
import { randomBytes } from 'node:crypto'
import { appendFileSync, rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { freeBytes } from '../linux/space.ts'
import { tolerate } from '../model/errors.ts'
import { KiB } from '../model/units.ts'

const RESERVE_BYTES = 512 * KiB
/** On a disk that is nearly full, the reserve is smaller, so that this much is left for ordinary commits. */
const LEFT_FREE_BYTES = 256 * KiB

export function keepReserve(home: string): void {
  const file = join(home, 'run/reserve')
  const present = statSync(file, { throwIfNoEntry: false })?.size ?? 0
  const missing = Math.min(RESERVE_BYTES - present, freeBytes(home) - LEFT_FREE_BYTES)
  // Random, because a filesystem that compresses would set nothing aside for zeros.
  const write = (): boolean => appendFileSync(file, randomBytes(missing)) ?? true
  if (missing > 0 && !tolerate(['ENOSPC', 'EDQUOT'], write)) releaseReserve(home)
}

export function releaseReserve(home: string): void {
  rmSync(join(home, 'run/reserve'), { force: true })
}

export async function usingReserve<T>(home: string, work: () => Promise<T>): Promise<T> {
  releaseReserve(home)
  try {
    return await work()
  } finally {
    keepReserve(home)
  }
}
