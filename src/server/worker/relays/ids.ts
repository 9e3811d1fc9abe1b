import type { LiveStore } from '../../../control/index.ts'
import { Mutex } from '../../../model/locks.ts'

/** A command can cause thousands of questions, so one query reserves many ids. */
const BLOCK = 100

/** Returns a function that gives rising ids, which no other worker gives out, not even a later one of the same home. */
export function clusterIds(live: Pick<LiveStore, 'newIds'>): () => Promise<number> {
  const lock = new Mutex()
  const reserved: number[] = []
  return () =>
    lock.run(async () => {
      if (reserved.length === 0) reserved.push(...(await live.newIds(BLOCK)))
      return reserved.shift() as number
    })
}
