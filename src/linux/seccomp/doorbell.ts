// How other threads get the attention of one that blocks in a system call.
import { constants } from 'node:os'
import { check, declare } from '../libc.ts'

const sigaction = declare('int sigaction(int signal, const void *action, void *previous)')
const dlsym = declare('uint64_t dlsym(void *library, const char *name)')
const gettid = declare('int gettid()')
const tgkill = declare('int tgkill(int process, int thread, int signal)')

const { SIGURG } = constants.signals
const [RUNG, THREAD, STATE] = [0, 1, 2]
const [BUSY, BLOCKING, SIGNALLING, SIGNALLED] = [0, 1, 2, 3]

export class Doorbell {
  /** All that another thread needs to make the same doorbell. */
  readonly shared: Int32Array

  constructor(shared: Int32Array = new Int32Array(new SharedArrayBuffer(12))) {
    this.shared = shared
  }

  /** Makes the calling thread the one that is rung for. */
  listen(): void {
    const action = Buffer.alloc(512)
    // Only the interruption matters, so any harmless function will do for a handler.
    action.writeBigUInt64LE(BigInt(dlsym(null, 'getpid')))
    check(sigaction(SIGURG, action, null), 'sigaction')
    Atomics.store(this.shared, THREAD, gettid())
  }

  /** A ring just before the listener blocks does not wake it, so ring until it answers. */
  ring(): void {
    Atomics.store(this.shared, RUNG, 1)
    Atomics.notify(this.shared, RUNG)
    if (!this.move(BLOCKING, SIGNALLING) && !this.move(SIGNALLED, SIGNALLING)) return
    tgkill(process.pid, Atomics.load(this.shared, THREAD), SIGURG)
    Atomics.store(this.shared, STATE, SIGNALLED)
    Atomics.notify(this.shared, STATE)
  }

  /** Until `shield`, ringing makes the thread's system call fail with EINTR. */
  expose(): void {
    Atomics.store(this.shared, STATE, BLOCKING)
  }

  /** No signal comes after this. One would break off the copy that a write to an overlay begins with. */
  shield(): void {
    if (this.move(BLOCKING, BUSY)) return
    while (!this.move(SIGNALLED, BUSY)) Atomics.wait(this.shared, STATE, SIGNALLING)
    // A signal that was sent is delivered on the way out of any system call.
    gettid()
  }

  /** Whether it was rung since the last time. With `block`, waits until it is. */
  take(block: boolean): boolean {
    if (block) Atomics.wait(this.shared, RUNG, 0)
    return this.shared[RUNG] === 1 && Atomics.exchange(this.shared, RUNG, 0) === 1
  }

  private move(from: number, to: number): boolean {
    return Atomics.compareExchange(this.shared, STATE, from, to) === from
  }
}
