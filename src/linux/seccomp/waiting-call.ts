import { constants } from 'node:os'
import { check, close, declare, errno, ioctl, O_CLOEXEC } from '../libc.ts'

const fcntl = declare('int fcntl(int fd, int command, long argument)')

export const FLAG_CONTINUE = 1
export const NOTIF_SEND = 0xc0182101
const NOTIF_ID_VALID = 0x40082102
const NOTIF_ADDFD = 0x40182103
const ADDFD_FLAG_SEND = 2
const F_DUPFD_CLOEXEC = 1030
const { EINTR, EINVAL, ENOENT, ESRCH } = constants.errno

/** One report of a call: the listener that received it, and the id that the kernel gave it. */
export interface Notification {
  listener: number
  id: Buffer
}

/**
 * A traced call that is answered later, while others go on.
 *
 * Before Linux 5.19 any signal interrupts the wait, and the kernel then reports the restarted call under a new id. This
 * object stands for the call across such restarts. An answer that finds the caller away is kept until it is back, so
 * that nothing is asked or carried out twice.
 */
export class WaitingCall {
  /** Whether the call has been answered or abandoned. A later call that looks the same is then a new one. */
  isOver = false
  private notification: Notification
  private postponed: (() => void) | undefined

  constructor(notification: Notification) {
    this.notification = notification
  }

  /** Whether the caller waits at this moment. False once it has been killed, and while it handles a signal. */
  get isWaiting(): boolean {
    return this.request(NOTIF_ID_VALID) === 0
  }

  /** Whether an answer is being kept until the caller is back. */
  get hasAnswer(): boolean {
    return this.postponed !== undefined
  }

  /** Runs `action` once the caller has restarted the call, or has abandoned it. */
  whenBack(action: () => void): void {
    this.postponed = action
  }

  /** Continues with the notification of the restarted call. */
  restartedAs(notification: Notification): void {
    this.notification = notification
    this.runPostponed()
  }

  /** Gives up on a caller that has ended, or that took EINTR for an answer. */
  abandon(): void {
    this.isOver = true
    this.runPostponed()
  }

  /** Lets the kernel carry out the call. If the caller is away, its restarted call is judged afresh. */
  proceed(): void {
    this.request(NOTIF_SEND, 0, 0, 0, FLAG_CONTINUE)
    this.isOver = true
  }

  /** Ends the call with an errno, or with success for 0. */
  finish(error: number): void {
    this.deliver(() => this.request(NOTIF_SEND, 0, 0, -error, 0))
  }

  /** Completes an `open` call by giving the caller a copy of `fd` as its result. */
  finishWith(fd: number, openFlags: number): void {
    // The answer may have to wait, and `fd` may be closed by then.
    const kept = check(fcntl(fd, F_DUPFD_CLOEXEC, 0), 'copy a descriptor')
    const add = (flags: number): number => this.request(NOTIF_ADDFD, flags, kept, 0, openFlags & O_CLOEXEC)
    const send = (): number => {
      if (add(ADDFD_FLAG_SEND) >= 0) return 0
      // Kernels before 5.14 cannot add a descriptor and answer in one go.
      const added = errno() === EINVAL ? add(0) : -1
      if (added >= 0) return this.request(NOTIF_SEND, added, 0, 0, 0)
      return isAway() ? -1 : this.request(NOTIF_SEND, 0, 0, -errno(), 0)
    }
    this.deliver(send, () => close(kept))
  }

  private deliver(send: () => number, afterwards?: () => void): void {
    if (!this.isOver && send() < 0 && isAway()) {
      this.postponed = () => this.deliver(send, afterwards)
      return
    }
    this.isOver = true
    afterwards?.()
  }

  private runPostponed(): void {
    const action = this.postponed
    this.postponed = undefined
    action?.()
  }

  private request(request: number, ...words: number[]): number {
    const { listener, id } = this.notification
    const block = Buffer.concat([id, new Uint8Array(Int32Array.from(words).buffer)])
    for (;;) {
      const result = ioctl(listener, request, block)
      if (result >= 0 || errno() !== EINTR) return result
    }
  }
}

/** Whether the last request failed because the caller no longer waits. */
function isAway(): boolean {
  return errno() === ENOENT || errno() === ESRCH
}
