// A patch, with line numbers, and with the changed part of a line marked.
import type { JSX } from 'preact'
import { useMemo } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { Empty } from '../parts.tsx'
import { Rows } from '../rows.tsx'

const LONGEST_LINE = 5000
const KINDS: Record<string, Line['kind']> = { '+': 'added', '-': 'deleted', ' ': 'same' }

interface Line {
  kind: 'added' | 'deleted' | 'same' | 'hunk' | 'note'
  text: string
  before?: number | undefined
  after?: number | undefined
  /** The text of the line that this one replaces, or that replaces this one. */
  partner?: string
}

export function Patch({ text }: { text: string }): JSX.Element {
  const lines = useMemo(() => linesOf(text), [text])
  if (lines.length === 0) return <Empty title="No text to show">It is an empty directory, or a rule closes it.</Empty>
  return (
    <Rows label="Diff" class="patch" items={lines} height={20}>
      {(line) => (
        <div class={`line ${line.kind}`}>
          <span class="gutter" data-number={line.before} />
          <span class="gutter" data-number={line.after} />
          <Text line={line} />
        </div>
      )}
    </Rows>
  )
}

function Text({ line: { text, partner } }: { line: Line }): JSX.Element {
  let [start, end] = [0, 0]
  const most = Math.min(text.length, partner?.length ?? 0)
  while (start < most && text[start] === partner?.[start]) start++
  while (end < most - start && text.at(-1 - end) === partner?.at(-1 - end)) end++
  while (start > 0 && /[\p{L}\p{N}\p{Cs}]/u.test(text[start - 1] ?? '')) start--
  while (end > 0 && /[\p{L}\p{N}\p{Cs}]/u.test(text.at(-end) ?? '')) end--
  const show = (from: number, to?: number): string => printable(text.slice(from, to), '\t')
  const isAlike = text.slice(0, start).trim().length + end > most / 4
  if (text.length > LONGEST_LINE)
    return (
      <span class="text">
        {show(0, LONGEST_LINE)}
        <mark>… and {text.length - LONGEST_LINE} more characters</mark>
      </span>
    )
  if (!isAlike) return <span class="text">{show(0)}</span>
  return (
    <span class="text">
      {show(0, start)}
      <mark>{show(start, text.length - end)}</mark>
      {show(text.length - end)}
    </span>
  )
}

function linesOf(patch: string): Line[] {
  const lines: Line[] = []
  let [before, after, isInHunk] = [0, 0, false]
  for (const text of patch.split(/\r?\n/).slice(0, -1)) {
    const [, old, fresh] = /^@@ -(\d+)\S* \+(\d+)/.exec(text) ?? []
    const kind = isInHunk ? KINDS[text[0] ?? ''] : undefined
    if (old) [before, after] = [Number(old), Number(fresh)]
    isInHunk = old !== undefined || (isInHunk && !text.startsWith('diff '))
    if (kind)
      lines.push({
        kind,
        text: text.slice(1),
        before: kind === 'added' ? undefined : before++,
        after: kind === 'deleted' ? undefined : after++,
      })
    else if (!/^(diff|index|---|\+\+\+) /.test(text)) lines.push({ kind: old ? 'hunk' : 'note', text })
  }
  pairUp(lines)
  return lines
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
    for (
      let index = at, isEven = gone > 0 && runOf('added', at + gone) === gone;
      isEven && index < at + gone;
      index++
    ) {
      const [old, fresh] = [lines[index], lines[index + gone]] as [Line, Line]
      ;[old.partner, fresh.partner] = [fresh.text, old.text]
    }
    at += gone + 1
  }
}
