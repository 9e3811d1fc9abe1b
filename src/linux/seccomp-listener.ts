import { readSync, writeSync } from 'node:fs'
import type { BytePath } from '../model/paths.ts'
import { addressOf, check, declare, ioctl, O_CLOEXEC } from './libc.ts'
import type { RawCall } from './traced-calls.ts'

const poll = declare('int poll(void *fds, unsigned long count, int timeout)')
const eventfd = declare('int eventfd(unsigned int value, int flags)')
const ioctlWithNumber = declare('int ioctl(int fd, unsigned long request, long argument)')
const readProcess = declare(
  'long process_vm_readv(int pid, const void *local, long locals, const void *remote, long remotes, long flags)',
)

const NOTIF_RECV = 0xc0502100
const NOTIF_SEND = 0xc0182101
const NOTIF_SET_FLAGS = 0x40082104
const SYNC_WAKE_UP = 1
/** Callers count as working side by side for this long after they last took turns. */
const PARALLEL_MS = 500
const POLLIN = 1
const PAGE = 4096
const PATH_MAX = 4096
const USUAL_PATH = 384

/** A descriptor by which another thread interrupts `Listener.wait`. */
export function makeDoorbell(): number {
  return check(eventfd(0, O_CLOEXEC), 'eventfd')
}

export function ring(doorbell: number): void {
  writeSync(doorbell, new Uint8Array(BigUint64Array.of(1n).buffer))
}

/** Receives the calls that the filter announces, one at a time, and is itself the call last received. */
export class Listener implements RawCall {
  private readonly fd: number
  private readonly doorbell: number
  private readonly polled = Buffer.alloc(16)
  private readonly call = Buffer.alloc(80)
  private readonly reply = Buffer.alloc(24)
  private readonly memory = Buffer.alloc(PATH_MAX)
  private readonly local = Buffer.alloc(16)
  private readonly remote = Buffer.alloc(16)
  private recent: number[] = []
  private parallelUntil = 0
  private direct = false

  constructor(fd: number, doorbell: number) {
    this.fd = fd
    this.doorbell = doorbell
    ;[doorbell, fd].forEach((descriptor, index) => {
      this.polled.writeInt32LE(descriptor, index * 8)
      this.polled.writeInt16LE(POLLIN, index * 8 + 4)
    })
    this.local.writeBigUInt64LE(addressOf(this.memory))
  }

  /** Blocks until the doorbell rings or, unless `holding`, a call arrives. */
  wait(holding: boolean): 'call' | 'doorbell' {
    for (;;) {
      if (poll(this.polled, holding ? 1 : 2, -1) <= 0) continue
      if (this.polled.readInt16LE(6) & POLLIN) {
        readSync(this.doorbell, Buffer.alloc(8))
        return 'doorbell'
      }
      this.call.fill(0)
      // Fails if the caller was killed or interrupted in the meantime.
      if (ioctl(this.fd, NOTIF_RECV, this.call) !== 0) continue
      this.chooseWakeUp()
      return 'call'
    }
  }

  /**
   * Handing the CPU straight from caller to listener and back is quickest for one caller, but crowds several onto
   * one core. Kernels before 6.6 cannot do it.
   */
  private chooseWakeUp(): void {
    const { thread, recent } = this
    const now = performance.now()
    if (thread !== recent[0]) {
      if (recent.includes(thread)) this.parallelUntil = now + PARALLEL_MS
      this.recent = [thread, ...recent.slice(0, 3)]
    }
    const direct = now > this.parallelUntil
    if (direct !== this.direct) ioctlWithNumber(this.fd, NOTIF_SET_FLAGS, direct ? SYNC_WAKE_UP : 0)
    this.direct = direct
  }

  /** The calling thread, in this process's pid namespace. */
  get thread(): number {
    return this.call.readUInt32LE(8)
  }

  get number(): number {
    return this.call.readInt32LE(16)
  }

  int(index: number): number {
    return this.call.readInt32LE(32 + index * 8)
  }

  isNull(index: number): boolean {
    return this.int(index) === 0 && this.call.readInt32LE(36 + index * 8) === 0
  }

  string(index: number): BytePath | undefined {
    // A read that crosses into an unmapped page may fail as a whole, so the first stops at the page's end.
    const toPageEnd = PAGE - (this.int(index) & (PAGE - 1))
    for (const length of [Math.min(USUAL_PATH, toPageEnd), toPageEnd, PATH_MAX]) {
      const got = this.read(index, length)
      if (got <= 0) return undefined
      const end = this.memory.indexOf(0)
      if (end >= 0 && end < got) return this.memory.toString('latin1', 0, end)
    }
    return undefined
  }

  intAt(index: number): number | undefined {
    return this.read(index, 4) === 4 ? this.memory.readInt32LE() : undefined
  }

  /** Lets the kernel carry out the call. */
  proceed(): void {
    const FLAG_CONTINUE = 1
    this.send(0, FLAG_CONTINUE)
  }

  /** Ends the call without carrying it out: with an errno, or with success for 0. */
  finish(errno: number): void {
    this.send(-errno, 0)
  }

  private send(error: number, flags: number): void {
    this.reply.writeInt32LE(this.call.readInt32LE(0), 0)
    this.reply.writeInt32LE(this.call.readInt32LE(4), 4)
    this.reply.writeInt32LE(error, 16)
    this.reply.writeUInt32LE(flags, 20)
    ioctl(this.fd, NOTIF_SEND, this.reply)
  }

  private read(index: number, length: number): number {
    this.remote.writeInt32LE(this.int(index), 0)
    this.remote.writeInt32LE(this.call.readInt32LE(36 + index * 8), 4)
    this.remote.writeUInt32LE(length, 8)
    this.local.writeUInt32LE(length, 8)
    return readProcess(this.thread, this.local, 1, this.remote, 1, 0)
  }
}
