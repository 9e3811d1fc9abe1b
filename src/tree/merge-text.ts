import { type Hunk, hunksBetween, splitLines } from './lines.ts'

export const CONFLICT_START = '<<<<<<< workspace\n'

export interface MergedText {
  /** With conflict markers around each conflict. */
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
  const resolved = regions.map(({ start, end, ...sides }) => {
    const [mine, other] = [rewrite(lines, start, end, sides.ours), rewrite(lines, start, end, sides.theirs)]
    if (sides.theirs.length === 0 || mine === other) return { start, end, lines: [mine] }
    if (sides.ours.length === 0) return { start, end, lines: [other] }
    conflicts.push([start + 1, Math.max(end, start + 1)])
    return { start, end, lines: [CONFLICT_START, closed(mine), '=======\n', closed(other), `>>>>>>> ${theirName}\n`] }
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

function closed(text: string): string {
  return text === '' || text.endsWith('\n') ? text : `${text}\n`
}
