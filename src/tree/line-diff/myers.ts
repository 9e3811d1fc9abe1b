// Myers's diff in linear space, for ranges in which every common line is frequent. Its limits and the order in which it
// breaks ties are Git's, because they decide where a hunk lands among equal lines.
import { after, before, type Comparison, countLines, isOneSided, type Range, type Text, trimmed } from './ranges.ts'

/** The least number of edits that the search tries from each end before it settles for the best so far. */
const LEAST_EFFORT = 256
/** The same limit once the budget is spent. The time then grows in proportion to the number of lines. */
const HURRIED_EFFORT = 16
/** A line with this many matches always counts as frequent. */
const ALWAYS_FREQUENT = 1024
/** How many lines to check on each side of a frequent line for lines that have no match. */
const NEIGHBOURHOOD = 100
const BEYOND = 2 ** 31 - 1

/** Marks the lines that differ within `range`. */
export function myersDiff(comparison: Comparison, range: Range): void {
  const { a, b } = comparison
  const [aAll, bAll] = [a.ids.subarray(range.aStart, range.aEnd), b.ids.subarray(range.bStart, range.bEnd)]
  const inner = trimmed(a.ids, b.ids, range)
  const aLines = worthMatching(a, inner.aStart, inner.aEnd, countLines(bAll), aAll.length)
  const bLines = worthMatching(b, inner.bStart, inner.bEnd, countLines(aAll), bAll.length)
  const [x, y] = [aLines.map((at) => a.ids[at] as number), bLines.map((at) => b.ids[at] as number)]

  const search = new Search(comparison, x, y)
  const pending: Range[] = [{ aStart: 0, aEnd: x.length, bStart: 0, bEnd: y.length }]
  for (let next = pending.pop(); next; next = pending.pop()) {
    const box = trimmed(x, y, next)
    if (isOneSided(box)) {
      for (let at = box.aStart; at < box.aEnd; at++) a.changed[aLines[at] as number] = 1
      for (let at = box.bStart; at < box.bEnd; at++) b.changed[bLines[at] as number] = 1
    } else {
      const point = search.midpoint(box)
      pending.push(after(box, point), before(box, point))
    }
  }
}

/** The power of two just above the square root. */
function roughRoot(count: number): number {
  return 2 ** Math.ceil((32 - Math.clz32(count)) / 2)
}

/**
 * Returns the positions of the lines to search among, and marks the others as changed. The others are the lines that
 * the other text lacks, and frequent lines, such as blank ones, that stand between those.
 */
function worthMatching(text: Text, start: number, end: number, other: Map<number, number>, length: number): Int32Array {
  const frequent = Math.min(roughRoot(length), ALWAYS_FREQUENT)
  const matches = text.ids.subarray(start, end).map((id) => other.get(id) ?? 0)
  const neighbours = (at: number, step: number): { unmatched: number; all: number } => {
    const found = { unmatched: 0, all: 0 }
    for (let each = at + step; found.all < NEIGHBOURHOOD && each >= 0 && each < matches.length; each += step) {
      if (matches[each] === 0) found.unmatched++
      else if ((matches[each] as number) < frequent) break
      found.all++
    }
    return found
  }
  const isStranded = (at: number): boolean => {
    const above = neighbours(at, -1)
    if (above.unmatched === 0) return false
    const below = neighbours(at, 1)
    const unmatched = above.unmatched + below.unmatched
    return below.unmatched > 0 && unmatched > 3 * (above.all + below.all - unmatched + 2)
  }

  const kept = new Int32Array(matches.length)
  let count = 0
  let lastUnmatched = Number.NEGATIVE_INFINITY
  for (let at = 0; at < matches.length; at++) {
    const found = matches[at] as number
    if (found === 0) lastUnmatched = at
    const mayBeStranded = found >= frequent && at - lastUnmatched <= NEIGHBOURHOOD
    if (found === 0 || (mayBeStranded && isStranded(at))) text.changed[start + at] = 1
    else kept[count++] = start + at
  }
  return kept.subarray(0, count)
}

/** The lowest and highest diagonal that a search has reached. A point (x, y) lies on the diagonal x - y. */
interface Front {
  low: number
  high: number
}

/** Searches the edit graph from both corners at once. */
class Search {
  private readonly comparison: Comparison
  private readonly x: Int32Array
  private readonly y: Int32Array
  /** For each diagonal, the furthest x that the search from the start has reached. */
  private readonly forward: Int32Array
  /** The same for the search from the end. */
  private readonly backward: Int32Array
  /** The index of diagonal 0 in those arrays. */
  private readonly zero: number
  private readonly effort: number

  constructor(comparison: Comparison, x: Int32Array, y: Int32Array) {
    const diagonals = x.length + y.length + 3
    this.comparison = comparison
    this.x = x
    this.y = y
    this.forward = new Int32Array(diagonals)
    this.backward = new Int32Array(diagonals)
    this.zero = y.length + 1
    this.effort = Math.max(LEAST_EFFORT, roughRoot(diagonals))
  }

  /** A point at which to cut `box`, as an empty range. It lies on a shortest edit unless that is too costly to find. */
  midpoint(box: Range): Range {
    const { x, y, forward, backward, zero, comparison } = this
    const { aStart, aEnd, bStart, bEnd } = box
    const ahead = { low: aStart - bStart, high: aStart - bStart }
    const behind = { low: aEnd - bEnd, high: aEnd - bEnd }
    const meetsGoingForward = (ahead.low - behind.low) % 2 !== 0
    forward[zero + ahead.low] = aStart
    backward[zero + behind.low] = aEnd

    for (let edits = 1; ; edits++) {
      this.widen(ahead, forward, box, -1)
      for (let diagonal = ahead.high; diagonal >= ahead.low; diagonal -= 2) {
        const slot = zero + diagonal
        let at = Math.max((forward[slot - 1] as number) + 1, forward[slot + 1] as number)
        while (at < aEnd && at - diagonal < bEnd && x[at] === y[at - diagonal]) at++
        forward[slot] = at
        if (meetsGoingForward && covers(behind, diagonal) && (backward[slot] as number) <= at)
          return pointAt(at, diagonal)
      }
      this.widen(behind, backward, box, BEYOND)
      for (let diagonal = behind.high; diagonal >= behind.low; diagonal -= 2) {
        const slot = zero + diagonal
        let at = Math.min(backward[slot - 1] as number, (backward[slot + 1] as number) - 1)
        while (at > aStart && at - diagonal > bStart && x[at - 1] === y[at - diagonal - 1]) at--
        backward[slot] = at
        if (!meetsGoingForward && covers(ahead, diagonal) && at <= (forward[slot] as number))
          return pointAt(at, diagonal)
      }
      comparison.budget -= 2 * edits
      if (edits >= (comparison.budget < 0 ? HURRIED_EFFORT : this.effort)) return this.furthest(box, ahead, behind)
    }
  }

  /**
   * Advances a front by one edit within the box, and marks the diagonals beside it as unreached, so that they are never
   * chosen.
   */
  private widen(front: Front, reached: Int32Array, box: Range, unreached: number): void {
    if (front.low > box.aStart - box.bEnd) reached[this.zero + --front.low - 1] = unreached
    else front.low++
    if (front.high < box.aEnd - box.bStart) reached[this.zero + ++front.high + 1] = unreached
    else front.high--
  }

  /** The point that is furthest from the corner at which its search began. */
  private furthest({ aStart, aEnd, bStart, bEnd }: Range, ahead: Front, behind: Front): Range {
    let best = { progress: -1, at: 0, diagonal: 0 }
    for (let diagonal = behind.high; diagonal >= behind.low; diagonal -= 2) {
      const at = Math.max(this.backward[this.zero + diagonal] as number, aStart, bStart + diagonal)
      const progress = aEnd + bEnd - (2 * at - diagonal)
      if (progress > best.progress) best = { progress, at, diagonal }
    }
    for (let diagonal = ahead.high; diagonal >= ahead.low; diagonal -= 2) {
      const at = Math.min(this.forward[this.zero + diagonal] as number, aEnd, bEnd + diagonal)
      const progress = 2 * at - diagonal - (aStart + bStart)
      if (progress > best.progress) best = { progress, at, diagonal }
    }
    return pointAt(best.at, best.diagonal)
  }
}

function covers(front: Front, diagonal: number): boolean {
  return front.low <= diagonal && diagonal <= front.high
}

function pointAt(x: number, diagonal: number): Range {
  return { aStart: x, aEnd: x, bStart: x - diagonal, bEnd: x - diagonal }
}
