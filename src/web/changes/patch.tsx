// A patch, with line numbers, and a cursor that the arrow keys move from line to line.
import type { ComponentChildren, JSX } from 'preact'
import { useMemo, useRef, useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { useKeys } from '../keyboard.ts'
import { Empty } from '../parts.tsx'
import { LINE_HEIGHT, WrappedRows } from '../wrapped-rows.tsx'
import { type Hunk, type Line, parsePatch } from './lines.ts'

const LONGEST_LINE = 5000

/** What other views add to a patch. */
export interface PatchSlots {
  /**
   * Renders the buttons in a hunk's header. The current hunk is the one with the cursor, or else the first. Only its
   * buttons should take shortcuts, and they stay rendered when they are out of view.
   */
  hunkActions?: ((hunk: Hunk, isCurrent: boolean) => ComponentChildren) | undefined
  /** Renders what goes below a line of the file. It stays rendered while that line has the cursor. */
  belowLine?: ((line: Line) => ComponentChildren) | undefined
  /** Called for `c` with the line that has the cursor, and for a click on a line's number. */
  onComment?: ((line: Line) => void) | undefined
}

export function Patch({ text, hunkActions, belowLine, onComment }: { text: string } & PatchSlots): JSX.Element {
  const { lines, hunks } = useMemo(() => parsePatch(text), [text])
  const frame = useRef<HTMLDivElement>(null)
  const [cursor, setCursor] = useState<{ index: number; align: 'auto' | 'start' }>()
  const at = Math.min(cursor?.index ?? -1, lines.length - 1)
  const current = lines[at]?.hunk ?? hunks[0]
  const moveTo = (index: number, align: 'auto' | 'start' = 'auto'): void =>
    setCursor({ index: Math.max(0, Math.min(index, lines.length - 1)), align })
  const moveByHunk = (by: number) => (): void => {
    const next = hunks[(current?.index ?? 0) + by] ?? current
    if (next) moveTo(next.at, 'start')
    frame.current?.querySelector<HTMLElement>('.rows')?.focus()
  }
  const comment = (line: Line | undefined): void => {
    if (!line) return
    moveTo(lines.indexOf(line))
    onComment?.(line)
  }
  const commentAtCursor = (): void =>
    comment(isInFile(lines[at]) ? lines[at] : current?.lines.find(({ kind }) => kind !== 'same'))
  useKeys({ N: moveByHunk(1), P: moveByHunk(-1), c: onComment && commentAtCursor })
  const press = (event: KeyboardEvent): void => {
    if (event.target !== event.currentTarget) return
    const page = Math.floor((event.target as Element).clientHeight / LINE_HEIGHT)
    const targets: Record<string, number> = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + page,
      PageUp: at - page,
      Home: 0,
      End: lines.length,
    }
    const target = targets[event.key]
    if (target === undefined) return
    event.preventDefault()
    moveTo(target)
  }
  if (lines.length === 0) return <Empty title="No text to show">It is an empty directory, or a rule closes it.</Empty>
  return (
    <div ref={frame} class="patch-frame">
      <WrappedRows
        label="Diff"
        class="patch"
        items={lines}
        kept={[at, current?.at ?? -1]}
        reveal={cursor}
        onKeyDown={press}
      >
        {(line, index) => (
          <>
            <div class={`line ${line.kind}`} aria-current={index === at} onPointerUp={() => moveTo(index)}>
              <Gutter line={line} onPress={onComment && isInFile(line) ? () => comment(line) : undefined} />
              <Text line={line} />
              {line.kind === 'hunk' && line.hunk && hunkActions && (
                <span class="hunk-actions">{hunkActions(line.hunk, line.hunk === current)}</span>
              )}
            </div>
            {isInFile(line) && belowLine?.(line)}
          </>
        )}
      </WrappedRows>
    </div>
  )
}

function isInFile(line: Line | undefined): boolean {
  return (line?.before ?? line?.after) !== undefined
}

/** A line's numbers. The style sheet draws them, so that they are not copied with the text. */
function Gutter({ line: { before, after }, onPress }: { line: Line; onPress: (() => void) | undefined }): JSX.Element {
  const numbers = { class: 'gutter', 'data-before': before, 'data-after': after }
  if (!onPress) return <span {...numbers} />
  const label = after === undefined ? `Comment on deleted line ${before}` : `Comment on line ${after}`
  return <button type="button" tabIndex={-1} aria-label={label} title={label} onClick={onPress} {...numbers} />
}

function Text({ line }: { line: Line }): JSX.Element {
  const [text, partner] = [line.text, line.partner?.text]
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
