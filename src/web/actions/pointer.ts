// Tells a deliberate click on a button from one that landed on it by accident.
import type { RefObject } from 'preact'
import { useLayoutEffect, useState } from 'preact/hooks'

/** A button has settled once it has stayed in place this long. Before that, nobody can have aimed at it. */
const SETTLE_MS = 500
/** Clicks that are this close together, in pixels, are on the same spot. A hand wobbles between clicks. */
const SAME_SPOT = 24
/** A finger cannot move between taps as a pointer does. So after a pause this long, a tap counts as aimed anew. */
const TAP_PAUSE_MS = 1000

/**
 * - `aimed`: the pointer was moved to a button that had settled.
 * - `repeat`: the rest of a double click, or of a quick run of clicks.
 * - `doubtful`: the button had just appeared or moved, it came to the pointer and not the pointer to it, or the pointer
 *   has not moved since the last click.
 * - `no-pointer`: a key or a screen reader pressed the button.
 */
export type Aim = 'aimed' | 'repeat' | 'doubtful' | 'no-pointer'

interface Spot {
  x: number
  y: number
}

/** Where the pointer was last pressed. Cleared when the pointer moves away or a key is pressed. */
let lastSpot: Spot | undefined
/** The mouse's position. Undefined for touch, where there is no pointer between taps. */
let pointer: Spot | undefined
/** The buttons that appeared or slid under the pointer, each with the pointer's position then, until it moves away. */
const cameUnder = new Map<RefObject<HTMLElement | null>, Spot>()
let press = { at: 0, isOnLastSpot: false, isTap: false }
/** For each button that uses `useAim`, a function that checks whether it has moved. They run when the DOM changes. */
const moveChecks = new Set<() => void>()

/** Installs the listeners that track the pointer. The page calls this once. */
export function watchPointer(): void {
  const isOnLastSpot = (event: MouseEvent): boolean => lastSpot !== undefined && isOn(lastSpot, event)
  const onDown = (event: PointerEvent): void => {
    const isTap = event.pointerType === 'touch'
    if (isTap && event.timeStamp - press.at > TAP_PAUSE_MS) lastSpot = undefined
    press = { at: event.timeStamp, isOnLastSpot: isOnLastSpot(event), isTap }
    lastSpot = { x: event.clientX, y: event.clientY }
  }
  const onMove = (event: PointerEvent): void => {
    if (!isOnLastSpot(event)) lastSpot = undefined
    pointer = event.pointerType === 'touch' ? undefined : { x: event.clientX, y: event.clientY }
    for (const [button, spot] of cameUnder) if (!isOn(spot, event)) cameUnder.delete(button)
  }
  // The second half of a double click never presses another button, such as Cancel in a dialog that the first opened.
  let firstButton: Element | null = null
  const onClick = (event: MouseEvent): void => {
    const button = (event.target as Element).closest('button')
    if (event.detail <= 1) firstButton = button
    else if (button && button !== firstButton) event.stopPropagation()
  }
  addEventListener('pointerdown', onDown, true)
  addEventListener('pointermove', onMove, true)
  addEventListener('keydown', () => (lastSpot = undefined), true)
  addEventListener('click', onClick, true)
  new MutationObserver(() => {
    for (const check of moveChecks) check()
  }).observe(document.body, { childList: true, characterData: true, subtree: true })
}

/**
 * Tracks whether a button has settled, and classifies the clicks on it. The button must settle again whenever it moves
 * or `meaning` changes.
 */
export function useAim(
  button: RefObject<HTMLElement | null>,
  meaning: string,
): { isSettled: boolean; aimOf(click: MouseEvent): Aim } {
  const [settled, setSettled] = useState<{ meaning: string; at: number }>()
  useLayoutEffect(() => {
    let place: string | undefined
    let timer: ReturnType<typeof setTimeout> | undefined
    const check = (): void => {
      const now = placeOf(button.current)
      if (now === place) return
      place = now
      if (pointer && covers(button.current, pointer)) cameUnder.set(button, pointer)
      else cameUnder.delete(button)
      clearTimeout(timer)
      setSettled(undefined)
      timer = setTimeout(() => setSettled({ meaning, at: performance.now() }), SETTLE_MS)
    }
    check()
    moveChecks.add(check)
    return () => {
      clearTimeout(timer)
      moveChecks.delete(check)
      cameUnder.delete(button)
    }
  }, [meaning])
  const isSettled = settled?.meaning === meaning
  const aimOf = ({ detail: clickCount }: MouseEvent): Aim => {
    if (clickCount === 0) return 'no-pointer'
    const wasSettled = isSettled && settled.at <= press.at
    if (clickCount > 1 || (press.isOnLastSpot && !wasSettled)) return 'repeat'
    return wasSettled && !press.isOnLastSpot && !cameUnder.has(button) ? 'aimed' : 'doubtful'
  }
  return { isSettled, aimOf }
}

/** Whether the latest press was made with a finger. */
export function wasTap(): boolean {
  return press.isTap
}

function isOn({ x, y }: Spot, { clientX, clientY }: MouseEvent): boolean {
  return Math.hypot(clientX - x, clientY - y) <= SAME_SPOT
}

function covers(element: HTMLElement | null, { x, y }: Spot): boolean {
  const box = element?.getBoundingClientRect()
  return box !== undefined && x >= box.left && x <= box.right && y >= box.top && y <= box.bottom
}

/** Returns an element's position in the layout. It ignores scrolling, because the user causes that movement. */
function placeOf(element: HTMLElement | null): string {
  let [x, y] = [0, 0]
  for (let box = element; box; box = box.offsetParent as HTMLElement | null) {
    x += box.offsetLeft
    y += box.offsetTop
  }
  return `${x} ${y}`
}
