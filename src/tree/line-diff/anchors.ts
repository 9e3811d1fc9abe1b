// The first stage of the patience diff. It cuts a large range into small ones in O(n log n) time.
import { after, before, type Comparison, type Range } from './ranges.ts'

const REPEATED = -1

interface Anchor {
  a: number
  b: number
  previous: Anchor | undefined
}

/** Matches as many as it can of the lines that occur once in each text, and returns the gaps between them. */
export function splitAtUniqueLines({ a, b }: Comparison, range: Range): Range[] {
  const inA = positions(a.ids, range.aStart, range.aEnd)
  const inB = positions(b.ids, range.bStart, range.bEnd)
  // The longest increasing subsequence: `tails[n]` is the lowest anchor that ends a chain of n + 1 anchors.
  const tails: Anchor[] = []
  for (const [id, aAt] of inA) {
    const bAt = inB.get(id) ?? REPEATED
    if (aAt === REPEATED || bAt === REPEATED) continue
    let [low, high] = [0, tails.length]
    while (low < high) {
      const middle = (low + high) >> 1
      if ((tails[middle] as Anchor).b < bAt) low = middle + 1
      else high = middle
    }
    tails[low] = { a: aAt, b: bAt, previous: tails[low - 1] }
  }

  const gaps: Range[] = []
  let rest = range
  for (let anchor = tails.at(-1); anchor; anchor = anchor.previous) {
    const line = { aStart: anchor.a, aEnd: anchor.a + 1, bStart: anchor.b, bEnd: anchor.b + 1 }
    gaps.push(after(rest, line))
    rest = before(rest, line)
  }
  gaps.push(rest)
  return gaps
}

/** The position of each line, in order of first occurrence. */
function positions(ids: Int32Array, start: number, end: number): Map<number, number> {
  const found = new Map<number, number>()
  for (let at = start; at < end; at++) {
    const id = ids[at] as number
    found.set(id, found.has(id) ? REPEATED : at)
  }
  return found
}
