// Parses a patch into the lines that the page shows.
import type { Range } from '../code/text.tsx'

const KINDS: Record<string, Line['kind']> = { '+': 'added', '-': 'deleted', ' ': 'same' }
const MODES: Record<string, string> = { 100644: 'file', 100755: 'executable file', 120000: 'symbolic link' }
const MODE_PREFIXES: Record<string, string> = {
  'new file': 'New',
  'deleted file': 'Deleted',
  old: 'Before:',
  new: 'After:',
}
const IN_WORD = /[\p{L}\p{N}\p{Cs}]/u
/** How far a changed part grows to take in the rest of a word. */
const LONGEST_WORD = 80

export interface Line {
  /** A `hunk` line is a hunk's `@@` header, and a `file` line names a file. A `note` is any other line about the file. */
  kind: 'added' | 'deleted' | 'same' | 'hunk' | 'file' | 'note'
  /** The text, without the line's end. */
  text: string
  /** The last line of a file may have none. */
  ending?: 'LF' | 'CRLF' | undefined
  /** The line's number in the old file. */
  before?: number | undefined
  /** The line's number in the new file. */
  after?: number | undefined
  hunk?: Hunk | undefined
  /** The line that this one replaces, or that replaces this one. */
  partner?: Line
}

export interface Hunk {
  /** Its place among the patch's hunks, from 0. */
  index: number
  /** The `@@ -1,3 +1,4 @@` line. */
  header: string
  /** The file's path, as the patch spells it. */
  path: string
  /** A remark on its line ends, if they change, are mixed, or are CRLF in a new file. */
  lineEnds?: string | undefined
  /** The index of its header among the patch's lines. */
  at: number
  /** The lines of the file that it shows. */
  lines: Line[]
}

export function parsePatch(patch: string): { lines: Line[]; hunks: Hunk[] } {
  const lines: Line[] = []
  const hunks: Hunk[] = []
  let hunk: Hunk | undefined
  let [before, after, path] = [0, 0, '']
  const rows = patch.split('\n').slice(0, -1)
  // Where a file became a directory or the reverse, one path's patch has several files, and each needs its name.
  const hasSeveralFiles = new Set(rows.filter((row) => row.startsWith('diff '))).size > 1
  for (const [at, row] of rows.entries()) {
    const [, old, fresh] = /^@@ -(\d+)\S* \+(\d+)/.exec(row) ?? []
    const kind = KINDS[row[0] ?? '']
    if (old) {
      ;[before, after] = [Number(old), Number(fresh)]
      hunk = { index: hunks.length, header: row, path, at: lines.length, lines: [] }
      hunks.push(hunk)
      lines.push({ kind: 'hunk', text: row, hunk })
    } else if (hunk && kind) {
      const ending = rows[at + 1]?.startsWith('\\') ? undefined : row.endsWith('\r') ? 'CRLF' : 'LF'
      const line: Line = {
        kind,
        text: row.slice(1, ending === 'CRLF' ? -1 : undefined),
        ending,
        before: kind === 'added' ? undefined : before++,
        after: kind === 'deleted' ? undefined : after++,
        hunk,
      }
      lines.push(line)
      hunk.lines.push(line)
    } else if (row.startsWith('diff ')) {
      hunk = undefined
      if (hasSeveralFiles) lines.push({ kind: 'file', text: /^diff --git .* "?b\/(.*?)"?$/.exec(row)?.[1] ?? row })
    } else if (/^(---|\+\+\+) /.test(row)) path = /^\S+ "?[ab]\/(.*?)"?\t?$/.exec(row)?.[1] ?? path
    else if (!/^index \S+$/.test(row)) lines.push({ kind: 'note', text: inWords(row), hunk })
  }
  for (const each of hunks) {
    pairUp(each.lines)
    each.lineEnds = lineEndsOf(each.lines)
  }
  return { lines, hunks }
}

/** Returns the part of a line that differs from its partner, in whole words. Lines with little in common have none. */
export function changedPart({ text, partner }: Line): Range | undefined {
  if (!partner) return undefined
  const other = partner.text
  const most = Math.min(text.length, other.length)
  let [head, tail] = [0, 0]
  while (head < most && text[head] === other[head]) head++
  if (head === text.length && head === other.length) return undefined
  while (tail < most - head && text.at(-1 - tail) === other.at(-1 - tail)) tail++
  const isBlank = (each: string): boolean => each.slice(head, each.length - tail).trim() === ''
  if (isBlank(text) && isBlank(other)) return { start: head, end: text.length - tail }
  const splitsWord = (before: number, after: number): boolean =>
    [text, other].some((each) => IN_WORD.test(each.at(before) ?? '') && IN_WORD.test(each.at(after) ?? ''))
  for (let left = LONGEST_WORD; left > 0 && head > 0 && splitsWord(head - 1, head); left--) head--
  for (let left = LONGEST_WORD; left > 0 && tail > 0 && splitsWord(-tail - 1, -tail); left--) tail--
  const isAlike = head > LONGEST_WORD || text.slice(0, head).trim().length + tail > most / 4
  return isAlike ? { start: head, end: text.length - tail } : undefined
}

/** Says what is remarkable about a hunk's line ends, if anything is. */
function lineEndsOf(lines: Line[]): string | undefined {
  const endingsOf = (...kinds: Line['kind'][]): Line['ending'][] =>
    (['LF', 'CRLF'] as const).filter((ending) =>
      lines.some((line) => line.ending === ending && kinds.includes(line.kind)),
    )
  if (endingsOf('added', 'deleted', 'same').length < 2) {
    const isNewFile = lines.every(({ kind }) => kind === 'added')
    return isNewFile && endingsOf('added')[0] === 'CRLF' ? 'Lines end in CRLF' : undefined
  }
  const [old, fresh] = [endingsOf('deleted'), endingsOf('added')]
  if (old.length !== 1 || fresh.length !== 1 || old[0] === fresh[0]) return 'Line ends are mixed'
  const isOnly = lines.every(({ kind, text, partner }) => kind === 'same' || text === partner?.text)
  return `${isOnly ? 'Only the line' : 'Line'} ends change, from ${old} to ${fresh}`
}

/** Rewrites a line of Git's header for a person to read. */
function inWords(row: string): string {
  if (row.startsWith('Binary files '))
    return 'The contents are not shown, because the file is binary or larger than 16 MiB'
  if (/^index .* 120000$/.test(row)) return "The symbolic link's target changes"
  const [, which = '', mode = ''] = /^(new file|deleted file|old|new) mode (\d+)$/.exec(row) ?? []
  return mode ? `${MODE_PREFIXES[which]} ${MODES[mode] ?? `file with permissions ${mode.replace(/^100?/, '')}`}` : row
}

/** Sets `partner` on deleted lines and the added lines that follow them, where there are equally many of each. */
function pairUp(lines: Line[]): void {
  const runOf = (kind: Line['kind'], from: number): number => {
    let length = 0
    while (lines[from + length]?.kind === kind) length++
    return length
  }
  for (let at = 0; at < lines.length; ) {
    const gone = runOf('deleted', at)
    if (gone > 0 && runOf('added', at + gone) === gone)
      for (let index = at; index < at + gone; index++) {
        const [old, fresh] = [lines[index], lines[index + gone]] as [Line, Line]
        old.partner = fresh
        fresh.partner = old
      }
    at += gone + 1
  }
}
