// A virtualized list whose rows differ in height, as wrapped lines do. `Rows` is for rows of one height.
import {
  defaultRangeExtractor,
  elementScroll,
  observeElementOffset,
  observeElementRect,
  Virtualizer,
  type VirtualizerOptions,
} from '@tanstack/virtual-core'
import type { ComponentChildren, JSX } from 'preact'
import { useCallback, useId, useLayoutEffect, useRef, useState } from 'preact/hooks'

/** The height of a line of code, in pixels. A row counts as one line until it has been measured. */
const LINE_HEIGHT = 20
const SPARE_ROWS = 10

/** A row to scroll to. Without `align`, the list stays where it is. */
export interface Reveal {
  index: number
  align?: 'auto' | 'start' | 'center' | 'end'
}

interface Props<T> {
  label: string
  class: string
  items: T[]
  /** The indexes of rows that stay rendered when they are out of view, so that their fields and shortcuts live on. */
  kept?: number[]
  /** Keeps the list scrolled to its end as it grows, unless the user has scrolled away. */
  follows?: boolean
  /** Each new object scrolls once. */
  reveal?: Reveal | undefined
  /** Makes the revealed row a cursor, and is called when a key moves it. Without it, the keys only scroll. */
  onMove?(to: Reveal): void
  children(item: T, at: number): ComponentChildren
}

type List = Virtualizer<HTMLDivElement, HTMLDivElement>

export function WrappedRows<T>({ label, items, kept = [], reveal, onMove, children, ...rest }: Props<T>): JSX.Element {
  const [id, box] = [useId(), useRef<HTMLDivElement>(null)]
  const [, setDrawing] = useState({})
  const options: VirtualizerOptions<HTMLDivElement, HTMLDivElement> = {
    count: items.length,
    getScrollElement: () => box.current,
    estimateSize: () => LINE_HEIGHT,
    overscan: SPARE_ROWS,
    initialRect: { width: innerWidth, height: innerHeight },
    rangeExtractor: useCallback(
      (range) =>
        [...new Set([...defaultRangeExtractor(range), ...kept.filter((at) => at in items)])].sort((a, b) => a - b),
      [kept.join(), items.length],
    ),
    anchorTo: rest.follows ? 'end' : 'start',
    followOnAppend: rest.follows ?? false,
    scrollEndThreshold: 2 * LINE_HEIGHT,
    scrollToFn: elementScroll,
    observeElementRect,
    observeElementOffset,
    onChange: () => setDrawing({}),
  }
  const [list] = useState(() => new Virtualizer(options))
  list.setOptions(options)
  useLayoutEffect(() => list._didMount(), [])
  useLayoutEffect(() => list._willUpdate())
  useLayoutEffect(() => {
    if (reveal?.align) list.scrollToIndex(reveal.index, { align: reveal.align })
  }, [reveal])
  const cursor = onMove && reveal ? Math.min(reveal.index, items.length - 1) : -1
  const press = (event: KeyboardEvent): void => {
    // A list with a cursor also takes the keys while nothing has the focus, as after another file's diff has gone.
    const isOwn = event.target === box.current || (onMove && event.target === document.body)
    if (!isOwn || !box.current || event.altKey || event.metaKey) return
    const to = onMove ? moveFor(event.key, cursor, list, box.current) : jumpFor(event.key, items.length)
    if (!to) return
    event.preventDefault()
    box.current.focus()
    if (onMove) onMove(to)
    else list.scrollToIndex(to.index, { align: to.align ?? 'auto' })
  }
  useLayoutEffect(() => {
    addEventListener('keydown', press)
    return () => removeEventListener('keydown', press)
  })
  const reachable: object = {
    role: 'group',
    tabIndex: 0,
    'aria-label': label,
    'aria-activedescendant': cursor >= 0 ? `${id}-${cursor}` : undefined,
  }
  return (
    <div ref={box} class={`rows wrapped ${rest.class}`} {...reachable}>
      <div class="track" style={{ height: `${list.getTotalSize()}px` }}>
        {list.getVirtualItems().map(({ index, start }) => (
          <div
            key={index}
            ref={list.measureElement}
            id={`${id}-${index}`}
            data-index={index}
            style={{ top: `${start}px` }}
          >
            {children(items[index] as T, index)}
          </div>
        ))}
      </div>
    </div>
  )
}

/** Handles Home and End. The browser would stop short of the end, because rows grow as they are measured. */
function jumpFor(key: string, length: number): Reveal | undefined {
  if (key === 'Home') return { index: 0, align: 'start' }
  return key === 'End' ? { index: length - 1, align: 'end' } : undefined
}

/** Returns where a key puts the cursor. No key skips text that has not been in view, even in a row taller than `box`. */
function moveFor(key: string, cursor: number, list: List, box: HTMLElement): Reveal | undefined {
  const { count } = list.options
  const by = { ArrowDown: 1, PageDown: 1, ArrowUp: -1, PageUp: -1 }[key]
  if (!by) return jumpFor(key, count)
  const rowAt = (offset: number): number => list.getVirtualItemForOffset(offset)?.index ?? 0
  const [top, bottom] = [box.scrollTop, box.scrollTop + box.clientHeight]
  if (key.startsWith('Page')) {
    box.scrollTop += by * (box.clientHeight - LINE_HEIGHT)
    return box.scrollTop === top
      ? jumpFor(by > 0 ? 'End' : 'Home', count)
      : { index: rowAt(box.scrollTop + LINE_HEIGHT) }
  }
  const row = list.measurementsCache[cursor]
  if (!row || row.end <= top || row.start >= bottom) return { index: rowAt(top) }
  if (by > 0 ? row.end > bottom + 1 : row.start < top - 1) {
    box.scrollTop += by * 2 * LINE_HEIGHT
    return { index: cursor }
  }
  const next = list.measurementsCache[cursor + by]
  if (!next) return { index: cursor }
  return { index: next.index, align: next.size <= box.clientHeight ? 'auto' : by > 0 ? 'start' : 'end' }
}
