// The types and helpers that the stages of the line diff share.

/** One of the two texts under comparison. */
export interface Text {
  /** A number for each line. Equal lines have equal numbers, in both texts. */
  ids: Int32Array
  /** 1 for each line that the other text lacks. The diff fills this in. */
  changed: Uint8Array
}

export interface Comparison {
  a: Text
  b: Text
  /** How many different lines there are. Every id is smaller. */
  distinct: number
  /**
   * The steps left for finding exactly the diff that Git finds, which takes quadratic time on some input. Once they are
   * spent, quicker methods finish the work. Those still find the unchanged lines, but may break ties differently.
   */
  budget: number
}

/** A stretch of each text. The ends are exclusive. */
export interface Range {
  aStart: number
  aEnd: number
  bStart: number
  bEnd: number
}

export function sizeOf({ aStart, aEnd, bStart, bEnd }: Range): number {
  return aEnd - aStart + (bEnd - bStart)
}

export function isOneSided({ aStart, aEnd, bStart, bEnd }: Range): boolean {
  return aStart === aEnd || bStart === bEnd
}

/** The part of `whole` that comes before `part`. */
export function before(whole: Range, part: Range): Range {
  return { aStart: whole.aStart, aEnd: part.aStart, bStart: whole.bStart, bEnd: part.bStart }
}

/** The part of `whole` that comes after `part`. */
export function after(whole: Range, part: Range): Range {
  return { aStart: part.aEnd, aEnd: whole.aEnd, bStart: part.bEnd, bEnd: whole.bEnd }
}

/** The range without the lines that both texts begin and end with. */
export function trimmed(a: Int32Array, b: Int32Array, range: Range): Range {
  let { aStart, aEnd, bStart, bEnd } = range
  for (; aStart < aEnd && bStart < bEnd && a[aStart] === b[bStart]; aStart++) bStart++
  for (; aStart < aEnd && bStart < bEnd && a[aEnd - 1] === b[bEnd - 1]; aEnd--) bEnd--
  return { aStart, aEnd, bStart, bEnd }
}

export function markChanged({ a, b }: Comparison, range: Range): void {
  a.changed.fill(1, range.aStart, range.aEnd)
  b.changed.fill(1, range.bStart, range.bEnd)
}

export function countLines(ids: Int32Array): Map<number, number> {
  const counts = new Map<number, number>()
  for (const id of ids) counts.set(id, (counts.get(id) ?? 0) + 1)
  return counts
}
