import type { WebSocket } from 'ws'
import { errorFromJson, PawlError } from '../model/errors.ts'
import { MiB } from '../model/units.ts'
import { type AttachMessage, type AttachOrder, decodeOutput, type OutputEvent } from '../protocol/live.ts'
import type { TerminalSize } from '../protocol/run.ts'
import type { Link } from './link.ts'

const MOST_QUEUED = 64

type Attachable = `${'steps' | 'terminals'}/${string}`

/**
 * A live connection to a command, which yields its output and takes its input. Iterate it only once. If the connection
 * breaks, it reconnects from `offset`, so no output is repeated, and any that was missed is reported as a `gap` event.
 */
export class Attachment implements AsyncIterable<OutputEvent> {
  /** The byte position in the output that iteration has reached. Pass it to a later `attach` to go on from there. */
  offset: number | undefined
  readonly #link: Link
  #path: Attachable
  #socket: Promise<WebSocket> | undefined
  #queue: (OutputEvent | PawlError | 'closed')[] = []
  #wake: (() => void) | undefined
  #isOver = false

  private constructor(link: Link, path: Attachable, offset: number | undefined) {
    this.#link = link
    this.#path = path
    this.offset = offset
  }

  /** @internal */
  static async open(link: Link, path: Attachable, offset: number | undefined): Promise<Attachment> {
    const attachment = new Attachment(link, path, offset)
    attachment.#socket = attachment.#connect()
    await attachment.#socket
    return attachment
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<OutputEvent> {
    try {
      while (!this.#isOver) {
        const event = this.#queue.shift()
        if (event instanceof PawlError) throw event
        if (event === 'closed') this.#socket = this.#reconnect()
        else if (event) {
          if (event.type === 'output') this.offset = event.offset + event.bytes.length
          else if (event.type === 'screen') this.offset = event.offset
          else if (event.type === 'gap') this.offset = event.to
          yield event
          if (event.type === 'exit') return
          continue
        }
        ;(await this.#socket)?.resume()
        if (this.#queue.length === 0 && !this.#isOver) await new Promise<void>((wake) => (this.#wake = wake))
      }
    } finally {
      this.close()
    }
  }

  async write(data: string | Uint8Array): Promise<void> {
    const bytes = Buffer.from(data)
    for (let at = 0; at < bytes.length; at += MiB) await this.#send(bytes.subarray(at, at + MiB))
  }

  /** Closes the command's input. On a terminal this types Ctrl-D. */
  end(): Promise<void> {
    return this.#order({ type: 'end' })
  }

  /** Resizes the command's terminal. If several clients are attached, the latest call sets the size. */
  resize({ rows, columns }: TerminalSize): Promise<void> {
    return this.#order({ type: 'resize', rows, columns })
  }

  /** Sends the command a signal, by the number that it has on Linux. */
  signal(signal: number): Promise<void> {
    return this.#order({ type: 'signal', signal })
  }

  /** Detaches from the command, which keeps running. */
  close(): void {
    this.#isOver = true
    this.#wake?.()
    // Resume the socket in case it was paused, because closing has to read the daemon's close frame.
    this.#socket?.then(
      (socket) => [socket.close(), socket.resume()],
      () => undefined,
    )
  }

  #order(order: AttachOrder): Promise<void> {
    return this.#send(JSON.stringify(order))
  }

  async #send(data: string | Buffer): Promise<void> {
    const socket = await this.#socket
    await new Promise<void>((sent, failed) =>
      socket?.send(data, (error) => (error ? failed(this.#link.connection.lost(error)) : sent())),
    )
  }

  async #connect(): Promise<WebSocket> {
    const socket = await this.#link.connection.webSocket(`GET ${this.#link.base}/${this.#path}/attach`, {
      offset: this.offset,
    })
    const add = (item: OutputEvent | PawlError | 'closed'): void => {
      if (this.#queue.push(item) > MOST_QUEUED) socket.pause()
      this.#wake?.()
    }
    socket.on('close', () => add('closed'))
    socket.on('message', (data: Buffer, isBinary) => {
      const message = isBinary ? decodeOutput(data) : (JSON.parse(data.toString()) as AttachMessage)
      // Reconnect by step number, because a terminal's name can be reused for another command.
      if (message.type === 'attached') this.#path = `steps/${message.step}`
      else add(message.type === 'error' ? errorFromJson(message.error) : message)
    })
    socket.resume()
    return socket
  }

  #reconnect(): Promise<WebSocket> {
    const { connection } = this.#link
    return connection.patiently(() =>
      connection.isClosed || this.#isOver
        ? Promise.reject(new PawlError('aborted', 'the connection was closed'))
        : this.#connect(),
    )
  }
}
