// Byte streams that share a channel, each with its own back-pressure.

import { Duplex } from 'node:stream'
import { PawlError } from '../model/errors.ts'
import { KiB } from '../model/units.ts'
import { noteSpent } from './spent-buffers.ts'

/** How many frames may be in flight. Later writes are batched, so a busy tunnel sends few, large frames. */
const WINDOW = 3
const BUFFER_BYTES = 512 * KiB

export interface TunnelCalls {
  /** Carries a tunnel's data. An empty `pieces` ends the stream. The reply lets the sender go on. */
  carry(parameters: { id: number; pieces: Buffer[] }): void
  hangUp(parameters: { id: number }): void
}

interface Peer {
  readonly closed: Promise<void>
  tell<M extends keyof TunnelCalls>(method: M, value: Parameters<TunnelCalls[M]>[0]): Promise<unknown>
}

export class Tunnels {
  private readonly ends = new Map<
    number,
    { stream: Duplex; unacknowledged: (() => void)[]; onData: (() => void) | undefined }
  >()
  /** How many frames of data have been carried, in both directions. */
  carried = 0
  private bytes = { sent: 0, received: 0 }
  private readonly uncounted = new WeakSet<Duplex>()
  private peer: Peer | undefined
  private lastId: number

  /** One side takes the odd ids and the other the even ones. */
  constructor(ids: 'odd' | 'even') {
    this.lastId = ids === 'odd' ? 1 : 0
  }

  readonly handlers = {
    carry: ({ id, pieces }: { id: number; pieces: Buffer[] }): Promise<void> | undefined => {
      const end = this.ends.get(id)
      noteSpent(pieces)
      this.carried++
      if (!end || !this.uncounted.has(end.stream)) for (const { length } of pieces) this.bytes.received += length
      if (pieces.length === 0) end?.stream.push(null)
      else end?.onData?.()
      if (!end || pieces.reduce((_, piece) => end.stream.push(piece), true)) return undefined
      return new Promise((acknowledge) => end.unacknowledged.push(acknowledge))
    },
    hangUp: ({ id }: { id: number }): void =>
      void this.ends.get(id)?.stream.destroy(new Error('the connection was reset')),
  }

  use(peer: Peer): void {
    this.peer = peer
    void peer.closed.then(() => this.hangUpAll())
  }

  hangUpAll(): void {
    for (const id of this.ends.keys()) this.handlers.hangUp({ id })
  }

  /** The bytes that this side has sent and received since the last call. */
  takeByteCounts(): { sent: number; received: number } {
    const { bytes } = this
    this.bytes = { sent: 0, received: 0 }
    return bytes
  }

  /** Leaves a tunnel out of the byte counts. */
  leaveUncounted(stream: Duplex): void {
    this.uncounted.add(stream)
  }

  get size(): number {
    return this.ends.size
  }

  nextId(): number {
    this.lastId += 2
    return this.lastId
  }

  /**
   * Opens this side's end of a tunnel. Both sides open the same id, starting with the side that chose it. `onData` is
   * called when the other side has sent data.
   */
  open(id: number, onWrite?: () => void, onData?: () => void): Duplex {
    const { peer } = this
    const unacknowledged: (() => void)[] = []
    const acknowledge = (): void => {
      for (const each of unacknowledged.splice(0)) each()
    }
    let underWay = 0
    let blocked: (() => void) | undefined
    const stream = new Duplex({
      read: acknowledge,
      highWaterMark: BUFFER_BYTES,
      writev: (writes, done) => {
        const pieces = writes.flatMap(({ chunk }): Buffer[] => (chunk.length > 0 ? [chunk] : []))
        if (pieces.length === 0) return done()
        noteSpent(pieces)
        this.carried++
        if (!this.uncounted.has(stream)) for (const { length } of pieces) this.bytes.sent += length
        onWrite?.()
        void peer?.tell('carry', { id, pieces }).then(() => {
          const waiting = blocked
          underWay--
          blocked = undefined
          waiting?.()
        })
        if (++underWay < WINDOW) done()
        else blocked = done
      },
      final: (done) => {
        void peer?.tell('carry', { id, pieces: [] })
        done()
      },
      destroy: (error, done) => {
        this.ends.delete(id)
        acknowledge()
        if (!stream.readableEnded || !stream.writableFinished) void peer?.tell('hangUp', { id })
        done(error)
      },
    })
    if (this.ends.has(id)) throw new PawlError('invalid', `tunnel ${id} is open already`)
    this.ends.set(id, { stream, unacknowledged, onData })
    // An error closes the stream, and the program at the other end sees that.
    return stream.on('error', () => undefined)
  }
}

/** Pipes two streams into each other, including the end of data. If one breaks off, the other is destroyed. */
export function join(a: Duplex, b: Duplex): void {
  for (const [from, to] of [
    [a, b],
    [b, a],
  ] as const) {
    const breakOff = (): void => void (from.readableEnded && from.writableFinished ? undefined : to.destroy())
    from
      .on('error', () => undefined)
      .on('close', breakOff)
      .pipe(to)
    if (from.destroyed) breakOff()
  }
}
