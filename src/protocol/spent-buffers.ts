// Every read from a socket makes a new buffer. Left alone, V8 answers a flood of them by marking the whole heap.
import { setFlagsFromString } from 'node:v8'
import { runInNewContext } from 'node:vm'
import { MiB } from '../model/units.ts'

const BETWEEN_SWEEPS = 8 * MiB

let spent = 0
let collect: ((options: { type: 'minor' }) => void) | undefined

/** Now and then collects the young objects alone, which is quick. */
export function noteSpent(buffers: Buffer[]): void {
  for (const { length } of buffers) spent += length
  if (spent < BETWEEN_SWEEPS) return
  spent = 0
  if (!collect) setFlagsFromString('--expose-gc')
  collect ??= runInNewContext('gc')
  collect?.({ type: 'minor' })
}
