// Long work that cannot move to another thread is written as a generator, which yields wherever it may pause.
import { setImmediate } from 'node:timers/promises'

export type Sliced<T> = Generator<void, T>

const SLICE_MS = 10
/** A loop over files yields after this many, because a yield costs more than most work on one file. */
export const SLICE_ITEMS = 1000

/** Does the work without a pause. */
export function atOnce<T>(work: Sliced<T>): T {
  for (;;) {
    const { done, value } = work.next()
    if (done) return value
  }
}

/** Does the work, and lets the event loop serve others between slices of it. */
export async function inSlices<T>(work: Sliced<T>): Promise<T> {
  for (let began = performance.now(); ; ) {
    const { done, value } = work.next()
    if (done) return value
    if (performance.now() - began < SLICE_MS) continue
    await setImmediate()
    began = performance.now()
  }
}

/** Calls `action` for each item. */
export function* eachOf<T>(items: Iterable<T>, action: (item: T) => void): Sliced<void> {
  let count = 0
  for (const item of items) {
    action(item)
    if (++count % SLICE_ITEMS === 0) yield
  }
}
