// A virtualized list: only the visible rows are rendered, so it can have any length.
import type { ComponentChildren, JSX } from 'preact'
import { useId, useLayoutEffect, useRef, useState } from 'preact/hooks'

const SPARE_ROWS = 10

interface Props<T> {
  label: string
  items: T[]
  /** The height of each row, in pixels. */
  height: number
  class?: string
  /** The index of the selected item, or -1 for none. */
  chosen?: number
  onChoose?(item: T): void
  /** Called for Enter, and for a click. */
  onOpen?(item: T): void
  /** Drawn behind the rows from `first` up to `end`. */
  backdrop?(first: number, end: number): ComponentChildren
  children(item: T, at: number): ComponentChildren
}

export function Rows<T>({
  label,
  items,
  height,
  chosen = -1,
  onChoose,
  onOpen,
  backdrop,
  children,
  ...rest
}: Props<T>): JSX.Element {
  const [id, box] = [useId(), useRef<HTMLDivElement>(null)]
  const [view, setView] = useState({ top: 0, size: innerHeight })
  const measure = (): void => setView({ top: box.current?.scrollTop ?? 0, size: box.current?.clientHeight ?? 0 })
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure)
    if (box.current) observer.observe(box.current)
    return () => observer.disconnect()
  }, [])
  useLayoutEffect(() => {
    const { current } = box
    if (!current || chosen < 0) return
    current.scrollTop = Math.max(
      Math.min(current.scrollTop, chosen * height),
      (chosen + 1) * height - current.clientHeight,
    )
    measure()
  }, [chosen, height])

  const first = Math.max(0, Math.min(Math.floor(view.top / height), items.length - 1) - SPARE_ROWS)
  const end = Math.min(items.length, Math.ceil((view.top + view.size) / height) + SPARE_ROWS)
  const press = (event: KeyboardEvent): void => {
    const page = Math.floor(view.size / height)
    const moves: Record<string, number> = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: items.length,
      Home: -items.length,
    }
    const move = event.key === 'Enter' ? 0 : moves[event.key]
    const item = move === undefined ? undefined : neighbour(items, chosen, move)
    if (!onChoose || item === undefined) return
    event.preventDefault()
    ;(move === 0 ? (onOpen ?? onChoose) : onChoose)(item)
  }
  const choosing = onChoose && {
    role: 'listbox',
    'aria-activedescendant': chosen >= 0 ? `${id}-${chosen}` : undefined,
    onKeyDown: press,
  }
  const reachable: object = { role: 'group', tabIndex: 0, 'aria-label': label, ...choosing }
  const option = (item: T, at: number): object | undefined =>
    onChoose && {
      role: 'option',
      id: `${id}-${at}`,
      'aria-selected': at === chosen,
      'aria-posinset': at + 1,
      'aria-setsize': items.length,
      onClick: () => (onOpen ?? onChoose)(item),
    }
  return (
    <div ref={box} class={`rows ${rest.class ?? ''}`} onScroll={measure} {...reachable}>
      <div
        class="track"
        style={{ height: `${items.length * height}px`, paddingTop: `${first * height}px`, '--row': `${height}px` }}
      >
        {items.slice(first, end).map((item, index) => (
          <div key={first + index} class="row" {...option(item, first + index)}>
            {children(item, first + index)}
          </div>
        ))}
        {backdrop?.(first, end)}
      </div>
    </div>
  )
}

export function neighbour<T>(items: T[], from: number, by: number): T | undefined {
  return items[Math.max(0, Math.min(items.length - 1, from + by))]
}
