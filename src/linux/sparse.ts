// Creates, reads and copies sparse files, which are mostly holes.

import { closeSync, fstatSync, ftruncateSync, openSync, statfsSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { KiB, MiB } from '../model/units.ts'
import { readFully, writeFully } from './editor.ts'
import { nextData, nextHole, reflink } from './files.ts'
import { check, declare } from './libc.ts'

const fallocate = declare('int fallocate(int fd, int mode, long offset, long length)')

/**
 * Writes are kept this small, because the kernel caches a file in pieces as large as its writes, and maps a whole piece
 * when one page of it is touched.
 */
const WRITE_BYTES = 16 * KiB

export type Extent = [start: number, end: number]

/** Where a file has data, widened to whole multiples of `align`, in pieces of at most `most` bytes. */
export function* extentsOf(fd: number, align: number, most = align): Generator<Extent> {
  const { size } = fstatSync(fd)
  for (let at = nextData(fd, 0); at < size; at = nextData(fd, at)) {
    const end = Math.min(size, Math.ceil(nextHole(fd, at) / align) * align)
    for (let start = at - (at % align); start < end; start += most) yield [start, Math.min(end, start + most)]
    at = end
  }
}

/** Copies a file and keeps its holes, by reflink if possible. It yields to the event loop as it goes. */
export async function copySparse(from: string, to: string): Promise<void> {
  const source = openSync(from, 'r')
  let target: number | undefined
  try {
    target = openSync(to, 'w', 0o600)
    if (reflink(source, target)) return
    ftruncateSync(target, fstatSync(source).size)
    const [window, zeros] = [Buffer.allocUnsafe(MiB), Buffer.alloc(WRITE_BYTES)]
    for (const [start, end] of extentsOf(source, 1, MiB)) {
      const data = readFully(source, window.subarray(0, end - start), start)
      for (let at = 0; at < data.length; at += WRITE_BYTES) {
        const piece = data.subarray(at, at + WRITE_BYTES)
        if (!piece.equals(zeros)) writeFully(target, piece, start + at)
      }
      await setImmediate()
    }
  } finally {
    for (const fd of [source, target]) if (fd !== undefined) closeSync(fd)
  }
}

/**
 * Allocates a file's holes if it is on a tmpfs. There even reading a mapped hole takes space, and a process is killed
 * if none is left.
 */
export function reserveIfInMemory(file: string): void {
  const TMPFS = 0x01021994
  if (statfsSync(file).type !== TMPFS) return
  const fd = openSync(file, 'r+')
  try {
    check(fallocate(fd, 0, 0, fstatSync(fd).size), 'reserve space')
  } finally {
    closeSync(fd)
  }
}

export function makeSparse(file: string, size: number): void {
  const fd = openSync(file, 'wx', 0o600)
  try {
    ftruncateSync(fd, size)
  } finally {
    closeSync(fd)
  }
}
