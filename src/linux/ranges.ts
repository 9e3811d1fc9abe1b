import { closeSync, fstatSync } from 'node:fs'
import type { BytePath } from '../model/paths.ts'
import type { Beneath } from './beneath.ts'
import { openFile, readFully } from './editor.ts'
import { nextData } from './files.ts'

/**
 * Reads part of a file into `buffer`, from `offset`. A hole there is first skipped in whole multiples of `align`.
 * `skipped` is the number of bytes skipped, or null if the file is gone.
 */
export function readRange(
  beneath: Beneath,
  { path, offset, align }: { path: BytePath; offset: number; align: number },
  buffer: Buffer,
): { skipped: number | null; bytes: Buffer } {
  const fd = openFile(beneath, path)
  if (fd === undefined) return { skipped: null, bytes: buffer.subarray(0, 0) }
  try {
    const hole = buffer.length < align ? 0 : Math.min(nextData(fd, offset), fstatSync(fd).size) - offset
    const skipped = Math.max(0, hole - (hole % align))
    return { skipped, bytes: readFully(fd, buffer, offset + skipped) }
  } finally {
    closeSync(fd)
  }
}
