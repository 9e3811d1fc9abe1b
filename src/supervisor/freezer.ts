// Pauses a workspace's processes with signals, which needs no control group.
import { constants } from 'node:os'
import { setTimeout } from 'node:timers/promises'
import { Mutex } from '../model/locks.ts'
import type { ProcessRow } from '../protocol/supervisor.ts'
import type { Census } from './census.ts'

const { SIGCONT, SIGSTOP } = constants.signals
/** A process that waits for an answer or a disk stops only after that, and need not be waited for. */
const PATIENCE_MS = 100

export class Freezer {
  private readonly census: Census
  private readonly changing = new Mutex()
  /** Parents first, and without those that were stopped already. Undefined unless it is frozen. */
  private stopped: number[] | undefined
  private waiting: (() => void)[] = []

  constructor(census: Census) {
    this.census = census
  }

  get isFrozen(): boolean {
    return this.stopped !== undefined
  }

  /** Parents stop first, because a shell that sees its job stop takes the terminal back. */
  freeze(): Promise<void> {
    return this.changing.run(async () => {
      if (this.stopped) return
      const { census } = this
      const seen = new Set<number>()
      const stopped: number[] = []
      this.stopped = stopped
      for (let clean = 0; clean < 2; ) {
        const generation = eldest(census.processes().filter(({ pid }) => !seen.has(pid)))
        const running = generation.filter((pid) => seen.add(pid) && !census.isStopped(pid))
        for (const pid of running) census.signal(pid, SIGSTOP)
        stopped.push(...running)
        const deadline = Date.now() + PATIENCE_MS
        while (Date.now() < deadline && running.some((pid) => census.isStopped(pid) === false)) await setTimeout(1)
        clean = generation.length > 0 ? 0 : clean + 1
      }
    })
  }

  thaw(): Promise<void> {
    return this.changing.run(() => {
      for (const pid of this.stopped?.reverse() ?? []) this.census.signal(pid, SIGCONT)
      this.stopped = undefined
      for (const go of this.waiting.splice(0)) go()
    })
  }

  async untilThawed(): Promise<void> {
    while (this.isFrozen) await new Promise<void>((go) => this.waiting.push(go))
  }
}

/** Those whose parents are not among them. */
function eldest(processes: ProcessRow[]): number[] {
  const pids = new Set(processes.map(({ pid }) => pid))
  return processes.flatMap(({ pid, parent }) => (pids.has(parent) ? [] : pid))
}
