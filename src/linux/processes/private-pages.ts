// Copies the pages that another process has written in its private mapping of a file, such as QEMU's guest memory.
import { closeSync, openSync, readFileSync } from 'node:fs'
import { KiB, MiB } from '../../model/units.ts'
import { readFully, writeFully } from '../editor.ts'
import { addressOf, check, declare } from '../libc.ts'

const readProcess = declare(
  'long process_vm_readv(int pid, const void *local, long locals, const void *remote, long remotes, long flags)',
)

export const PAGE_BYTES = 4 * KiB
/** One `process_vm_readv` call takes at most 1024 ranges. */
const PAGES_AT_ONCE = (4 * MiB) / PAGE_BYTES
/** Flags in the high 32 bits of a `pagemap` entry. */
const [PRESENT_OR_SWAPPED, OF_THE_FILE] = [0xc0000000, 0x20000000]

/**
 * The address at which a process has privately mapped the file `name`. Fails with EACCES if its maps are unreadable.
 */
export function findMapping(pid: number, name: string): number | undefined {
  const mapping = readFileSync(`/proc/${pid}/maps`, 'latin1')
    .split('\n')
    .find((line) => line.endsWith(`/${name}`) && / rw.p 0+ /.test(line))
  return mapping ? Number.parseInt(mapping, 16) : undefined
}

/**
 * Writes the mapping's modified pages to `target`, each at its offset. Fails with EPERM if the process may not be
 * traced.
 */
export function copyPrivatePages(pid: number, address: number, size: number, target: number): void {
  const pagemap = openSync(`/proc/${pid}/pagemap`, 'r')
  const entries = new Uint32Array((2 * size) / PAGE_BYTES)
  try {
    readFully(pagemap, Buffer.from(entries.buffer), (8 * address) / PAGE_BYTES)
  } finally {
    closeSync(pagemap)
  }
  const window = Buffer.allocUnsafeSlow(PAGES_AT_ONCE * PAGE_BYTES)
  let runs: { offset: number; length: number }[] = []
  let pages = 0
  const flush = (): void => {
    const local = ranges([[addressOf(window), pages * PAGE_BYTES]])
    const remote = ranges(runs.map(({ offset, length }) => [BigInt(address + offset), length]))
    if (check(readProcess(pid, local, 1, remote, runs.length, 0), 'read memory') !== pages * PAGE_BYTES)
      throw new Error('the process ended while its memory was being read')
    let at = 0
    for (const { offset, length } of runs) {
      writeFully(target, window.subarray(at, at + length), offset)
      at += length
    }
    ;[runs, pages] = [[], 0]
  }
  for (let offset = 0, high = 1; offset < size; offset += PAGE_BYTES, high += 2) {
    const flags = entries[high] ?? 0
    if (!(flags & PRESENT_OR_SWAPPED) || flags & OF_THE_FILE) continue
    const last = runs.at(-1)
    if (last && last.offset + last.length === offset) last.length += PAGE_BYTES
    else runs.push({ offset, length: PAGE_BYTES })
    if (++pages === PAGES_AT_ONCE) flush()
  }
  if (pages > 0) flush()
}

function ranges(list: [start: bigint, length: number][]): Uint8Array {
  return new Uint8Array(BigUint64Array.from(list.flatMap(([start, length]) => [start, BigInt(length)])).buffer)
}
