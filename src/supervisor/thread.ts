// Calls from the supervisor's main thread to the others, answered in order.
import { parentPort, Worker } from 'node:worker_threads'
import { errnoOf } from '../model/errors.ts'
import { type Program, programPath } from '../model/programs.ts'
import type { Methods } from '../protocol/channel.ts'

interface Request {
  method: string
  value: unknown
}

type Reply = { value: unknown } | { failure: { message: string; code: string | undefined } }

export class Thread<Calls extends Methods<Calls>, Event = never> {
  onEvent: ((event: Event) => void) | undefined
  /** Called repeatedly until a request is answered, to wake a thread that is not waiting on its message port. */
  wake: (() => void) | undefined
  readonly loaded: Promise<void>
  private readonly worker: Worker
  private readonly waiting: ((reply: Reply) => void)[] = []

  constructor(program: Program) {
    this.worker = new Worker(programPath(program), { trackUnmanagedFds: false })
    this.worker.on('message', (message: Reply | { event: Event }) =>
      'event' in message ? this.onEvent?.(message.event) : this.waiting.shift()?.(message),
    )
    this.worker.on('error', (error) => {
      throw error
    })
    this.loaded = new Promise((resolve) => this.waiting.push(() => resolve()))
  }

  async call<M extends keyof Calls & string>(method: M, value: Parameters<Calls[M]>[0]): Promise<ReturnType<Calls[M]>> {
    this.worker.postMessage({ method, value } satisfies Request)
    this.wake?.()
    const waking = this.wake && setInterval(this.wake, 1)
    const reply = await new Promise<Reply>((resolve) => this.waiting.push(resolve))
    clearInterval(waking)
    if ('value' in reply) return reply.value as ReturnType<Calls[M]>
    throw Object.assign(new Error(reply.failure.message), { code: reply.failure.code })
  }
}

export function answer<Calls extends Methods<Calls>>(calls: Calls, { method, value }: Request): void {
  let reply: Reply
  try {
    reply = { value: calls[method as keyof Calls](value as never) }
  } catch (error) {
    reply = { failure: { message: (error as Error).message, code: errnoOf(error) } }
  }
  parentPort?.postMessage(reply)
}

/** Tells the main thread that this thread has loaded. It must be the thread's first message. */
export function sayLoaded(): void {
  parentPort?.postMessage({ value: undefined } satisfies Reply)
}

export function announce<Event>(event: Event): void {
  parentPort?.postMessage({ event })
}
