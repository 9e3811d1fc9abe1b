// A patch, with line numbers, and a cursor that the arrow keys move from line to line.
import type { ComponentChildren, JSX } from 'preact'
import { useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks'
import { count } from '../../model/units.ts'
import { LineText } from '../code/text.tsx'
import type { Token } from '../code/tokens.ts'
import { useKeys } from '../keyboard.ts'
import { Badge, Empty } from '../parts.tsx'
import { type Reveal, WrappedRows } from '../wrapped-rows.tsx'
import { changedPart, type Hunk, type Line, parsePatch } from './lines.ts'
import { useSyntax, type Versions } from './syntax.ts'

/** A browser cannot scroll through many more. */
const MOST_LINES = 500_000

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

interface Props extends PatchSlots {
  text: string
  /** Lets a hunk be highlighted as part of its file. */
  versions?: Versions | undefined
  /** Picks a line to put the cursor on. Each new function moves it once. */
  goTo?: ((line: Line) => boolean) | undefined
}

export function Patch({ text, versions, goTo, hunkActions, belowLine, onComment }: Props): JSX.Element {
  const { lines, hunks } = useMemo(() => withinLimit(parsePatch(text)), [text])
  const syntax = useSyntax(hunks, versions)
  const digits = useMemo(() => digitsOf(hunks), [hunks])
  const frame = useRef<HTMLDivElement>(null)
  const [cursor, setCursor] = useState<Reveal>()
  const at = Math.min(cursor?.index ?? -1, lines.length - 1)
  const current = lines[at]?.hunk ?? hunks[0]
  const focus = (): void => frame.current?.querySelector<HTMLElement>('.rows')?.focus()
  useLayoutEffect(() => {
    if (!goTo) return
    const index = lines.findIndex(goTo)
    if (index >= 0) setCursor({ index, align: 'center' })
    focus()
  }, [goTo])
  const moveByHunk = (by: number) => (): void => {
    const next = hunks[(current?.index ?? 0) + by] ?? current
    if (next) setCursor({ index: next.at, align: 'start' })
    focus()
  }
  const comment = (line: Line | undefined): void => {
    if (!line) return
    setCursor({ index: lines.indexOf(line), align: 'auto' })
    onComment?.(line)
  }
  const commentAtCursor = (): void =>
    comment(isInFile(lines[at]) ? lines[at] : current?.lines.find(({ kind }) => kind !== 'same'))
  useKeys({ N: moveByHunk(1), P: moveByHunk(-1), c: onComment && commentAtCursor })
  if (lines.length === 0)
    return <Empty title="No text to show">It is an empty directory, only its owner changes, or a rule closes it.</Empty>
  return (
    <div ref={frame} class="patch-frame" style={{ '--digits': digits }}>
      <WrappedRows
        label="Diff"
        class="patch"
        items={lines}
        kept={[at, current?.at ?? -1]}
        reveal={cursor}
        onMove={setCursor}
      >
        {(line, index) => (
          <>
            <div class={`line ${line.kind}`} aria-current={index === at} onPointerUp={() => setCursor({ index })}>
              <Gutter line={line} onPress={onComment && isInFile(line) ? () => comment(line) : undefined} />
              <span class="text">
                <Code line={line} tokens={syntax.get(line)} />
                <LineEnd line={line} />
              </span>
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

function withinLimit({ lines, hunks }: ReturnType<typeof parsePatch>): ReturnType<typeof parsePatch> {
  if (lines.length <= MOST_LINES) return { lines, hunks }
  const text = `The page cannot show the last ${count(lines.length - MOST_LINES, 'line')}. Read them with pawl diff.`
  const note: Line = { kind: 'note', text, hunk: lines[MOST_LINES - 1]?.hunk }
  return { lines: [...lines.slice(0, MOST_LINES), note], hunks: hunks.filter(({ at }) => at < MOST_LINES) }
}

/** Returns how many digits the highest line number has. */
function digitsOf(hunks: Hunk[]): number {
  const last = (side: 'before' | 'after'): number => hunks.at(-1)?.lines.findLast((line) => line[side])?.[side] ?? 0
  return String(Math.max(last('before'), last('after'))).length
}

function Code({ line, tokens }: { line: Line; tokens: Token[] | undefined }): JSX.Element {
  const changed = useMemo(() => changedPart(line), [line])
  return <LineText text={line.text} tokens={tokens} changed={changed} />
}

/** Where a hunk's line ends are remarkable, its header says why, and each line shows its own. */
function LineEnd({ line: { kind, hunk, ending } }: { line: Line }): JSX.Element | null {
  if (!hunk?.lineEnds) return null
  if (kind === 'hunk') return <Badge tone="doubt">{hunk.lineEnds}</Badge>
  return ending ? <span class="ending" data-ending={ending} /> : null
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
