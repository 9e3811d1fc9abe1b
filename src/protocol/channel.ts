// Calls in both directions over one byte stream. A frame is two lengths, a JSON header and raw bytes.
import type { Duplex } from 'node:stream'
import { type ErrorJson, errorFromJson, errorToJson, PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { MiB } from '../model/units.ts'

/**
 * Methods by name. A parameter or result may have a `bytes` field, which is sent raw instead of as JSON, or a `pieces`
 * field, a list of buffers that is sent raw and is not copied into one.
 */
export type Methods<T> = { [name in keyof T]: (parameters: never) => unknown }
export type Handlers<T extends Methods<T>> = {
  [name in keyof T]: (parameters: Parameters<T[name]>[0]) => ReturnType<T[name]> | Promise<ReturnType<T[name]>>
}

interface Header {
  id: number
  /** Absent in a reply. */
  method?: string
  value?: unknown
  raw?: 'bytes' | 'pieces' | undefined
  error?: ErrorJson
}

const PREFIX = 8
/** The id of a call that wants no reply. */
const UNANSWERED = 0
const MAX_FRAME = 500 * MiB

export class Channel<Remote extends Methods<Remote>, Local extends Methods<Local>> {
  readonly closed: Promise<void>
  /** Hears of each failed handler and each failed `tell`. `isSent` says that the peer gets the error as its reply. */
  onFailure: ((method: string, failure: unknown, isSent: boolean) => void) | undefined
  private readonly stream: Duplex
  private readonly handlers: Handlers<Local>
  private readonly peer: string
  private readonly maxFrame: number
  private readonly waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>()
  private readonly received: Buffer[] = []
  private length = 0
  /** The lengths of the next frame's header and body, once its prefix has arrived. */
  private next: [number, number] | undefined
  private lastId = 0

  /** `peer` names the other end in errors. A frame larger than `maxFrame` closes the channel. */
  constructor(stream: Duplex, peer: string, handlers: Handlers<Local>, maxFrame = MAX_FRAME) {
    this.maxFrame = maxFrame
    this.stream = stream
    this.peer = peer
    this.handlers = handlers
    stream.on('data', (data: Buffer) => this.receive(data))
    // Closing rejects every call that waits, and every later one.
    stream.on('error', () => stream.destroy())
    stream.on('end', () => stream.destroy())
    this.closed = new Promise((resolve) => {
      stream.on('close', () => {
        for (const { reject } of this.waiting.values()) reject(this.lost())
        this.waiting.clear()
        resolve()
      })
    })
  }

  get isOpen(): boolean {
    return !this.stream.destroyed
  }

  call<M extends keyof Remote & string>(method: M, value: Parameters<Remote[M]>[0]): Promise<ReturnType<Remote[M]>> {
    if (!this.isOpen) return Promise.reject(this.lost())
    const id = ++this.lastId
    return new Promise((resolve, reject) => {
      this.waiting.set(id, { resolve: resolve as (value: unknown) => void, reject })
      this.send({ id, method }, value)
    })
  }

  /** Makes a call whose failure goes only to `onFailure`. Resolves when the peer has handled it, or the channel has closed. */
  tell<M extends keyof Remote & string>(method: M, value: Parameters<Remote[M]>[0]): Promise<unknown> {
    return this.call(method, value).catch((failure) => void (this.isOpen && this.onFailure?.(method, failure, false)))
  }

  /** Like `tell`, for a caller that does not wait. The peer sends no reply, which saves both ends a wake-up. */
  notify<M extends keyof Remote & string>(method: M, value: Parameters<Remote[M]>[0]): void {
    this.send({ id: UNANSWERED, method }, value)
  }

  close(): void {
    this.stream.destroy()
  }

  private lost(): PawlError {
    if (this.stream.errored instanceof PawlError) return this.stream.errored
    return new PawlError('unavailable', `lost the connection to ${this.peer}`, {
      hint: prose`finished steps are safe; see where things stand with ${cli`status`}`,
    })
  }

  private send(header: Header, value: unknown): void {
    if (!this.stream.writable) return
    const { bytes, pieces } = (value ?? {}) as { bytes?: unknown; pieces?: Buffer[] }
    const raw = bytes instanceof Uint8Array ? 'bytes' : pieces && 'pieces'
    const body = bytes instanceof Uint8Array ? [bytes] : (pieces ?? [])
    const json = JSON.stringify({ ...header, value: raw ? { ...(value as object), [raw]: 0 } : value, raw })
    const head = Buffer.allocUnsafe(PREFIX + Buffer.byteLength(json))
    head.writeUInt32BE(head.write(json, PREFIX), 0)
    head.writeUInt32BE(
      body.reduce((sum, { length }) => sum + length, 0),
      4,
    )
    this.stream.cork()
    for (const part of [head, ...body]) if (part.length > 0) this.stream.write(part)
    this.stream.uncork()
  }

  private receive(data: Buffer): void {
    this.received.push(data)
    this.length += data.length
    while (this.isOpen && this.length >= (this.next ? this.next[0] + this.next[1] : PREFIX)) {
      if (!this.next) {
        const prefix = whole(this.take(PREFIX))
        this.next = [prefix.readUInt32BE(0), prefix.readUInt32BE(4)]
        if (this.next[0] + this.next[1] > this.maxFrame) this.close()
        continue
      }
      const [header, body] = [parseHeader(whole(this.take(this.next[0])).toString()), this.take(this.next[1])]
      this.next = undefined
      const raw = header?.raw === 'pieces' ? { pieces: body } : header?.raw && { bytes: whole(body) }
      if (header) void this.dispatch(header, raw ? { ...(header.value as object), ...raw } : header.value)
      else this.close()
    }
  }

  private take(length: number): Buffer[] {
    const taken: Buffer[] = []
    this.length -= length
    for (let left = length, first = this.received[0]; first && left > 0; first = this.received[0]) {
      taken.push(first.subarray(0, left))
      if (first.length > left) this.received[0] = first.subarray(left)
      else this.received.shift()
      left -= first.length
    }
    return taken
  }

  private async dispatch({ id, method, error }: Header, value: unknown): Promise<void> {
    if (method === undefined) {
      if (error) this.waiting.get(id)?.reject(errorFromJson(error))
      else this.waiting.get(id)?.resolve(value)
      this.waiting.delete(id)
      return
    }
    try {
      if (!Object.hasOwn(this.handlers, method)) throw new PawlError('invalid', `unknown call ${method}`)
      const result = await this.handlers[method as keyof Local](value as never)
      if (id !== UNANSWERED) this.send({ id }, result)
    } catch (failure) {
      this.onFailure?.(method, failure, id !== UNANSWERED)
      if (id !== UNANSWERED) this.send({ id, error: errorToJson(failure) }, undefined)
    }
  }
}

function whole(pieces: Buffer[]): Buffer {
  return (pieces.length === 1 && pieces[0]) || Buffer.concat(pieces)
}

function parseHeader(text: string): Header | undefined {
  try {
    const header = JSON.parse(text) as Header | null
    const isSound = typeof header?.id === 'number' && (!header.error || typeof header.error.message === 'string')
    return isSound && (!header.raw || isRecord(header.value)) ? header : undefined
  } catch {
    return undefined
  }
}

function isRecord(value: unknown): boolean {
  return typeof value === 'object' && !Array.isArray(value)
}
