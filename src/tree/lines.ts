import { MiB } from '../model/units.ts'
import { histogramDiff } from './line-diff/histogram.ts'
import type { Text } from './line-diff/ranges.ts'
import { slideGroups } from './line-diff/slide.ts'

/** Above this size a file is neither merged nor diffed by line. */
export const MAX_TEXT_BYTES = 16 * MiB
/** About a second of work. See `Comparison.budget`. */
const DIFF_STEPS = 100_000_000

/** Lines `start` up to `end` of the old text become `lines`. */
export interface Hunk {
  start: number
  end: number
  lines: string[]
}

export function isText(bytes: Buffer): boolean {
  return !bytes.includes(0)
}

/** Splits bytes into Latin-1 lines that keep their newlines, so that joining them gives the same bytes. */
export function splitLines(bytes: Buffer): string[] {
  return bytes.toString('latin1').match(/[^\n]*\n|[^\n]+/g) ?? []
}

/** The hunks that Git's merge would see: those of `git diff --histogram --no-indent-heuristic`. */
export function hunksBetween(before: string[], after: string[], budget = DIFF_STEPS): Hunk[] {
  const numbers = new Map<string, number>()
  const numbered = (lines: string[]): Text => {
    const ids = new Int32Array(lines.length)
    lines.forEach((line, at) => {
      const known = numbers.get(line)
      ids[at] = known ?? numbers.size
      if (known === undefined) numbers.set(line, numbers.size)
    })
    return { ids, changed: new Uint8Array(lines.length) }
  }
  const [a, b] = [numbered(before), numbered(after)]
  histogramDiff({ a, b, distinct: numbers.size, budget })
  slideGroups(a, b)
  slideGroups(b, a)

  const hunks: Hunk[] = []
  for (let end = 0, to = 0; end < before.length || to < after.length; end++, to++) {
    const start = end
    const from = to
    while (a.changed[end]) end++
    while (b.changed[to]) to++
    if (end > start || to > from) hunks.push({ start, end, lines: after.slice(from, to) })
  }
  return hunks
}
