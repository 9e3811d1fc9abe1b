// The supervisor's ends of a command's pipes and terminal.
import { readSync, writeSync } from 'node:fs'
import { Socket } from 'node:net'
import { setTimeout } from 'node:timers/promises'
import { ReadStream } from 'node:tty'
import { tolerate } from '../model/errors.ts'
import { KiB, MiB } from '../model/units.ts'
import { relay } from '../protocol/relay.ts'

/** The most that a pipe can hold. */
const PIPE_BYTES = 1 * MiB
const RETRY_MS = 5
const scratch = Buffer.allocUnsafe(64 * KiB)

/** Output of a command. */
export class Source {
  private readonly fd: number
  private readonly stream: Socket
  private send: (bytes: Buffer) => Promise<unknown>

  constructor(fd: number, kind: 'pipe' | 'terminal', send: (bytes: Buffer) => Promise<unknown>) {
    this.fd = fd
    this.send = send
    this.stream = kind === 'pipe' ? new Socket({ fd, readable: true, writable: false }) : new ReadStream(fd)
    // A terminal reads EIO once its last user has gone.
    this.stream.on('error', () => this.stream.destroy())
    relay(this.stream, async (bytes) => this.send(bytes))
  }

  get isOpen(): boolean {
    return !this.stream.destroyed
  }

  /** Sends all further output to `keep`, without backpressure. */
  divert(keep: (bytes: Buffer) => void): void {
    this.send = async (bytes) => keep(bytes)
    this.stream.resume()
  }

  /** Sends what has been written, without waiting for the reader. Gives whether more can come. */
  drain(): boolean {
    while (this.isOpen && this.stream.read() !== null);
    for (let total = 0; this.isOpen && total <= PIPE_BYTES; ) {
      // A terminal reads EIO where a pipe reads nothing.
      const length = tolerate(['EAGAIN'], () => tolerate(['EIO'], () => readSync(this.fd, scratch)) ?? 0)
      if (!length) return length === undefined
      void this.send(Buffer.from(scratch.subarray(0, length)))
      total += length
    }
    return this.isOpen
  }

  /** Closes the stream, so the command's next write fails as it would if its reader had exited. */
  close(): void {
    this.stream.destroy()
  }
}

/** Input to a command. `write` resolves once the bytes have been accepted, or can no longer be. */
export interface Sink {
  write(bytes: Buffer): Promise<void>
  end(): void
}

export function pipeSink(fd: number): Sink {
  const stream = new Socket({ fd, readable: false, writable: true })
  stream.on('error', () => stream.destroy())
  return {
    write: (bytes) => new Promise((resolve) => stream.write(bytes, () => resolve())),
    end: () => stream.destroySoon(),
  }
}

/** Input through a terminal's master. Node would block on that, so this polls instead. */
export function terminalSink(master: number, isOpen: () => boolean): Sink {
  let queue = Promise.resolve()
  const write = (bytes: Buffer): Promise<void> => {
    queue = queue.then(async () => {
      for (let at = 0; at < bytes.length && isOpen(); ) {
        const written = tolerate(['EAGAIN', 'EIO'], () => writeSync(master, bytes, at))
        if (written) at += written
        else await setTimeout(RETRY_MS)
      }
    })
    return queue
  }
  const END_OF_FILE = Buffer.of(4)
  return { write, end: () => void write(END_OF_FILE) }
}
