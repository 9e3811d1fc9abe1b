// The dialog that confirms an action. Typed text can contain Tab, Space and Enter, so only Ctrl+Enter confirms by key.
import type { JSX } from 'preact'
import { useLayoutEffect, useRef, useState } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { isConfirmKey } from '../keyboard.ts'
import { closeDialog, Dialog } from '../parts.tsx'
import { useScene } from '../scene.ts'
import type { Action } from './action.ts'
import { useAim, wasTap } from './pointer.ts'

/**
 * Asks the user to confirm the action that was on the screen when the dialog opened. The daemon refuses the action if
 * it has gone out of date.
 */
export function Confirm({ action }: { action: Action }): JSX.Element {
  const { ask, start } = useScene().actions
  const button = useRef<HTMLButtonElement>(null)
  const [advice, setAdvice] = useState<string>()
  const { isSettled, aimOf } = useAim(button, '')

  const onClose = (): void => ask(undefined)
  const confirm = (): void => {
    const dialog = button.current?.closest('dialog')
    if (!dialog?.open || button.current?.form?.reportValidity() === false) return
    start(action, new FormData(button.current?.form ?? undefined))
    closeDialog(dialog, onClose)
  }
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent): void => {
      const isChord = isConfirmKey(event)
      const isPlain =
        (event.key === 'Enter' && event.target instanceof HTMLInputElement) ||
        (/^(Enter| )$/.test(event.key) && event.target === button.current)
      if (!isChord && !isPlain) return
      event.preventDefault()
      if (isPlain && !isChord) setAdvice('Hold Ctrl and press Enter.')
      else if (!event.repeat) confirm()
    }
    addEventListener('keydown', press)
    return () => removeEventListener('keydown', press)
  }, [action])
  const click = (event: MouseEvent): void => {
    const aim = aimOf(event)
    // Keys are stopped above, so a click without a pointer comes from a screen reader or the like.
    if (aim === 'aimed' || aim === 'no-pointer') confirm()
    else if (aim === 'doubtful')
      setAdvice(wasTap() ? 'Wait a second and tap again.' : 'Move the pointer and click again.')
  }

  const footer = (
    <button
      ref={button}
      type="button"
      class="primary"
      aria-disabled={!isSettled}
      aria-keyshortcuts="Control+Enter"
      // Firefox clicks a button when Space is released, even if the keydown was prevented.
      onKeyUp={(event) => event.preventDefault()}
      onClick={click}
    >
      {action.label}
    </button>
  )
  return (
    <Dialog title={`${printable(action.title)}?`} confirm={footer} onClose={onClose}>
      {action.details}
      <p class={advice ? 'advice' : 'advice muted'} role="status">
        {advice ?? (
          <>
            <kbd>Ctrl</kbd> <kbd>Enter</kbd> confirms, and <kbd>Esc</kbd> cancels.
          </>
        )}
      </p>
    </Dialog>
  )
}
