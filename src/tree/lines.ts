import { diffArrays } from 'diff'
import { MiB } from '../model/units.ts'

/** Above this size a file is neither merged nor diffed by line. */
export const MAX_TEXT_BYTES = 16 * MiB
/** Beyond this many changed lines, finding the shortest edit takes seconds; the whole stretch becomes one hunk. */
const MAX_EDIT_LINES = 4000

/** Lines `start` up to `end` of the old text become `lines`. */
export interface Hunk {
  start: number
  end: number
  lines: string[]
}

export function isText(bytes: Buffer): boolean {
  return !bytes.includes(0)
}

/** One byte in each character, and each line with its newline, so that joining them gives the same bytes. */
export function splitLines(bytes: Buffer): string[] {
  return bytes.toString('latin1').match(/[^\n]*\n|[^\n]+/g) ?? []
}

export function hunksBetween(before: string[], after: string[]): Hunk[] {
  const shorter = Math.min(before.length, after.length)
  let head = 0
  let tail = 0
  while (head < shorter && before[head] === after[head]) head++
  while (tail < shorter - head && before.at(-1 - tail) === after.at(-1 - tail)) tail++
  const [old, fresh] = [before.slice(head, before.length - tail), after.slice(head, after.length - tail)]
  if (old.length + fresh.length === 0) return []
  const parts = old.length && fresh.length ? diffArrays(old, fresh, { maxEditLength: MAX_EDIT_LINES }) : undefined
  if (!parts) return [{ start: head, end: head + old.length, lines: fresh }]

  const hunks: Hunk[] = []
  let at = head
  for (const { added, removed, value } of parts) {
    if (added || removed) {
      const last = hunks.at(-1)
      const hunk = last?.end === at ? last : { start: at, end: at, lines: [] }
      if (hunk !== last) hunks.push(hunk)
      if (added) hunk.lines = hunk.lines.concat(value)
      else hunk.end += value.length
    }
    if (!added) at += value.length
  }
  return hunks
}
