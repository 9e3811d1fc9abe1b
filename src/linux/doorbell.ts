// How other threads get the attention of one that blocks in a system call.
import { constants } from 'node:os'
import { check, declare } from './libc.ts'

const sigaction = declare('int sigaction(int signal, const void *action, void *previous)')
const dlsym = declare('uint64_t dlsym(void *library, const char *name)')
const gettid = declare('int gettid()')
const tgkill = declare('int tgkill(int process, int thread, int signal)')

const { SIGURG } = constants.signals
const [RUNG, THREAD] = [0, 1]

export class Doorbell {
  /** All that another thread needs to make the same doorbell. */
  readonly shared: Int32Array

  constructor(shared: Int32Array = new Int32Array(new SharedArrayBuffer(8))) {
    this.shared = shared
  }

  /** From now on, ringing makes the calling thread's system call fail with EINTR. */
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
    tgkill(process.pid, Atomics.load(this.shared, THREAD), SIGURG)
  }

  /** Whether it was rung since the last time. With `block`, waits until it is. */
  take(block: boolean): boolean {
    if (block) Atomics.wait(this.shared, RUNG, 0)
    return this.shared[RUNG] === 1 && Atomics.exchange(this.shared, RUNG, 0) === 1
  }
}
