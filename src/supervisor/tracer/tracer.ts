// The thread that answers the seccomp listener. It never returns to its event loop; a doorbell brings it requests.

import { writeSync } from 'node:fs'
import { constants } from 'node:os'
import { type MessagePort, parentPort, receiveMessageOnPort } from 'node:worker_threads'
import { Doorbell } from '../../linux/doorbell.ts'
import { signalIf } from '../../linux/processes.ts'
import { wakePromptly } from '../../linux/scheduling.ts'
import { Listener } from '../../linux/seccomp-listener.ts'
import { decode } from '../../linux/traced-calls.ts'
import type { BytePath } from '../../model/paths.ts'
import type { MountPlan, Tag } from '../../protocol/supervisor.ts'
import { answer } from '../thread.ts'
import { Callers } from './callers.ts'
import { Interpreter } from './interpreter.ts'
import { Recorder } from './recorder.ts'

/** The host can change a live directory unseen, and thread ids are used again, so nothing is remembered for long. */
const REMEMBER_MS = 1000

const callers = new Callers()
const recorder = new Recorder()
const doomed = new Set<Tag>()
/** Steps whose first process is pawl's own job-control shell. */
const wrapped = new Set<Tag>()
let holding = false
let attached: { listener: Listener; doorbell: Doorbell; interpreter: Interpreter } | undefined

const calls = {
  attach(given: { plan: MountPlan; root: BytePath; listener: number; doorbell: Int32Array }): void {
    const interpreter = new Interpreter(given.plan, given.root, recorder)
    attached = { listener: new Listener(given.listener), doorbell: new Doorbell(given.doorbell), interpreter }
    attached.doorbell.listen()
  },

  take({ alive, hold }: { alive: Tag[]; hold: boolean }): ReturnType<Recorder['take']> {
    holding ||= hold
    for (const tag of wrapped) if (!alive.includes(tag)) wrapped.delete(tag)
    return recorder.take(alive)
  },

  peek(_: object): BytePath[] {
    return recorder.peek()
  },

  release(_: object): void {
    holding = false
  },

  wrap({ tag }: { tag: Tag }): void {
    wrapped.add(tag)
  },

  /** A process that outruns the scan of /proc dies at its next traced call. */
  doom({ tags }: { tags: Tag[] }): void {
    for (const tag of tags) doomed.add(tag)
  },

  synced({ step, paths }: { step: number; paths: BytePath[] }): void {
    recorder.synced(step, paths)
  },
}

export type TracerCalls = typeof calls

function handle(listener: Listener, interpreter: Interpreter): number | undefined {
  const caller = callers.of(listener.thread)
  if (!caller) return undefined
  if (doomed.has(caller.tag)) {
    signalIf(`/proc/${caller.process}`, constants.signals.SIGKILL, () => true)
    return constants.errno.EPERM
  }
  try {
    const intent = decode(listener)
    if (intent.action === 'exec' && caller.launched) interpreter.reads.clear()
    const isOwn = caller.launched && wrapped.has(caller.tag)
    if (intent.action === 'exec' && (isOwn || interpreter.exec(caller, intent.file)))
      callers.willExecute(caller, listener.thread)
    return isOwn ? undefined : interpreter.interpret(caller, intent)
  } catch (error) {
    // Mounts do the enforcing, so the call may go ahead. A full scan will find what it changed.
    recorder.loseTrack(caller.tag)
    writeSync(2, `${(error as Error).stack}\n`)
    return undefined
  }
}

function serve(port: MessagePort, { listener, doorbell, interpreter }: NonNullable<typeof attached>): never {
  wakePromptly()
  for (let since = 0; ; ) {
    if (doorbell.take(holding)) {
      for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port)) answer(calls, next.message)
      interpreter.reads.clear()
      continue
    }
    if (!listener.receive()) continue
    const now = performance.now()
    if (now - since > REMEMBER_MS) {
      since = now
      callers.clear()
      interpreter.reads.clear()
    }
    const errno = handle(listener, interpreter)
    if (errno === undefined) listener.proceed()
    else listener.finish(errno)
  }
}

parentPort?.once('message', (request) => {
  answer(calls, request)
  if (parentPort && attached) serve(parentPort, attached)
})
