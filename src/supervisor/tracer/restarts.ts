// Recognises a call that the kernel has restarted after a signal, so that it goes on where it was. See `WaitingCall`.
import { readLink } from '../../linux/processes/processes.ts'
import { hasEnded, stateOf } from '../../linux/processes/threads.ts'
import type { Listener } from '../../linux/seccomp/listener.ts'
import { decode, type Intent, isWrite, type Operand } from '../../linux/seccomp/traced-calls.ts'
import { WaitingCall } from '../../linux/seccomp/waiting-call.ts'

/** How long a thread that can run may stay away from its call before the call counts as abandoned. */
const AWAY_MS = 2000
const STOPPED = ['T', 't']

interface Entry {
  call: WaitingCall
  thread: number
  identity: string
  writes: boolean
  /** When a sweep first found the thread neither waiting nor stopped. */
  awaySince?: number | undefined
}

export class Restarts {
  private entries: Entry[] = []

  /** Leaves the listener's latest call unanswered, and returns an object with which to answer it later. */
  setAside(listener: Listener, intent: Intent): WaitingCall {
    const { thread } = listener
    const call = new WaitingCall(listener.notification())
    this.entries.push({ call, thread, identity: identityOf(thread, intent), writes: isWrite(intent) })
    return call
  }

  /** If the listener's latest call is one that was set aside, hands it to its `WaitingCall` and returns true. */
  rejoin(listener: Listener): boolean {
    if (this.entries.length === 0) return false
    this.entries = this.entries.filter(({ call }) => !call.isOver)
    const own = this.entries.filter(({ thread }) => thread === listener.thread)
    if (own.length === 0) return false
    const intent = decode(listener)
    const identity = identityOf(listener.thread, intent)
    const entry = own.find((each) => each.identity === identity)
    if (!entry) {
      // After another write, the same change is new work. A kept answer would report it done without doing it.
      if (isWrite(intent)) for (const { call, writes } of own) if (writes && call.hasAnswer) call.abandon()
      return false
    }
    entry.awaySince = undefined
    entry.call.restartedAs(listener.notification())
    return true
  }

  /** Abandons the calls whose threads have ended or gone on to other things. */
  sweep(now = performance.now()): void {
    for (const entry of this.entries.filter(({ call }) => !call.isOver && !call.isWaiting)) {
      const proc = `/proc/${entry.thread}`
      entry.awaySince = STOPPED.includes(stateOf(proc)) ? undefined : (entry.awaySince ?? now)
      if (hasEnded(proc) || now - (entry.awaySince ?? now) > AWAY_MS) entry.call.abandon()
    }
  }
}

/**
 * What a call asks for, with what its descriptors stand for. A program that gives up after EINTR may make the same call
 * again on a new socket with the same number.
 */
function identityOf(thread: number, intent: Intent): string {
  const link = (fd: number | undefined): string | undefined =>
    readLink(`/proc/${thread}/${fd === undefined ? 'cwd' : `fd/${fd}`}`)
  const startOf = ({ start, path }: Operand): string | undefined => (path?.startsWith('/') ? undefined : link(start))
  return JSON.stringify([
    intent,
    'fd' in intent && link(intent.fd),
    'file' in intent && startOf(intent.file),
    'to' in intent && startOf(intent.to),
  ])
}
