// Receives and answers seccomp notifications. Every traced call waits for this code, which runs with cold CPU caches,
// so it passes plain numbers and allocates nothing.
import { constants } from 'node:os'
import type { BytePath } from '../../model/paths.ts'
import { addressOf, declareNow, errno } from '../libc.ts'
import type { RawCall } from './traced-calls.ts'
import { FLAG_CONTINUE, NOTIF_SEND, type Notification } from './waiting-call.ts'

const ioctl = declareNow('int ioctl(int fd, unsigned long request, long argument)')
const readProcess = declareNow(
  'long process_vm_readv(int pid, long local, long locals, long remote, long remotes, long flags)',
)
const poll = declareNow('int poll(long descriptors, unsigned long count, int timeout)')
const currentCpu = declareNow('int sched_getcpu()')

const NOTIF_RECV = 0xc0502100
const NOTIF_SET_FLAGS = 0x40082104
const SYNC_WAKE_UP = 1
const PAGE = 4096
const PATH_MAX = 4096
const USUAL_PATH = 384

// The kernel's structures lie in one block. These are the positions of their 32-bit words.
const CALL = { start: 0, thread: 2, number: 4, arguments: 8, end: 20 }
const REPLY = { start: 20, error: 24, flags: 25 }
const LOCAL = { start: 26, length: 28 }
const REMOTE = { start: 30, length: 32 }
const MEMORY = 34

/** Receives the calls that the filter reports, one at a time. As a `RawCall`, it represents the latest of them. */
export class Listener implements RawCall {
  readonly fd: number
  private readonly block = Buffer.alloc(4 * MEMORY + PATH_MAX)
  private readonly words = new Int32Array(this.block.buffer)
  private readonly memory = this.block.subarray(4 * MEMORY)
  private readonly address = Number(addressOf(this.block))
  private previousThread = 0
  private previousCpu = 0
  private besideCaller = true

  constructor(fd: number) {
    this.fd = fd
    this.block.writeBigUInt64LE(addressOf(this.memory), 4 * LOCAL.start)
    // Have the listener woken on its caller's core, and hand that core back afterwards. This needs Linux 6.6.
    ioctl(fd, NOTIF_SET_FLAGS, SYNC_WAKE_UP)
  }

  /** Blocks until a call arrives. False if a signal came first, or the caller gave up. */
  receive(): boolean {
    for (let at = CALL.start; at < CALL.end; at++) this.words[at] = 0
    if (ioctl(this.fd, NOTIF_RECV, this.address) !== 0) return false
    // A synchronous wake-up moves the listener to its caller's core. If a new caller did not move it, that caller
    // either found the listener busy or shares a core with the previous one.
    const cpu = currentCpu()
    this.besideCaller = this.thread === this.previousThread || cpu !== this.previousCpu
    this.previousThread = this.thread
    this.previousCpu = cpu
    return true
  }

  /** The calling thread, in this process's pid namespace. */
  get thread(): number {
    return this.word(CALL.thread)
  }

  get number(): number {
    return this.word(CALL.number)
  }

  int(index: number): number {
    return this.word(CALL.arguments + 2 * index)
  }

  isNull(index: number): boolean {
    return this.int(index) === 0 && this.word(CALL.arguments + 2 * index + 1) === 0
  }

  string(index: number): BytePath | undefined {
    // A read that crosses into an unmapped page may fail as a whole, so the first stops at the page's end.
    const toPageEnd = PAGE - (this.int(index) & (PAGE - 1))
    return (
      this.stringWithin(index, Math.min(USUAL_PATH, toPageEnd)) ??
      this.stringWithin(index, toPageEnd) ??
      this.stringWithin(index, PATH_MAX)
    )
  }

  bytesAt(index: number, length: number): Buffer {
    return this.memory.subarray(0, Math.max(0, this.read(index, length)))
  }

  /** What it takes to answer the call later, after others have been received. */
  notification(): Notification {
    return { listener: this.fd, id: Buffer.from(this.block.subarray(0, 8)) }
  }

  /** Lets the kernel carry out the call. */
  proceed(): void {
    this.send(0, FLAG_CONTINUE)
  }

  /** Ends the call without carrying it out: with an errno, or with success for 0. */
  finish(errno: number): void {
    this.send(-errno, 0)
  }

  private word(at: number): number {
    return this.words[at] ?? 0
  }

  private send(error: number, flags: number): void {
    const { words, fd } = this
    words[REPLY.start] = this.word(CALL.start)
    words[REPLY.start + 1] = this.word(CALL.start + 1)
    words[REPLY.error] = error
    words[REPLY.flags] = flags
    // Wake a caller that had to queue on its own core. Otherwise all such callers would crowd onto this one.
    if (!this.besideCaller) ioctl(fd, NOTIF_SET_FLAGS, 0)
    while (ioctl(fd, NOTIF_SEND, this.address + 4 * REPLY.start) !== 0 && errno() === constants.errno.EINTR);
    if (!this.besideCaller) ioctl(fd, NOTIF_SET_FLAGS, SYNC_WAKE_UP)
  }

  private stringWithin(index: number, length: number): BytePath | undefined {
    const { memory } = this
    const got = this.read(index, length)
    for (let end = 0; end < got; end++) if (memory[end] === 0) return memory.toString('latin1', 0, end)
    return undefined
  }

  private read(index: number, length: number): number {
    const { words, address } = this
    words[REMOTE.start] = this.int(index)
    words[REMOTE.start + 1] = this.word(CALL.arguments + 2 * index + 1)
    words[REMOTE.length] = length
    words[LOCAL.length] = length
    return readProcess(this.thread, address + 4 * LOCAL.start, 1, address + 4 * REMOTE.start, 1, 0)
  }
}

/**
 * Waits on two listeners: the usual filter's, and that of the filter which checks run under. Each filter needs its own
 * listener, and a thread can have only one filter with a listener.
 */
export class ListenerPair {
  private readonly listeners: [Listener, Listener]
  private readonly block = Buffer.alloc(16)
  private readonly address = Number(addressOf(this.block))
  private last: 0 | 1 = 0

  constructor(...listeners: [Listener, Listener]) {
    const POLLIN = 1
    this.listeners = listeners
    for (const [at, { fd }] of listeners.entries()) {
      this.block.writeInt32LE(fd, 8 * at)
      this.block.writeInt16LE(POLLIN, 8 * at + 4)
    }
  }

  /**
   * Blocks until a listener has a call, and returns it. They take turns if both have. Undefined if a signal came first.
   */
  ready(): Listener | undefined {
    if (poll(this.address, 2, -1) <= 0) return undefined
    const other = this.last === 0 ? 1 : 0
    if (this.block.readInt16LE(8 * other + 6) !== 0) this.last = other
    return this.listeners[this.last]
  }
}
