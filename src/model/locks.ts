/** Runs tasks one at a time, in the order they were given. */
export class Mutex {
  private tail: Promise<unknown> = Promise.resolve()

  run<T>(task: () => Promise<T> | T): Promise<T> {
    const result = this.tail.then(task)
    // The caller gets the error through `result`.
    this.tail = result.catch(() => undefined)
    return result
  }
}

interface Waiter {
  isExclusive: boolean
  start(): void
}

/**
 * A readers-writer lock. An exclusive task waits for the running shared tasks, and later tasks wait for it. The lock is
 * not reentrant.
 */
export class SharedLock {
  private running = 0
  private isExclusive = false
  private waiting: Waiter[] = []

  /** How many tasks hold the lock. */
  get holders(): number {
    return this.running
  }

  async shared<T>(task: () => Promise<T> | T): Promise<T> {
    await new Promise<void>((start) => this.enqueue({ isExclusive: false, start }))
    return this.runAndRelease(task)
  }

  async exclusive<T>(task: () => Promise<T> | T): Promise<T> {
    await new Promise<void>((start) => this.enqueue({ isExclusive: true, start }))
    return this.runAndRelease(task)
  }

  /**
   * As `exclusive`, but returns undefined if the lock is not free within `patienceMs`. That is also the longest that
   * later tasks are held up.
   */
  async tryExclusive<T>(patienceMs: number, task: () => Promise<T> | T): Promise<T | undefined> {
    if (patienceMs === 0 && this.running > 0) return undefined
    const isHeld = await new Promise<boolean>((resolve) => {
      const timer = setTimeout(() => {
        this.waiting = this.waiting.filter((other) => other !== waiter)
        this.admit()
        resolve(false)
      }, patienceMs)
      const start = (): void => {
        clearTimeout(timer)
        resolve(true)
      }
      const waiter = { isExclusive: true, start }
      this.enqueue(waiter)
    })
    return isHeld ? this.runAndRelease(task) : undefined
  }

  private enqueue(waiter: Waiter): void {
    this.waiting.push(waiter)
    this.admit()
  }

  private admit(): void {
    for (let [next] = this.waiting; next; [next] = this.waiting) {
      if (this.running > 0 && (this.isExclusive || next.isExclusive)) return
      this.waiting.shift()
      this.running++
      this.isExclusive = next.isExclusive
      next.start()
    }
  }

  private async runAndRelease<T>(task: () => Promise<T> | T): Promise<T> {
    try {
      return await task()
    } finally {
      this.running--
      this.admit()
    }
  }
}

/**
 * Returns a function that runs at most four tasks at once, so that many workspaces do not all start together. A waiting
 * task starts as soon as any other has ended.
 */
export function fewAtOnce(): Mutex['run'] {
  let free = 4
  const waiting: (() => void)[] = []
  return async (task) => {
    if (free > 0) free--
    else await new Promise<void>((start) => waiting.push(start))
    try {
      return await task()
    } finally {
      const next = waiting.shift()
      if (next) next()
      else free++
    }
  }
}

/**
 * Runs `work` on up to `lanes` items at once. After a failure it starts no more, waits for the running ones, and throws
 * the first error.
 */
export async function inLanes<T>(
  lanes: number,
  items: Iterable<T> | AsyncIterable<T>,
  work: (item: T) => Promise<unknown>,
): Promise<void> {
  const running = new Set<Promise<unknown>>()
  const failures: unknown[] = []
  try {
    for await (const item of items) {
      const task: Promise<unknown> = work(item)
        .catch((error) => failures.push(error))
        .finally(() => running.delete(task))
      if (running.add(task).size >= lanes) await Promise.race(running)
      if (failures.length > 0) break
    }
  } finally {
    await Promise.all(running)
  }
  if (failures.length > 0) throw failures[0]
}

/**
 * Wraps a task that catches up with some state. Runs never overlap, and all calls that come during one run share the
 * next. So each call gets the result of a run that began after it.
 */
export function coalesce<T>(task: () => Promise<T>): () => Promise<T> {
  let latest: Promise<unknown> = Promise.resolve()
  let next: Promise<T> | undefined
  const begin = (): Promise<T> => {
    next = undefined
    return task()
  }
  return () => {
    next ??= latest.then(begin, begin)
    latest = next
    return next
  }
}
