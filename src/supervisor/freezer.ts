// Stops all of a workspace's processes, for a pause or while a checkpoint copies the files that they have open.
import { Mutex } from '../model/locks.ts'

export type FreezeReason = 'pause' | 'checkpoint'

/** A way to stop processes. Calls to its methods never overlap. */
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
