// Runs the actions that the user asks for, and keeps a status message for each one from its start to its outcome.
import type { ComponentChildren } from 'preact'
import { useRef, useState } from 'preact/hooks'
import { toPawlError } from '../../model/errors.ts'
import { withoutAsides } from '../../model/hints.ts'
import { render, sourceOf } from '../../model/wording.ts'

export interface Action {
  /** The text on the action's button, such as "Revert". */
  label: string
  /** What the action does, such as "Revert lib/beta". Its dialog and its messages use these words. */
  title: string
  /** The version of the action's target that is on the screen. The same action on another version has another key. */
  seen: string
  /** Actions on one workspace run in the order they were asked for. An action without a workspace starts at once. */
  workspace?: number
  /** What the action's dialog shows below the title. */
  details?: ComponentChildren
  /** Performs the action. If a dialog was shown, `fields` has the values of the inputs in `details`. */
  run(fields?: FormData): Promise<Outcome | undefined>
}

export interface Outcome {
  text: string
  hint?: string | undefined
  /** The step to undo, where there is one. */
  undo?: { workspace: number; step: number } | undefined
  /** Set when there turned out to be nothing to do, so the button may be used again. */
  changedNothing?: boolean
}

export interface Message extends Outcome {
  /** The key of the action that this message is about. */
  key: string
  status: 'running' | 'done' | 'failed'
}

export interface Actions {
  messages: Message[]
  /** The key of the action that was last carried out. */
  lastDone: string | undefined
  /** The action that waits in a dialog. */
  asking: Action | undefined
  /** Opens the dialog for an action, or closes it. */
  ask(action: Action | undefined): void
  /** Runs an action. Actions that change anything must come through `ActionButton`, which guards against accidents. */
  start(action: Action, fields?: FormData): void
  dismiss(message: Message): void
}

export function keyOf({ workspace, title, seen }: Action): string {
  return JSON.stringify([workspace, title, seen])
}

/** Calls `onEnded` after each action, whether or not it worked. */
export function useActions(onEnded: () => void): Actions {
  const [messages, setMessages] = useState<Message[]>([])
  const [lastDone, setLastDone] = useState<string>()
  const [asking, ask] = useState<Action>()
  const running = useRef(new Set<string>()).current
  const queues = useRef(new Map<number | undefined, Promise<void>>()).current

  const start = (action: Action, fields?: FormData): void => {
    const key = keyOf(action)
    // This very action is running already, and its message says so.
    if (running.has(key)) return
    running.add(key)
    setMessages((all) => [
      ...all.filter((each) => each.key !== key && mustStay(each)),
      { key, status: 'running', text: `In progress: ${action.title}` },
    ])
    const run = async (): Promise<void> => {
      const message = await attempt(action, fields)
      running.delete(key)
      setMessages((all) => all.flatMap((each) => (each.key === key ? (message ?? []) : each)))
      if (message?.status === 'done' && !message.changedNothing) setLastDone(key)
      onEnded()
    }
    if (action.workspace === undefined) void run()
    else queues.set(action.workspace, (queues.get(action.workspace) ?? Promise.resolve()).then(run))
  }
  const dismiss = (message: Message): void => setMessages((all) => all.filter((each) => each !== message))
  return { messages, lastDone, asking, ask, start, dismiss }
}

/** Whether a message stays until the user closes it. Only a success without a hint goes away by itself. */
export function mustStay({ status, hint }: Message): boolean {
  return status !== 'done' || Boolean(hint)
}

async function attempt(action: Action, fields: FormData | undefined): Promise<Message | undefined> {
  const key = keyOf(action)
  try {
    const outcome = await action.run(fields)
    return outcome && { ...outcome, key, status: 'done' }
  } catch (cause) {
    const error = toPawlError(cause)
    // The daemon's "Nothing was changed" is true of this request, but another action may just have changed something.
    // So drop that sentence, and name the action that failed.
    const reason = render(withoutAsides(sourceOf(error, 'message')), 'terminal')
    return { key, status: 'failed', text: `Failed: ${action.title}\n${reason}`, hint: error.hint }
  }
}
