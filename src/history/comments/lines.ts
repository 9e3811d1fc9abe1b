// Finds a commented line again after its file was edited. A comment keeps a checksum of each line of the file, which is
// enough to diff against, and gives nothing away if a rule closes the file later.

import { crc32 } from 'node:zlib'
import { hunksBetween } from '../../tree/lines.ts'

export interface Position {
  line: number
  outdated: boolean
}

/** A checksum of each line. Line ends do not count. */
export function checksumsOf(lines: string[]): string[] {
  return lines.map((line) => crc32(withoutEnd(line)).toString(36))
}

export function withoutEnd(line: string): string {
  return line.replace(/\r?\n?$/, '')
}

/**
 * Returns a function that says where a line of `before` is in `after`. Lines count from 1. A line that was changed or
 * deleted is outdated, and gets the number of what took its place.
 */
export function lineTracker(before: string[], after: string[]): (line: number) => Position {
  const hunks = hunksBetween(before, after)
  return (line) => {
    const at = line - 1
    let shift = 0
    for (const { start, end, lines } of hunks) {
      if (at < start) break
      if (at < end) {
        // A diff shows a moved line as deleted and added. It is the same line if neither side has another like it.
        const moved = soleLine(before, before[at]) && soleLine(after, before[at])
        if (moved) return { line: moved, outdated: false }
        const replacement = start + shift + Math.min(at - start, Math.max(0, lines.length - 1)) + 1
        return { line: Math.max(1, Math.min(replacement, after.length)), outdated: true }
      }
      shift += lines.length - (end - start)
    }
    return { line: line + shift, outdated: false }
  }
}

/** The number of the line that equals `wanted`, if exactly one does. */
export function soleLine(lines: string[], wanted: string | undefined): number | undefined {
  const at = wanted === undefined ? -1 : lines.indexOf(wanted)
  return at >= 0 && at === lines.lastIndexOf(wanted ?? '') ? at + 1 : undefined
}
