// One message for each action that is running or has just ended.
import type { JSX } from 'preact'
import { useEffect } from 'preact/hooks'
import { printable } from '../../model/text.ts'
import { useKeys } from '../keyboard.ts'
import { Button } from '../parts.tsx'
import { useScene } from '../scene.ts'
import { type Action, type Message, mustStay } from './action.ts'
import { ActionButton } from './button.tsx'
import { undoAction } from './undo.ts'

const SHOWN_MS = 8000

export function Toasts(): JSX.Element {
  return (
    <div class="toasts">
      {useScene().actions.messages.map((message) => (
        <Toast key={`${message.key} ${message.status}`} message={message} />
      ))}
    </div>
  )
}

function Toast({ message }: { message: Message }): JSX.Element {
  const { dismiss } = useScene().actions
  const { text, hint, status, undo } = message
  const close = (): void => dismiss(message)
  useEffect(() => {
    const timer = mustStay(message) ? undefined : setTimeout(close, SHOWN_MS)
    return () => clearTimeout(timer)
  }, [message])
  const takeBack = (workspace: number, step: number): Action => {
    const action = undoAction('Undo', workspace, step)
    const run: Action['run'] = async () => {
      const outcome = await action.run()
      close()
      return outcome
    }
    return { ...action, details: <p>{printable(text)}</p>, run }
  }
  useKeys({ Escape: status !== 'running' && close })
  return (
    <div class={`toast ${status}`} role={status === 'failed' ? 'alert' : 'status'}>
      <div class="grow">
        <p>{printable(text, '\n')}</p>
        {hint && <p class="muted">{printable(hint, '\n')}</p>}
      </div>
      {undo && <ActionButton needs="mayAct" action={takeBack(undo.workspace, undo.step)} />}
      {status !== 'running' && (
        <Button kind="quiet" shortcut="Escape" onPress={close}>
          Close
        </Button>
      )}
    </div>
  )
}
