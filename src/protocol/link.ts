// Carries a byte stream between the daemon and a guest over a serial port. A port has no connections, so a guest that
// is reattached or restored may be halfway through a message. The stream therefore travels in packets, which lets a new
// daemon reset both ends to a clean state.
import { randomBytes } from 'node:crypto'
import { Duplex } from 'node:stream'
import { KiB } from '../model/units.ts'

/** A packet is its type, its length in two bytes, its payload and `END`. Zeros between packets mean nothing. */
const PACKET = { data: 1, reset: 2, hush: 3, speak: 4 } as const
const HEAD = 3
const MOST_PAYLOAD = 8 * KiB
const END = 0xff
const NOTHING = Buffer.alloc(0)
/** Zeros that pad out any truncated packet. The packet then lacks its `END`, so the receiver drops it. */
const FILLER = Buffer.alloc(HEAD + MOST_PAYLOAD + 1)

type Send = (bytes: Buffer, sent: () => void) => void

function encode(type: number, payload: Buffer = NOTHING): Buffer {
  const count = Math.max(1, Math.ceil(payload.length / MOST_PAYLOAD))
  const packets = Buffer.allocUnsafe(payload.length + count * (HEAD + 1))
  for (let from = 0, at = 0; at < packets.length; from += MOST_PAYLOAD) {
    const part = payload.subarray(from, from + MOST_PAYLOAD)
    packets[at] = type
    packets.writeUInt16LE(part.length, at + 1)
    at += HEAD + part.copy(packets, at + HEAD)
    packets[at++] = END
  }
  return packets
}

/** Passes each complete packet to `take`, and returns the bytes that are left over. */
function decode(bytes: Buffer, take: (type: number, payload: Buffer) => void): Buffer {
  for (let at = 0; ; ) {
    while (bytes[at] === 0) at++
    const end = at + HEAD > bytes.length ? bytes.length : at + HEAD + bytes.readUInt16LE(at + 1)
    // Only noise can claim such a length, and `FILLER` would be too short to complete that packet.
    if (at + HEAD <= bytes.length && end - at - HEAD > MOST_PAYLOAD) {
      at++
      continue
    }
    if (end >= bytes.length) return bytes.subarray(at)
    if (bytes[end] === END) take(bytes[at] ?? 0, bytes.subarray(at + HEAD, end))
    at = end + 1
  }
}

/** One connection over the link. Writes wait while it has no `send`. */
class Connection extends Duplex {
  private send: Send | undefined
  private waiting: (() => void) | undefined

  sendThrough(send: Send | undefined): void {
    const { waiting } = this
    this.send = send
    if (!send) return
    this.waiting = undefined
    waiting?.()
  }

  override _read(): void {
    // The channel consumes all incoming data, and applies back-pressure through its acknowledgements.
  }

  override _writev(writes: { chunk: Buffer }[], done: () => void): void {
    if (this.send) this.send(encode(PACKET.data, Buffer.concat(writes.map(({ chunk }) => chunk))), done)
    else this.waiting = () => this._writev(writes, done)
  }
}

/** The daemon's end of the link. Its stream can outlive the port, so its users do not notice a guest hibernating. */
export class HostLink {
  readonly stream = new Connection()
  private port: Duplex | undefined
  private isOpen = false
  private onHushed: (() => void) | undefined

  /** Starts to use a port. Resumes the stream that `hush` paused, or else resets the link. */
  attach(port: Duplex): void {
    const greeting = encode(PACKET.reset, randomBytes(16))
    let rest: Buffer = NOTHING
    this.port = port
    port.on('data', (data: Buffer) => {
      rest = rest.length > 0 ? Buffer.concat([rest, data]) : data
      if (!this.isOpen) {
        // Bytes before the echo of the greeting were meant for an earlier connection.
        const echo = rest.indexOf(greeting)
        rest = rest.subarray(echo < 0 ? -greeting.length : echo + greeting.length)
        this.isOpen = echo >= 0
      }
      if (this.isOpen) rest = decode(rest, (type, payload) => this.take(type, payload))
    })
    port.write(this.isOpen ? encode(PACKET.speak) : Buffer.concat([FILLER, greeting]))
    this.flow()
  }

  /** Pauses the link until `speak` or `attach`. Resolves once no data is in flight in either direction. */
  hush(): Promise<void> {
    this.stream.sendThrough(undefined)
    this.port?.write(encode(PACKET.hush))
    return new Promise((resolve) => {
      this.onHushed = resolve
    })
  }

  speak(): void {
    this.port?.write(encode(PACKET.speak))
    this.flow()
  }

  private flow(): void {
    this.stream.sendThrough((bytes, sent) => this.port?.write(bytes, () => sent()))
  }

  private take(type: number, payload: Buffer): void {
    if (type === PACKET.data) this.stream.push(payload)
    else if (type === PACKET.hush) this.onHushed?.()
  }
}

/** The guest's end of the link. `send` must deliver its bytes in order. */
export class GuestLink {
  private readonly send: Send
  private readonly accept: (stream: Duplex) => void
  private connection: Connection | undefined
  private rest: Buffer = NOTHING

  constructor(send: Send, accept: (stream: Duplex) => void) {
    this.send = send
    this.accept = accept
  }

  /** Takes bytes from the port. `data` is not copied, so the caller must not reuse it. */
  receive(data: Buffer): void {
    const bytes = this.rest.length > 0 ? Buffer.concat([this.rest, data]) : data
    this.rest = decode(bytes, (type, payload) => this.take(type, payload))
  }

  private take(type: number, payload: Buffer): void {
    if (type === PACKET.data) this.connection?.push(payload)
    else this.connection?.sendThrough(type === PACKET.speak ? this.send : undefined)
    if (type === PACKET.hush || type === PACKET.reset) this.send(encode(type, payload), () => undefined)
    if (type !== PACKET.reset) return
    this.connection?.destroy()
    this.connection = new Connection()
    this.connection.sendThrough(this.send)
    this.accept(this.connection)
  }
}
