// Runs what the person asked for, and keeps a message for each request from its start to its outcome.
import type { ComponentChildren } from 'preact'
import { useRef, useState } from 'preact/hooks'
import { toPawlError } from '../../model/errors.ts'

export interface Action {
  /** The words on its button, such as "Revert". */
  label: string
  /** What it does, such as "Revert lib/beta". Its dialog and its messages use these words. */
  title: string
  /** The version of the thing that is on the screen. With another version, it is another action. */
  seen: string
  /** Actions on one workspace run in the order they were asked for. One without a workspace starts at once. */
  workspace?: number
  /** What its dialog says below the title. */
  details?: ComponentChildren
  /** `fields` has the inputs among the details, if a dialog was shown. */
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
  /** The key of the action that it is about. */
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
  /** Anything that changes something gets here through `ActionButton`, which guards against accidents. */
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

/** Only a plain success goes away by itself. A failure or a remark stays until the person closes it. */
export function mustStay({ status, hint }: Message): boolean {
  return status !== 'done' || Boolean(hint)
}

async function attempt(action: Action, fields: FormData | undefined): Promise<Message | undefined> {
  const key = keyOf(action)
  try {
    const outcome = await action.run(fields)
    return outcome && { ...outcome, key, status: 'done' }
  } catch (cause) {
    const { message, hint } = toPawlError(cause)
    // The daemon speaks of one request. Here another action may just have changed something, so name the one that failed.
    const reason = message.replace(' Nothing was changed.', '')
    return { key, status: 'failed', text: `Failed: ${action.title}\n${reason}`, hint }
  }
}
