import { type Hunk, hunksBetween, isText, splitLines } from './lines.ts'

const CONFLICT_START = '<<<<<<< workspace'
/**
 * Matches `CONFLICT_START` even after a formatter or an editor has rewritten it: indented, after a byte-order mark,
 * with any line end, with its spaces changed, joined to the next line, or made a Markdown heading. A mention in the
 * middle of a line does not match.
 */
const REWRITTEN_START = /^(?:\xef\xbb\xbf)?[ \t]*(?:# )?(?:<[ \t]*){7}workspace(?![\w-])/m
/** Git takes a file for binary if it has a zero byte this near its start. */
const SNIFFED_BYTES = 8000

export interface MergedText {
  /** The merged text, with conflict markers around each conflict. */
  bytes: Buffer
  /** The first and last line of each conflict in the base, counted from 1. */
  conflicts: [number, number][]
}

/** A three-way merge by line. As in Git, edits conflict when they overlap or touch. */
export function mergeText(base: Buffer, ours: Buffer, theirs: Buffer, theirName = 'host'): MergedText {
  const lines = splitLines(base)
  const hunks = [ours, theirs]
    .flatMap((side, index) => hunksBetween(lines, splitLines(side)).map((hunk) => ({ ...hunk, isOurs: index === 0 })))
    .sort((a, b) => a.start - b.start)

  const regions: { start: number; end: number; ours: Hunk[]; theirs: Hunk[] }[] = []
  for (const hunk of hunks) {
    const last = regions.at(-1)
    const region = last && hunk.start <= last.end ? last : { start: hunk.start, end: hunk.end, ours: [], theirs: [] }
    if (region !== last) regions.push(region)
    region.end = Math.max(region.end, hunk.end)
    region[hunk.isOurs ? 'ours' : 'theirs'].push(hunk)
  }

  const conflicts: MergedText['conflicts'] = []
  const newline = lineEndOf(ours) ?? lineEndOf(theirs) ?? lineEndOf(base) ?? '\n'
  const closed = (text: string): string => (text === '' || text.endsWith('\n') ? text : text + newline)
  const resolved = regions.map(({ start, end, ...sides }) => {
    const [mine, other] = [rewrite(lines, start, end, sides.ours), rewrite(lines, start, end, sides.theirs)]
    if (sides.theirs.length === 0 || mine === other) return { start, end, lines: [mine] }
    if (sides.ours.length === 0) return { start, end, lines: [other] }
    conflicts.push([start + 1, Math.max(end, start + 1)])
    return { start, end, lines: [CONFLICT_START, mine, '=======', other, `>>>>>>> ${theirName}`].map(closed) }
  })
  return { bytes: Buffer.from(rewrite(lines, 0, lines.length, resolved), 'latin1'), conflicts }
}

function rewrite(lines: string[], start: number, end: number, hunks: Hunk[]): string {
  let text = ''
  let at = start
  for (const hunk of hunks) {
    text += lines.slice(at, hunk.start).join('') + hunk.lines.join('')
    at = hunk.end
  }
  return text + lines.slice(at, end).join('')
}

function lineEndOf(bytes: Buffer): string | undefined {
  const at = bytes.indexOf('\n')
  if (at < 0) return undefined
  return bytes[at - 1] === 0x0d ? '\r\n' : '\n'
}

/** Whether Git would merge this content by line. */
export function isMergeable(bytes: Buffer): boolean {
  return isText(bytes.subarray(0, SNIFFED_BYTES))
}

/** Whether a file still has a conflict that `mergeText` marked, also after ordinary rewrites of the file. */
export function hasConflictMarkers(bytes: Buffer): boolean {
  const mark = bytes.toString('hex', 0, 2)
  if (mark !== 'fffe' && mark !== 'feff')
    return bytes.includes('workspace') && REWRITTEN_START.test(bytes.toString('latin1'))
  const units = Buffer.from(bytes.subarray(2, bytes.length - (bytes.length % 2)))
  return REWRITTEN_START.test((mark === 'feff' ? units.swap16() : units).toString('utf16le'))
}
