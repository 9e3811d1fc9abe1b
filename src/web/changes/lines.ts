// Parses a patch into the lines that the page shows.

const KINDS: Record<string, Line['kind']> = { '+': 'added', '-': 'deleted', ' ': 'same' }

export interface Line {
  /** A `hunk` line is the `@@` header of a hunk. A `note` is any other line that is not part of the file. */
  kind: 'added' | 'deleted' | 'same' | 'hunk' | 'note'
  text: string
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
  /** The index of its header among the patch's lines. */
  at: number
  /** The lines of the file that it shows. */
  lines: Line[]
}

export function parsePatch(patch: string): { lines: Line[]; hunks: Hunk[] } {
  const lines: Line[] = []
  const hunks: Hunk[] = []
  let hunk: Hunk | undefined
  let [before, after] = [0, 0]
  for (const text of patch.split(/\r?\n/).slice(0, -1)) {
    const [, old, fresh] = /^@@ -(\d+)\S* \+(\d+)/.exec(text) ?? []
    const kind = KINDS[text[0] ?? '']
    if (old) {
      ;[before, after] = [Number(old), Number(fresh)]
      hunk = { index: hunks.length, header: text, at: lines.length, lines: [] }
      hunks.push(hunk)
      lines.push({ kind: 'hunk', text, hunk })
    } else if (hunk && kind) {
      const line = {
        kind,
        text: text.slice(1),
        before: kind === 'added' ? undefined : before++,
        after: kind === 'deleted' ? undefined : after++,
        hunk,
      }
      lines.push(line)
      hunk.lines.push(line)
    } else if (text.startsWith('diff ')) hunk = undefined
    else if (!/^(index|---|\+\+\+) /.test(text)) lines.push({ kind: 'note', text, hunk })
  }
  for (const each of hunks) pairUp(each.lines)
  return { lines, hunks }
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
