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

/** Lines that the two sides changed in different ways. Text has one byte in each character. */
export interface Clash {
  ours: string
  theirs: string
  /** Absent if the clash was read from conflict markers, which do not have the base. */
  base?: string
}

/** A merged file is a list of these: text that merged cleanly, and the clashes between. */
export type Piece = string | Clash

/** A three-way merge by line, with conflict markers. */
export function mergeText(base: Buffer, ours: Buffer, theirs: Buffer, theirName = 'host'): MergedText {
  const { pieces, conflicts } = mergeLines(base, ours, theirs)
  const newline = lineEndOf(ours) ?? lineEndOf(theirs) ?? lineEndOf(base) ?? '\n'
  const texts = pieces.flatMap((piece) =>
    typeof piece === 'string'
      ? piece
      : [CONFLICT_START, piece.ours, '=======', piece.theirs, `>>>>>>> ${theirName}`].map((text) =>
          endLine(text, newline),
        ),
  )
  return { bytes: Buffer.from(texts.join(''), 'latin1'), conflicts }
}

/** A three-way merge by line. As in Git, edits conflict when they overlap or touch. */
export function mergeLines(
  base: Buffer,
  ours: Buffer,
  theirs: Buffer,
): { pieces: Piece[] } & Pick<MergedText, 'conflicts'> {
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
  const pieces: Piece[] = []
  let [clean, at] = ['', 0]
  for (const { start, end, ...sides } of regions) {
    const [mine, other] = [rewrite(lines, start, end, sides.ours), rewrite(lines, start, end, sides.theirs)]
    clean += lines.slice(at, start).join('')
    at = end
    if (sides.theirs.length === 0 || mine === other) clean += mine
    else if (sides.ours.length === 0) clean += other
    else {
      conflicts.push([start + 1, Math.max(end, start + 1)])
      pieces.push(clean, { ours: mine, theirs: other, base: lines.slice(start, end).join('') })
      clean = ''
    }
  }
  return { pieces: [...pieces, clean + lines.slice(at).join('')], conflicts }
}

/** Splits a file at the markers that `mergeText` wrote. Undefined if they were edited, or can be read in two ways. */
export function readMarkers(bytes: Buffer): Piece[] | undefined {
  const pieces: Piece[] = []
  // Text alternates with the markers, so each conflict takes four of these parts.
  const parts = bytes.toString('latin1').split(/(?<=^|\n)(<{7} workspace|>{7} \S+)\r?(?:\n|$)/)
  for (let at = 0; at < parts.length; at += 4) {
    const [clean = '', start, inside = '', end] = parts.slice(at, at + 4)
    if (hasConflictMarkers(Buffer.from(clean, 'latin1'))) return undefined
    pieces.push(clean)
    if (start === undefined) break
    const [ours = '', theirs, ...more] = inside.split(/(?<=^|\n)={7}\r?\n/)
    if (start !== CONFLICT_START || !end?.startsWith('>') || theirs === undefined || more.length > 0) return undefined
    pieces.push({ ours, theirs })
  }
  return pieces.length > 1 ? pieces : undefined
}

/** Adds a line end to text that lacks its last one. */
export function endLine(text: string, newline: string): string {
  return text === '' || text.endsWith('\n') ? text : text + newline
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

export function lineEndOf(bytes: Buffer): string | undefined {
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
