// The button for every action that changes something. It guards against accidental clicks and keys.
import type { JSX } from 'preact'
import { useRef } from 'preact/hooks'
import { isConfirmKey, useKeys } from '../keyboard.ts'
import { NOT_ALLOWED, useScene } from '../scene.ts'
import { type Action, keyOf } from './action.ts'
import { useAim } from './pointer.ts'

interface Props {
  action: Action
  needs: 'mayAct' | 'mayReview'
  kind?: 'primary' | 'danger' | undefined
  /** The letter that opens its dialog. */
  shortcut?: string | undefined
  isOff?: boolean
  /** Opens the dialog even for a deliberate click. */
  alwaysAsks?: boolean
}

/**
 * A button that runs an action. Only a deliberate click (see `Aim`) starts the action at once. A key, or a click that
 * may be accidental, opens a dialog that names the action.
 */
export function ActionButton({ action, needs, kind, shortcut, isOff, alwaysAsks }: Props): JSX.Element {
  const scene = useScene()
  const { messages, lastDone, ask, start } = scene.actions
  const button = useRef<HTMLButtonElement>(null)
  const key = keyOf(action)
  const isEnabled = scene[needs] && !isOff

  // After an action, the page shows the old state until it has loaded the new one, so the button stays off meanwhile.
  // An undo can bring the same key back later, so the button stays off only until it has shown another action.
  const started = useRef<string | undefined>(undefined)
  const isRunning = messages.some((message) => message.key === key && message.status === 'running')
  if (isRunning) started.current = key
  else if (started.current !== key) started.current = undefined
  const isUsed = isRunning || (started.current === key && lastDone === key)

  const { isSettled, aimOf } = useAim(button, `${key} ${isEnabled}`)
  const click = (event: MouseEvent): void => {
    const aim = aimOf(event)
    if (isUsed || aim === 'repeat') return
    if (aim === 'aimed' && !alwaysAsks) start(action)
    else ask(action)
  }
  useKeys(shortcut && isEnabled && !isUsed ? { [shortcut]: (event) => event.repeat || ask(action) } : {})
  const keys = shortcut?.replace(/^[A-Z]$/, 'Shift+$&')
  return (
    <button
      ref={button}
      type="button"
      class={kind}
      disabled={!isEnabled}
      aria-disabled={isUsed || !(isSettled || alwaysAsks)}
      title={scene[needs] ? keys && `Key: ${keys}` : NOT_ALLOWED}
      aria-keyshortcuts={keys}
      // A click leaves the focus where it is, so that someone who answers a question can go on typing in a terminal.
      onMouseDown={(event) => event.preventDefault()}
      // Ctrl+Enter only confirms. If it also opened the dialog, repeated presses would act on one row after another.
      onKeyDown={(event) => isConfirmKey(event) && event.preventDefault()}
      onClick={click}
    >
      {action.label}
    </button>
  )
}
