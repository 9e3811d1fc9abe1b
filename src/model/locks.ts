/** Runs tasks one at a time, in the order they were given. */
export class Mutex {
  private tail: Promise<unknown> = Promise.resolve()

  run<T>(task: () => Promise<T> | T): Promise<T> {
    const result = this.tail.then(task)
    this.tail = result.catch(() => undefined)
    return result
  }
}

/**
 * A readers-writer lock. An exclusive task waits for the running shared tasks, and later tasks wait for it. The lock is
 * not reentrant.
 */
export class SharedLock {
  private readonly entrance = new Mutex()
  private readonly inside = new Set<Promise<unknown>>()

  async shared<T>(task: () => Promise<T> | T): Promise<T> {
    const { result } = await this.entrance.run(() => {
      const result = Promise.resolve().then(task)
      const leave = (): boolean => this.inside.delete(result)
      this.inside.add(result)
      result.then(leave, leave)
      return { result }
    })
    return result
  }

  exclusive<T>(task: () => Promise<T> | T): Promise<T> {
    return this.entrance.run(async () => {
      await Promise.allSettled(this.inside)
      return task()
    })
  }
}

/** Returns a function that runs at most four tasks at once, so that many workspaces do not all start together. */
export function fewAtOnce(): Mutex['run'] {
  const queues = Array.from({ length: 4 }, () => new Mutex())
  return (task) => {
    const queue = queues.shift() ?? new Mutex()
    queues.push(queue)
    return queue.run(task)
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
