// Corrects the recorded outcome of writes. The tracer is told of a call before it happens, so it records the outcome
// that it expects, and this checks that against the files afterwards.
//
// The check comes as late as possible: just before the next write that could wipe out the evidence. So a file that is
// created and deleted within one step is still seen to have been created.
import { isBusy } from '../../linux/processes/threads.ts'
import { type BytePath, isWithin } from '../../model/paths.ts'
import type { Outcome } from '../../protocol/api.ts'
import type { Postcondition } from './postconditions.ts'

/**
 * How many attempts may stay unchecked. A process that exits after a write makes no further call to trigger the check,
 * so beyond this number the oldest is checked.
 */
const MOST_OPEN = 16

export interface Attempt {
  /** The calling thread's directory in /proc. */
  proc: string
  paths: BytePath[]
  expected: Outcome
  postcondition: Postcondition
  correct(outcome: Outcome): void
}

export class Attempts {
  private readonly root: number
  /** The latest write of each thread, oldest first. */
  private readonly open = new Map<string, Attempt>()

  constructor(root: number) {
    this.root = root
  }

  add(attempt: Attempt): void {
    this.open.set(attempt.proc, attempt)
    if (this.open.size <= MOST_OPEN) return
    const [oldest] = this.open.values()
    if (oldest) this.resolve(oldest, false)
  }

  /**
   * Call before a thread writes a path. Checks that thread's previous write, which is over, and other threads' writes
   * at or below the path, which may be.
   */
  beforeWrite(proc: string, path: BytePath): void {
    for (const attempt of this.open.values()) {
      if (attempt.proc === proc) this.resolve(attempt, true)
      else if (attempt.paths.some((each) => isWithin(each, path))) this.resolve(attempt, false)
    }
  }

  /** Checks every open attempt. Call it before the record is taken, and before mounts change. */
  resolveAll(): void {
    for (const attempt of this.open.values()) this.resolve(attempt, false)
  }

  private resolve({ proc, expected, postcondition, correct }: Attempt, isOver: boolean): void {
    this.open.delete(proc)
    let happened = postcondition(this.root)
    // A busy thread may still be in the call. An idle one may have finished it since the first check, so check again.
    if (happened === false && !isOver) happened = isBusy(proc) ? undefined : postcondition(this.root)
    if (happened === false && expected === 'ok') correct('failed')
    if (happened === true && expected !== 'ok') correct('ok')
  }
}
