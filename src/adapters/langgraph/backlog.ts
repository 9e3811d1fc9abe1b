// LangGraph starts its next tasks without waiting for the saver, so this file makes their calls to the workspace wait
// instead. That keeps later work out of a checkpoint, and keeps a task from acting on a decision that a crash could
// still lose.
import { AsyncLocalStorage } from 'node:async_hooks'
import { setImmediate } from 'node:timers/promises'
import { AsyncLocalStorageProviderSingleton as running } from '@langchain/core/singletons'
import type { Link } from '../../client/link.ts'
import { Mutex } from '../../model/locks.ts'
import type { TaskConfig } from './effects.ts'
import type { Address } from './thread.ts'

const isSaving = new AsyncLocalStorage<true>()

/** The queue of what a saver has been asked to store, and has not stored yet. */
export class Backlog {
  private readonly link: Link | undefined
  private readonly pending = new Set<Promise<unknown>>()
  private readonly queues = new Map<string, { mutex: Mutex; length: number }>()
  /** Errors from saving, by thread and namespace. Kept because LangGraph only notices them when its run has ended. */
  private readonly failures = new Map<string, Map<string, unknown>>()

  constructor(link: Link | undefined) {
    this.link = link
  }

  /** Queues work for a thread. Each thread's work runs in order. */
  add<T>({ thread, namespace }: Omit<Address, 'id'>, work: () => Promise<T>): Promise<T> {
    const queue = this.queues.get(thread) ?? { mutex: new Mutex(), length: 0 }
    this.queues.set(thread, queue)
    queue.length++
    const result = queue.mutex.run(() => isSaving.run(true, work))
    result.catch((error) => this.failures.set(thread, (this.failures.get(thread) ?? new Map()).set(namespace, error)))
    // Stay pending for one more tick, because LangGraph passes its next checkpoint only once this one is stored.
    const done = Promise.allSettled([result]).then(async () => {
      await setImmediate()
      this.pending.delete(done)
      if (--queue.length === 0) this.queues.delete(thread)
      if (this.pending.size + this.failures.size === 0) this.link?.connection.holds.delete(this.hold)
    })
    this.pending.add(done)
    this.link?.connection.holds.add(this.hold)
    return result
  }

  /**
   * Forgets earlier failures to save, because a new run starts from what is stored. The empty namespace stands for the
   * whole thread.
   */
  forgetFailures(thread: string, namespace: string): void {
    if (namespace === '') this.failures.delete(thread)
    else this.failures.get(thread)?.delete(namespace)
  }

  /**
   * Waits until the queued work is stored. Within a graph's task, waits only for the task's thread, and throws if any
   * of that thread's work failed. Elsewhere, waits for all threads.
   */
  async drained(task: TaskConfig | undefined = running.getRunnableConfig()): Promise<void> {
    const thread = task?.configurable?.thread_id?.toString()
    await setImmediate()
    while (thread === undefined ? this.pending.size > 0 : this.queues.has(thread)) await Promise.race(this.pending)
    for (const failure of this.failures.get(thread ?? '')?.values() ?? []) throw failure
  }

  private readonly hold = async (path: string): Promise<void> => {
    if (!isSaving.getStore() && path.startsWith(`${this.link?.base}/`)) await this.drained()
  }
}
