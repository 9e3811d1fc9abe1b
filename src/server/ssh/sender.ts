// Writes to an SSH channel in order, and no faster than the client reads.
import type { Socket } from 'node:net'
import type { ServerChannel } from 'ssh2'
import type { Stream } from '../../protocol/run.ts'

/**
 * Where the library keeps a write that waits for the client's window. It never clears these, and so would send an old
 * piece of stdout again in place of a waiting piece of stderr.
 */
const NOTHING_WAITS = { _chunk: undefined, _chunkcb: undefined, _chunkErr: undefined, _chunkcbErr: undefined }

export class Sender {
  private readonly channel: ServerChannel
  private readonly socket: Socket
  private readonly closed: AbortSignal
  private queue = Promise.resolve()

  constructor(channel: ServerChannel, socket: Socket, closed: AbortSignal) {
    this.channel = channel
    this.socket = socket
    this.closed = closed
    // A write fails only after the channel has closed, which `closed` reports.
    for (const stream of [channel, channel.stderr]) stream.on('error', () => undefined)
  }

  /** Resolves when these bytes and all earlier ones have been sent, or can no longer be. */
  send(stream: Stream, bytes: Buffer): Promise<void> {
    const { channel, socket } = this
    this.queue = this.queue.then(async () => {
      await this.until((done) => (stream === 'stdout' ? channel : channel.stderr).write(bytes, done))
      Object.assign(channel, NOTHING_WAITS)
      // The library heeds only the window, whose size the client chooses.
      if (socket.writableNeedDrain) await this.until((done) => socket.once('drain', done))
    })
    return this.queue
  }

  flushed(): Promise<void> {
    return this.queue
  }

  private until(begin: (done: () => void) => void): Promise<void> {
    return new Promise((resolve) => {
      if (this.closed.aborted) return resolve()
      const done = (): void => {
        this.closed.removeEventListener('abort', done)
        resolve()
      }
      this.closed.addEventListener('abort', done)
      begin(done)
    })
  }
}
