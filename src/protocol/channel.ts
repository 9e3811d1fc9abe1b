// Calls in both directions over one byte stream. A frame is two lengths, a JSON header and raw bytes.
import type { Duplex } from 'node:stream'
import { type ErrorJson, errorFromJson, PawlError, toPawlError } from '../model/errors.ts'
import { MiB } from '../model/units.ts'

/** Methods by name. A parameter or result may have a `bytes` field, which travels raw. */
export type Methods<T> = { [name in keyof T]: (parameters: never) => unknown }
export type Handlers<T extends Methods<T>> = {
  [name in keyof T]: (parameters: Parameters<T[name]>[0]) => ReturnType<T[name]> | Promise<ReturnType<T[name]>>
}

interface Header {
  id: number
  /** Absent in a reply. */
  method?: string
  value?: unknown
  hasBytes?: boolean
  error?: ErrorJson
}

const PREFIX = 8
const MAX_FRAME = 500 * MiB

export class Channel<Remote extends Methods<Remote>, Local extends Methods<Local>> {
  readonly closed: Promise<void>
  private readonly stream: Duplex
  private readonly handlers: Handlers<Local>
  private readonly peer: string
  private readonly waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>()
  private received: Buffer[] = []
  private length = 0
  private needed = PREFIX
  private lastId = 0

  /** `peer` names the other end in errors. */
  constructor(stream: Duplex, peer: string, handlers: Handlers<Local>) {
    this.stream = stream
    this.peer = peer
    this.handlers = handlers
    stream.on('data', (data: Buffer) => this.receive(data))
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

  /** A call whose outcome does not matter. Settles when it has been handled or never will be. */
  tell<M extends keyof Remote & string>(method: M, value: Parameters<Remote[M]>[0]): Promise<unknown> {
    return this.call(method, value).catch(() => undefined)
  }

  close(): void {
    this.stream.destroy()
  }

  private lost(): PawlError {
    return new PawlError('unavailable', `lost the connection to ${this.peer}`, {
      hint: 'finished steps are safe; see where things stand with `pawl status`',
    })
  }

  private send(header: Header, value: unknown): void {
    if (!this.stream.writable) return
    const { bytes } = (value ?? {}) as { bytes?: unknown }
    const body = bytes instanceof Uint8Array ? bytes : undefined
    const json = JSON.stringify({
      ...header,
      value: body ? { ...(value as object), bytes: 0 } : value,
      hasBytes: body && true,
    })
    const head = Buffer.allocUnsafe(PREFIX + Buffer.byteLength(json))
    head.writeUInt32BE(head.write(json, PREFIX), 0)
    head.writeUInt32BE(body?.length ?? 0, 4)
    this.stream.cork()
    this.stream.write(head)
    if (body?.length) this.stream.write(body)
    this.stream.uncork()
  }

  private receive(data: Buffer): void {
    this.received.push(data)
    this.length += data.length
    if (this.length < this.needed) return
    let rest = this.received.length === 1 ? data : Buffer.concat(this.received)
    for (this.needed = PREFIX; rest.length >= PREFIX; this.needed = PREFIX) {
      const bodyAt = PREFIX + rest.readUInt32BE(0)
      this.needed = bodyAt + rest.readUInt32BE(4)
      if (rest.length < this.needed && this.needed <= MAX_FRAME) break
      const header = this.needed > MAX_FRAME ? undefined : parseHeader(rest.toString('utf8', PREFIX, bodyAt))
      if (!header) {
        this.close()
        return
      }
      const bytes = rest.subarray(bodyAt, this.needed)
      rest = rest.subarray(this.needed)
      void this.dispatch(header, header.hasBytes ? { ...(header.value as object), bytes } : header.value)
    }
    this.received = rest.length > 0 ? [rest] : []
    this.length = rest.length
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
      this.send({ id }, await this.handlers[method as keyof Local](value as never))
    } catch (failure) {
      this.send({ id, error: toPawlError(failure).toJSON() }, undefined)
    }
  }
}

function parseHeader(text: string): Header | undefined {
  try {
    const header = JSON.parse(text) as Header | null
    return typeof header?.id === 'number' ? header : undefined
  } catch {
    return undefined
  }
}
