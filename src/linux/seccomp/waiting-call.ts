import { constants } from 'node:os'
import { errno, ioctl, O_CLOEXEC } from '../libc.ts'

export const FLAG_CONTINUE = 1
export const NOTIF_SEND = 0xc0182101
const NOTIF_ID_VALID = 0x40082102
const NOTIF_ADDFD = 0x40182103

/** A traced call that is answered later, while others go on. */
export class WaitingCall {
  private readonly listener: number
  private readonly id: Buffer

  constructor(listener: number, id: Buffer) {
    this.listener = listener
    this.id = id
  }

  /** Whether the call still waits. False once its caller has been killed or interrupted. */
  get isWaiting(): boolean {
    return this.request(NOTIF_ID_VALID) === 0
  }

  proceed(): void {
    this.request(NOTIF_SEND, 0, 0, 0, FLAG_CONTINUE)
  }

  finish(error: number): void {
    this.request(NOTIF_SEND, 0, 0, -error, 0)
  }

  /** Completes an `open` call by giving the caller a copy of `fd` as its result. */
  finishWith(fd: number, openFlags: number): void {
    // Kernels before 5.14 cannot add a descriptor and answer in one go, and two steps work everywhere.
    const added = this.request(NOTIF_ADDFD, 0, fd, 0, openFlags & O_CLOEXEC)
    if (added < 0) this.finish(errno())
    else this.request(NOTIF_SEND, added, 0, 0, 0)
  }

  private request(request: number, ...words: number[]): number {
    const block = Buffer.concat([this.id, new Uint8Array(Int32Array.from(words).buffer)])
    for (;;) {
      const result = ioctl(this.listener, request, block)
      if (result >= 0 || errno() !== constants.errno.EINTR) return result
    }
  }
}
