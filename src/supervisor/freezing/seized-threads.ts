// Tracks the threads that the supervisor has seized with ptrace, until each has been detached or has died.
import { listThreads, statusOf } from '../../linux/processes/processes.ts'
import { collectIfDead, detach, seize } from '../../linux/processes/ptrace.ts'
import { stateOf } from '../../linux/processes/threads.ts'

/** A process, by its id in the supervisor's pid namespace. */
export interface OuterProcess {
  pid: number
  /** Whether the process is the supervisor's own child. Its exit status must then be left for its `Run` to collect. */
  isCommand: boolean
}

const ENDED_STATES = ['', 'Z', 'X']

export class SeizedThreads {
  private readonly threads = new Map<number, OuterProcess>()
  private isHolding = false
  private isSweepDue = false

  constructor() {
    // The kernel sends this signal whenever a seized thread stops or dies.
    process.on('SIGCHLD', () => {
      if (this.threads.size === 0 || this.isSweepDue) return
      this.isSweepDue = true
      setImmediate(() => this.sweep())
    })
  }

  /**
   * Seizes the threads of a process that are not in `tried`, and adds them to that set. Returns false if a live thread
   * cannot be seized.
   */
  seize(owner: OuterProcess, tried: Set<number>): boolean {
    this.isHolding = true
    let isWhole = true
    for (const thread of listThreads(`/proc/${owner.pid}`).map(Number)) {
      if (tried.has(thread)) continue
      tried.add(thread)
      if (seize(thread)) this.threads.set(thread, owner)
      else isWhole &&= ENDED_STATES.includes(stateOf(`/proc/${owner.pid}/task/${thread}`))
    }
    return isWhole
  }

  /**
   * Detaches from all threads. A thread that is still in a system call, such as one that waits for the tracer, is
   * detached as soon as it stops.
   */
  release(): void {
    this.isHolding = false
    this.sweep()
  }

  /** Detaches from the threads that have stopped, unless they are to stay frozen, and forgets those that have died. */
  private sweep(): void {
    this.isSweepDue = false
    for (const [thread, owner] of this.threads) {
      if (!this.isHolding && detach(thread)) this.threads.delete(thread)
      else if (thread === owner.pid && owner.isCommand) {
        if (statusOf(`/proc/${thread}`)?.tracer !== process.pid) this.threads.delete(thread)
      } else {
        const found = collectIfDead(thread)
        if (found !== 'seized') this.threads.delete(thread)
        // A thread that executes a program takes over the id of its process.
        if (found === 'unknown' && thread !== owner.pid) this.threads.set(owner.pid, owner)
      }
    }
  }
}
