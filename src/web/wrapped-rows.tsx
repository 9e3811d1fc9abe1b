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
import { useCallback, useLayoutEffect, useRef, useState } from 'preact/hooks'

/** The height of a line of code, in pixels. A row counts as one line until it has been measured. */
export const LINE_HEIGHT = 20
const SPARE_ROWS = 10

interface Props<T> {
  label: string
  class: string
  items: T[]
  /** The indexes of rows that stay rendered when they are out of view, so that their fields and shortcuts live on. */
  kept?: number[]
  /** The row to scroll to. Each new object scrolls once. */
  reveal?: { index: number; align: 'auto' | 'start' | 'center' | 'end' } | undefined
  onKeyDown?(event: KeyboardEvent): void
  children(item: T, at: number): ComponentChildren
}

export function WrappedRows<T>({ label, items, kept = [], reveal, children, ...rest }: Props<T>): JSX.Element {
  const box = useRef<HTMLDivElement>(null)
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
    scrollToFn: elementScroll,
    observeElementRect,
    observeElementOffset,
    onChange: () => setDrawing({}),
  }
  const [list] = useState(() => new Virtualizer(options))
  list.setOptions(options)
  useLayoutEffect(() => list._didMount(), [])
  useLayoutEffect(() => list._willUpdate())
  useLayoutEffect(() => reveal && list.scrollToIndex(reveal.index, { align: reveal.align }), [reveal])
  const reachable: object = { role: 'group', tabIndex: 0, 'aria-label': label, onKeyDown: rest.onKeyDown }
  return (
    <div ref={box} class={`rows wrapped ${rest.class}`} {...reachable}>
      <div class="track" style={{ height: `${list.getTotalSize()}px` }}>
        {list.getVirtualItems().map(({ index, start }) => (
          <div key={index} ref={list.measureElement} data-index={index} style={{ top: `${start}px` }}>
            {children(items[index] as T, index)}
          </div>
        ))}
      </div>
    </div>
  )
}
