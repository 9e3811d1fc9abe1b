import { getPriority } from 'node:os'
import { declare } from '../libc.ts'
import { SYSCALL } from '../syscalls.ts'

const schedSetattr = declare('long syscall(long nr, long thread, const void *attributes, long flags)')

const SHORTEST_SLICE_NS = 100_000

/**
 * Requests short time slices for the calling thread, so that it runs as soon as it wakes and does not wait for a busy
 * thread's turn to end. Its share of the CPU stays the same. Kernels before 6.12 ignore this.
 */
export function wakePromptly(): void {
  const [SIZE, NICE, RUNTIME] = [48, 16, 24]
  const attributes = Buffer.alloc(SIZE)
  attributes.writeUInt32LE(SIZE, 0)
  attributes.writeInt32LE(getPriority(), NICE)
  attributes.writeUInt32LE(SHORTEST_SLICE_NS, RUNTIME)
  schedSetattr(SYSCALL.sched_setattr, 0, attributes, 0)
}
