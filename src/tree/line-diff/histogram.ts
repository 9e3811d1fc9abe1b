// The histogram diff, which Git's merge uses. It matches the common run of lines that contains the rarest line, and
// then does the same before and after that run.
import { splitAtUniqueLines } from './anchors.ts'
import { myersDiff } from './myers.ts'
import { after, before, type Comparison, isOneSided, markChanged, type Range, sizeOf } from './ranges.ts'

/** A line that occurs more often than this says too little about where a run belongs. Git has the same limit. */
const MOST_OCCURRENCES = 64
/** Once the whole comparison's budget is spent, each remaining range gets this many steps per line. */
const STEPS_PER_LINE = 16
const NONE = -1

/** Marks the lines that differ. */
export function histogramDiff(comparison: Comparison): void {
  const { a, b } = comparison
  const index = new Occurrences(comparison)
  const whole = { aStart: 0, aEnd: a.ids.length, bStart: 0, bEnd: b.ids.length }
  const unfinished = divide(comparison, index, whole)
  for (const gap of unfinished.flatMap((range) => splitAtUniqueLines(comparison, range))) {
    comparison.budget = STEPS_PER_LINE * sizeOf(gap)
    for (const rest of divide(comparison, index, gap)) myersDiff(comparison, rest)
  }
}

/** Compares `whole` for as long as the budget lasts, and returns the ranges that are still to be compared. */
function divide(comparison: Comparison, index: Occurrences, whole: Range): Range[] {
  const pending = [whole]
  while (comparison.budget >= 0) {
    const range = pending.pop()
    if (!range) break
    const run = isOneSided(range) ? 'nothing in common' : rarestRun(comparison, index, range)
    if (run === 'nothing in common') markChanged(comparison, range)
    else if (run === 'only frequent lines') myersDiff(comparison, range)
    else if (run === 'out of budget') pending.push(range)
    else pending.push(after(range, run), before(range, run))
  }
  return pending
}

/** Where each line occurs in one range of the first text. The arrays are reused from one range to the next. */
class Occurrences {
  /** By id: how often the line occurs. */
  readonly count: Int32Array
  /** By id: where the line first occurs. */
  readonly first: Int32Array
  /** By position: where the same line occurs next. */
  readonly next: Int32Array
  private readonly ids: Int32Array
  private start = 0
  private end = 0

  constructor({ a, distinct }: Comparison) {
    this.ids = a.ids
    this.count = new Int32Array(distinct)
    this.first = new Int32Array(distinct)
    this.next = new Int32Array(a.ids.length)
  }

  cover(start: number, end: number): void {
    const { ids, count, first, next } = this
    for (let at = this.start; at < this.end; at++) count[ids[at] as number] = 0
    for (let at = end - 1; at >= start; at--) {
      const id = ids[at] as number
      const seen = count[id] as number
      next[at] = seen > 0 ? (first[id] as number) : NONE
      first[id] = at
      count[id] = seen + 1
    }
    this.start = start
    this.end = end
  }
}

type NoRun = 'nothing in common' | 'only frequent lines' | 'out of budget'

/** Finds the run of equal lines to split at. A run replaces the best so far if it is longer, or has a rarer line. */
function rarestRun(comparison: Comparison, index: Occurrences, range: Range): Range | NoRun {
  const [a, b] = [comparison.a.ids, comparison.b.ids]
  const { aStart, aEnd, bStart, bEnd } = range
  const { count, first, next } = index
  index.cover(aStart, aEnd)
  comparison.budget -= sizeOf(range)

  let best: Range | undefined
  let bestLength = 1
  let bestRarity = MOST_OCCURRENCES + 1
  let hasCommon = false
  for (let line = bStart, resume = line + 1; line < bEnd; line = resume++) {
    const id = b[line] as number
    const occurrences = count[id] as number
    hasCommon ||= occurrences > 0
    if (occurrences === 0 || occurrences > bestRarity) continue
    for (let at = first[id] as number; at !== NONE; ) {
      const shift = line - at
      let from = at
      let to = at + 1
      while (from > aStart && from + shift > bStart && a[from - 1] === b[from + shift - 1]) from--
      while (to < aEnd && to + shift < bEnd && a[to] === b[to + shift]) to++
      let rarity = occurrences
      for (let each = from; each < to && rarity > 1; each++) {
        rarity = Math.min(rarity, count[a[each] as number] as number)
      }
      if (to - from > bestLength || rarity < bestRarity) {
        best = { aStart: from, aEnd: to, bStart: from + shift, bEnd: to + shift }
        bestLength = to - from
        bestRarity = rarity
      }
      comparison.budget -= to - from
      resume = Math.max(resume, to + shift)
      while (at !== NONE && at < to) at = next[at] as number
    }
    if (comparison.budget < 0) return 'out of budget'
  }
  if (best && bestRarity <= MOST_OCCURRENCES) return best
  return hasCommon ? 'only frequent lines' : 'nothing in common'
}
