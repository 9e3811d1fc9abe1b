import { closeSync, fstatSync } from 'node:fs'
import { tolerate, VANISHED } from '../model/errors.ts'
import type { BytePath } from '../model/paths.ts'
import type { Beneath } from './beneath.ts'
import { openFile, readFully } from './editor.ts'
import { nextData } from './files.ts'

/** Reads into `buffer` from `offset`, after skipping any hole in whole multiples of `align`. Null if the file is gone. */
export function readRange(
  beneath: Beneath,
  { path, offset }: { path: BytePath; offset: number },
  buffer: Buffer,
  align: number,
): { skipped: number; length: number } | null {
  const fd = tolerate(VANISHED, () => openFile(beneath.at(path)))
  if (fd === undefined) return null
  try {
    const hole = buffer.length < align ? 0 : Math.min(nextData(fd, offset), fstatSync(fd).size) - offset
    const skipped = Math.max(0, hole - (hole % align))
    return { skipped, length: readFully(fd, buffer, offset + skipped).length }
  } finally {
    closeSync(fd)
  }
}
