// Lets other threads wake a thread that is blocked in a system call, by setting a flag and sending it a signal.
import { constants } from 'node:os'
import { check, declare } from '../libc.ts'
import { SYSCALL } from '../syscalls.ts'

const sigaction = declare('int sigaction(int signal, const void *action, void *previous)')
const dlsym = declare('uint64_t dlsym(void *library, const char *name)')
const gettid = declare('int gettid()')
const tgkill = declare('long syscall(long nr, long process, long thread, long signal)')

const { SIGURG } = constants.signals
const [RUNG, THREAD, STATE] = [0, 1, 2]
const [BUSY, BLOCKING, SIGNALLING, SIGNALLED] = [0, 1, 2, 3]

export class Doorbell {
  /** The shared memory. Another thread passes it to the constructor to get the same doorbell. */
  readonly shared: Int32Array

  constructor(shared: Int32Array = new Int32Array(new SharedArrayBuffer(12))) {
    this.shared = shared
  }

  /** Makes the calling thread the one that `ring` wakes. */
  listen(): void {
    const action = Buffer.alloc(512)
    // Only the interruption matters, so any harmless function will do for a handler.
    action.writeBigUInt64LE(BigInt(dlsym(null, 'getpid')))
    check(sigaction(SIGURG, action, null), 'sigaction')
    Atomics.store(this.shared, THREAD, gettid())
  }

  /** Wakes the listening thread. A ring just before that thread blocks is missed, so ring until it answers. */
  ring(): void {
    Atomics.store(this.shared, RUNG, 1)
    Atomics.notify(this.shared, RUNG)
    if (!this.move(BLOCKING, SIGNALLING) && !this.move(SIGNALLED, SIGNALLING)) return
    tgkill(SYSCALL.tgkill, process.pid, Atomics.load(this.shared, THREAD), SIGURG)
    Atomics.store(this.shared, STATE, SIGNALLED)
    Atomics.notify(this.shared, STATE)
  }

  /** Lets `ring` interrupt the thread's system calls with EINTR, until `shield` is called. */
  expose(): void {
    Atomics.store(this.shared, STATE, BLOCKING)
  }

  /** Ensures that no signal arrives from now on. A signal would abort the copy-up that starts a write to an overlay. */
  shield(): void {
    if (this.move(BLOCKING, BUSY)) return
    while (!this.move(SIGNALLED, BUSY)) Atomics.wait(this.shared, STATE, SIGNALLING)
    // Make any system call, so that a pending signal is delivered now, as that call returns.
    gettid()
  }

  /** Whether the doorbell has rung since the last call. With `block`, waits until it rings. */
  take(block: boolean): boolean {
    if (block) Atomics.wait(this.shared, RUNG, 0)
    return this.shared[RUNG] === 1 && Atomics.exchange(this.shared, RUNG, 0) === 1
  }

  private move(from: number, to: number): boolean {
    return Atomics.compareExchange(this.shared, STATE, from, to) === from
  }
}
