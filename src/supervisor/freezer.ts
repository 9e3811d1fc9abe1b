// Stops all of a workspace's processes: for a pause, or for the moment in which a checkpoint copies their open files.
import { constants } from 'node:os'
import { setTimeout } from 'node:timers/promises'
import { Mutex } from '../model/locks.ts'
import type { ProcessRow } from '../protocol/supervisor.ts'
import type { Census } from './census.ts'

const { SIGCONT, SIGSTOP } = constants.signals
/** A process needs a turn on a core to stop, which takes a while on a crowded machine. */
const PATIENCE_MS = 2000

export type FreezeReason = 'pause' | 'checkpoint'

/** A way to stop processes. The two methods are called in turn. */
export interface FreezeMethod {
  /** Settles when no process can change a file any more. */
  stop(): Promise<void>
  resume(): void
}

/** Keeps the processes stopped while there is any reason to, so that the end of a checkpoint does not end a pause. */
export class Freezer {
  private readonly method: FreezeMethod
  private readonly changing = new Mutex()
  private readonly reasons = new Set<FreezeReason>()
  private readonly waiting: (() => void)[] = []

  constructor(method: FreezeMethod) {
    this.method = method
  }

  get isPaused(): boolean {
    return this.reasons.has('pause')
  }

  freeze(reason: FreezeReason): Promise<void> {
    return this.changing.run(async () => {
      const wasFrozen = this.reasons.size > 0
      this.reasons.add(reason)
      if (!wasFrozen) await this.method.stop()
    })
  }

  thaw(reason: FreezeReason): Promise<void> {
    return this.changing.run(() => {
      if (!this.reasons.delete(reason) || this.reasons.size > 0) return
      this.method.resume()
      for (const go of this.waiting.splice(0)) go()
    })
  }

  async untilThawed(): Promise<void> {
    while (this.reasons.size > 0) await new Promise<void>((go) => this.waiting.push(go))
  }
}

/** Freezes with SIGSTOP, which needs no control group. A process that was stopped already stays stopped. */
export function freezeBySignal(census: Census): FreezeMethod {
  const stopped: number[] = []
  return {
    // Parents stop first and resume last, because a shell that sees its job stopped takes the terminal back.
    async stop() {
      const seen = new Set<number>()
      // A process can fork between the scan and the signal, so this goes on until two scans find nothing new.
      for (let clean = 0; clean < 2; ) {
        const generation = eldest(census.processes().filter(({ pid }) => !seen.has(pid)))
        const running = generation.filter((pid) => seen.add(pid) && !census.isStopped(pid))
        stopped.push(...running)
        await Promise.all(running.map((pid) => stopProcess(census, pid)))
        clean = generation.length > 0 ? 0 : clean + 1
      }
      await census.untilAtRest()
    },
    resume() {
      for (const pid of stopped.splice(0).reverse()) census.signal(pid, SIGCONT)
    },
  }
}

/**
 * The kernel gives a signal to one thread, and the others stop only once that thread has acted on it. A thread that
 * waits for the tracer does not act, so the signal is then taken back and sent by way of another.
 */
async function stopProcess(census: Census, pid: number): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS
  let addressee = pid
  census.signal(addressee, SIGSTOP)
  while (Date.now() < deadline) {
    const threads = [...census.threadStates(pid)]
    const able = threads.flatMap(([id, state]) => (state === 'R' || state === 'S' ? id : []))
    const [other] = able
    if (other === undefined) return
    if (!able.includes(addressee) && !threads.some(([, state]) => state === 'T')) {
      addressee = other
      census.signal(addressee, SIGCONT)
      census.signal(addressee, SIGSTOP)
    }
    await setTimeout(1)
  }
}

/** Those whose parents are not among them. */
function eldest(processes: ProcessRow[]): number[] {
  const pids = new Set(processes.map(({ pid }) => pid))
  return processes.flatMap(({ pid, parent }) => (pids.has(parent) ? [] : pid))
}
