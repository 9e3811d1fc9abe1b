// Calls the methods of an object that lives on another thread, so that long work does not hold up the daemon's own.
import { on, once } from 'node:events'
import { parentPort, Worker } from 'node:worker_threads'
import { type ErrorJson, errorFromJson, errorToJson } from './errors.ts'
import { type Program, programPath } from './programs.ts'

/** An object whose methods may run on another thread. Replies carry no ids, so await each call before the next. */
export type Remote<T> = {
  [name in keyof T]: T[name] extends (...values: infer Values) => infer Result
    ? (...values: Values) => Result | Promise<Awaited<Result>>
    : never
}

/** Null tells the thread to end. */
type Request = { method: string; values: unknown[] } | null
type Reply = { result: unknown } | { error: ErrorJson } | { progress: number }

const PROGRESS_MS = 100

interface ThreadOptions {
  /** The thread's `workerData`. */
  data?: unknown
  onProgress?: ((pieces: number) => unknown) | undefined
}

/** Starts `program` as a thread for as long as `use` runs. Each use has its own thread, so none waits for another. */
export async function withThread<Service, T>(
  program: Program,
  { data, onProgress }: ThreadOptions,
  use: (service: Remote<Service>) => Promise<T> | T,
): Promise<T> {
  const worker = new Worker(programPath(program), { workerData: data, trackUnmanagedFds: false })
  const replies = on(worker, 'message')
  // A thread that fails to start rejects the call that waits for it, so the error is not lost here.
  const ended = once(worker, 'exit').catch(() => undefined)
  const call = async (method: string, values: unknown[]): Promise<unknown> => {
    worker.postMessage({ method, values } satisfies Request)
    for (;;) {
      const [reply]: [Reply] = (await replies.next()).value
      if ('error' in reply) throw errorFromJson(reply.error)
      if ('result' in reply) return reply.result
      onProgress?.(reply.progress)
    }
  }
  const get =
    (_: object, method: string): unknown =>
    (...values: unknown[]) =>
      call(method, values)
  try {
    return await use(new Proxy({}, { get }) as Remote<Service>)
  } finally {
    worker.postMessage(null satisfies Request)
    await ended
  }
}

/** Answers `withThread` from inside the thread. `close` runs before the thread ends. */
export function serveThread(service: object, close?: () => void): void {
  const methods = service as Record<string, (...values: unknown[]) => unknown>
  parentPort?.on('message', (request: Request) => {
    if (!request) {
      close?.()
      parentPort?.close()
      return
    }
    try {
      reply({ result: methods[request.method]?.(...request.values) })
    } catch (error) {
      reply({ error: errorToJson(error) })
    }
  })
}

/** Returns a function for the thread to call after each piece of work. It tells `onProgress` now and then. */
export function progressReporter(): () => void {
  let [progress, sentAt] = [0, performance.now()]
  return () => {
    progress++
    if (performance.now() - sentAt < PROGRESS_MS) return
    reply({ progress })
    ;[progress, sentAt] = [0, performance.now()]
  }
}

function reply(message: Reply): void {
  parentPort?.postMessage(message)
}
