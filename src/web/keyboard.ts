// Decides where a key goes, so that text meant for a terminal or a field never triggers a shortcut or a button.
import { useLayoutEffect, useRef, useState } from 'preact/hooks'

/** A terminal takes its keys through a hidden textarea. */
const TEXT_FIELDS = 'textarea, input:not([type=checkbox], [type=range])'

/** The field that the user is typing in. It stays set if the field disappears, until they choose to leave it. */
let typingIn: Element | undefined

/** Call this after moving the focus on the person's behalf. Keys then go to wherever the focus is. */
export function followFocus(): void {
  typingIn = document.activeElement?.matches(TEXT_FIELDS) ? document.activeElement : undefined
}

/** A terminal needs every ordinary key, Tab and Escape included, so Ctrl+] is the way out of one. */
export function isLeaveKey(event: KeyboardEvent): boolean {
  return event.ctrlKey && event.key === ']'
}

/** Whether the key is Ctrl+Enter, or Cmd+Enter on a Mac. Typed text never contains it, so it can safely confirm. */
export function isConfirmKey(event: KeyboardEvent): boolean {
  return event.key === 'Enter' && (event.ctrlKey || event.metaKey)
}

/**
 * Drops what is typed after its field has gone, as when a terminal ends in the middle of a line. Returns whether keys
 * are being dropped. The page calls this once.
 */
export function useTypingGuard(): boolean {
  const [isDropping, setDropping] = useState(false)
  useLayoutEffect(() => {
    const resume = (): void => {
      followFocus()
      setDropping(false)
    }
    const press = (event: KeyboardEvent): void => {
      const isOrphaned = typingIn !== undefined && event.target !== typingIn
      // A held Enter would otherwise press one button after another, as dialogs open and close.
      const isHeldOnButton = event.repeat && event.target instanceof HTMLButtonElement && /^(Enter| )$/.test(event.key)
      if (!isOrphaned && !isHeldOnButton) return
      event.stopImmediatePropagation()
      const isBrowserKey = event.ctrlKey || event.metaKey || event.altKey || /^F\d/.test(event.key)
      if (!isBrowserKey) event.preventDefault()
      if (!isOrphaned) return
      if (isLeaveKey(event) || (event.key === 'Escape' && typingIn instanceof HTMLInputElement)) resume()
      else setDropping(true)
    }
    const listening = new AbortController()
    const options = { capture: true, signal: listening.signal }
    addEventListener('keydown', press, options)
    addEventListener('focusin', resume, options)
    // The browser moves the focus after `mousedown`, so use a timer to see where the focus went.
    addEventListener('mousedown', () => setTimeout(resume), options)
    addEventListener('click', resume, options)
    return () => listening.abort()
  }, [])
  return isDropping
}

/**
 * Registers keyboard shortcuts, which work anywhere but in a field, a terminal or a dialog. A shortcut must never
 * change the workspace without a confirmation.
 */
export function useKeys(shortcuts: Record<string, ((event: KeyboardEvent) => unknown) | false | undefined>): void {
  const latest = useRef(shortcuts)
  latest.current = shortcuts
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent): void => {
      const shortcut = Object.hasOwn(latest.current, event.key) && latest.current[event.key]
      const isTaken =
        (event.target as Element).closest?.('input, textarea, select') || document.querySelector('dialog[open]')
      if (!shortcut || isTaken || event.ctrlKey || event.metaKey || event.altKey) return
      event.preventDefault()
      shortcut(event)
    }
    addEventListener('keydown', press)
    return () => removeEventListener('keydown', press)
  }, [])
}
