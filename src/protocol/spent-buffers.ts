// Every read from a socket allocates a new buffer. Left alone, V8 responds to a flood of them with full garbage
// collections, which mark the whole heap.
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { MiB } from '../model/units.ts'

const BETWEEN_SWEEPS = 8 * MiB

let spent = 0
let collect: ((options: { type: 'minor' }) => void) | undefined

/** Counts buffers that have been used, and every few megabytes runs a minor garbage collection, which is quick. */
export function noteSpent(buffers: Buffer[]): void {
  for (const { length } of buffers) spent += length
  if (spent < BETWEEN_SWEEPS) return
  spent = 0
  if (!collect) setFlagsFromString('--expose-gc')
  collect ??= runInNewContext('gc')
  collect?.({ type: 'minor' })
}
