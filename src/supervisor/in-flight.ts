// Tracks writes that may still be in progress. The tracer is told of a call before the kernel carries it out, and is
// never told that it has finished.
import { setTimeout } from 'node:timers/promises'
import { isBusy, userTicksOf } from '../linux/processes/threads.ts'
import type { Tag } from '../protocol/supervisor.ts'

/**
 * How long to wait for calls to finish. Nearly all take microseconds, but opening a large file of the snapshot for
 * writing copies it, which can take minutes.
 */
const PATIENCE_MS = 30

/** A thread whose latest traced call changes a file, or opens one for writing. */
export interface WritingThread {
  /** The thread's directory in the supervisor's /proc. */
  proc: string
  tag: Tag
}

/** Follows those threads' calls until each is known to be done: its thread sleeps, has ended, or has run user code. */
export class InFlightCalls {
  private readonly threads = new Map<string, { tag: Tag; ticks: number }>()

  /** Waits briefly for the calls of `fresh` threads. Returns the steps that may still be in a call, new or old. */
  async waitFor(fresh: WritingThread[]): Promise<Set<Tag>> {
    for (const { proc, tag } of fresh) this.threads.set(proc, { tag, ticks: userTicksOf(proc) })
    const deadline = performance.now() + PATIENCE_MS
    for (;;) {
      for (const [proc, { ticks }] of this.threads)
        if (!isBusy(proc) || userTicksOf(proc) > ticks) this.threads.delete(proc)
      if (performance.now() > deadline || !fresh.some(({ proc }) => this.threads.has(proc))) break
      await setTimeout(1)
    }
    return new Set([...this.threads.values()].map(({ tag }) => tag))
  }
}
