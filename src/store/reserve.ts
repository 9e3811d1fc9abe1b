// Deleting rows takes room too. A little is set aside, so that pawl can still free space on a full disk.
import { randomBytes } from 'node:crypto'
import { existsSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { tolerate } from '../model/errors.ts'
import { KiB } from '../model/units.ts'

const RESERVE_BYTES = 512 * KiB

export function keepReserve(home: string): void {
  const file = join(home, 'run/reserve')
  // Random, because a filesystem that compresses would set nothing aside for zeros.
  const write = (): boolean => writeFileSync(file, randomBytes(RESERVE_BYTES)) ?? true
  if (!existsSync(file) && !tolerate(['ENOSPC', 'EDQUOT'], write)) rmSync(file, { force: true })
}

export async function usingReserve<T>(home: string, work: () => Promise<T>): Promise<T> {
  rmSync(join(home, 'run/reserve'), { force: true })
  try {
    return await work()
  } finally {
    keepReserve(home)
  }
}
