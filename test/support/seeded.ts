import { createHash } from 'node:crypto'

/** Gives a function that draws a whole number below its argument. The same seed gives the same numbers. */
export function seeded(seed) {
  let drawn = 0
  return (below) => createHash('sha256').update(`${seed} ${drawn++}`).digest().readUInt32BE() % below
}
