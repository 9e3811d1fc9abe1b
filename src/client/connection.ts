import { type ClientRequest, type IncomingMessage, type RequestOptions, request } from 'node:http'
import type { Duplex } from 'node:stream'
import { type ErrorJson, errorFromJson, PawlError } from '../model/errors.ts'
import { RUN_PROTOCOL } from '../protocol/api.ts'
import { connectTo, INSIDE, pawlHome } from '../protocol/home.ts'
import { dialDaemon, ownWorkspace } from './local.ts'

export interface ConnectOptions {
  /** A daemon on TCP. By default `PAWL_URL`, and without that this user's own, which is started if need be. */
  url?: string | undefined
  /** By default `PAWL_TOKEN`. */
  token?: string | undefined
  /** The data directory of the local daemon. By default `PAWL_HOME`. */
  home?: string | undefined
}

type Method = 'GET' | 'POST' | 'DELETE'

/** HTTP to one daemon. Each request has a connection of its own, so a restart of the daemon breaks nothing. */
export class Connection {
  readonly url: URL | undefined
  readonly home: string
  /** The workspace that this process runs in. Its daemon takes it for an agent. */
  readonly inside: string | undefined
  private readonly headers: Record<string, string>
  private readonly sockets = new Set<Duplex>()

  constructor(client: 'cli' | 'sdk', options: ConnectOptions = {}) {
    const { url = options.home ? undefined : process.env.PAWL_URL, token = process.env.PAWL_TOKEN } = options
    if (url && !(URL.canParse(url) && /^https?:\/\//i.test(url))) {
      throw new PawlError('invalid', `${JSON.stringify(url)} is no http or https URL`, {
        hint: 'correct PAWL_URL, or unset it to use the local daemon',
      })
    }
    this.url = url ? new URL(url) : undefined
    this.home = pawlHome({ ...process.env, ...(options.home && { PAWL_HOME: options.home }) })
    this.inside = this.url ? undefined : ownWorkspace(options.home || process.env.PAWL_HOME)
    this.headers = { 'pawl-client': client, ...(url && token && { authorization: `Bearer ${token}` }) }
  }

  /** Whether there is a daemon. It starts none. */
  async isUp(): Promise<boolean> {
    if (this.url || this.inside) return true
    return (await dialDaemon(this.home, false))?.destroy() !== undefined
  }

  async json<T>(method: Method, path: string, body?: object): Promise<T> {
    return JSON.parse((await this.bytes(method, path, body)).bytes.toString()) as T
  }

  async bytes(
    method: Method,
    path: string,
    body?: object,
  ): Promise<{ bytes: Buffer; headers: IncomingMessage['headers'] }> {
    const data = Buffer.from(body ? JSON.stringify(body) : '')
    const outgoing = await this.open(method, path, {
      'content-type': 'application/json',
      'content-length': data.length,
    })
    return new Promise((resolve, reject) => {
      outgoing.on('error', (cause) => reject(this.lost(cause)))
      outgoing.on('response', (response) =>
        this.read(response).then((bytes) => resolve({ bytes, headers: response.headers }), reject),
      )
      outgoing.end(data)
    })
  }

  /** The values of an answer that goes on, one to a line. It ends when `signal` says so. */
  async *lines<T>(path: string, signal?: AbortSignal): AsyncGenerator<T> {
    const outgoing = await this.open('GET', path, {})
    const hangUp = (): void => void outgoing.destroy()
    signal?.addEventListener('abort', hangUp)
    try {
      const response = await new Promise<IncomingMessage>((resolve, reject) =>
        outgoing.on('error', reject).on('response', resolve).end(),
      )
      if (response.statusCode !== 200) await this.read(response)
      let rest = ''
      for await (const text of response.setEncoding('utf8')) {
        const lines = (rest + text).split('\n')
        rest = lines.pop() ?? ''
        for (const line of lines) if (!signal?.aborted) yield JSON.parse(line) as T
      }
    } catch (cause) {
      if (!signal?.aborted) throw cause instanceof PawlError ? cause : this.lost(cause as Error)
    } finally {
      hangUp()
    }
  }

  async upgrade(path: string): Promise<Duplex> {
    const outgoing = await this.open('GET', path, { connection: 'Upgrade', upgrade: RUN_PROTOCOL })
    return new Promise((resolve, reject) => {
      outgoing.on('error', (cause) => reject(this.lost(cause)))
      outgoing.on('response', (response) =>
        this.read(response).then(() => reject(this.lost(new Error('no upgrade'))), reject),
      )
      outgoing.on('upgrade', (_, socket) => resolve(socket))
      outgoing.end()
    })
  }

  close(): void {
    for (const socket of this.sockets) socket.destroy()
  }

  private async open(method: Method, path: string, headers: RequestOptions['headers']): Promise<ClientRequest> {
    const { url } = this
    const options: RequestOptions = {
      method,
      path: `${url?.pathname.replace(/\/$/, '') ?? ''}/v1${path}`,
      headers: { ...this.headers, ...headers },
    }
    const socket = url ? undefined : await (this.inside ? connectTo(INSIDE.api) : dialDaemon(this.home, true))
    const send = url?.protocol === 'https:' ? (await import('node:https')).request : request
    const outgoing = url
      ? send(url, { ...options, agent: false })
      : request({ ...options, createConnection: () => socket })
    return outgoing.on('socket', (opened) => {
      this.sockets.add(opened)
      opened.once('close', () => this.sockets.delete(opened))
    })
  }

  private async read(response: IncomingMessage): Promise<Buffer> {
    const chunks: Buffer[] = []
    await new Promise((resolve, reject) => {
      response.on('data', (chunk: Buffer) => chunks.push(chunk)).on('end', resolve)
      response.on('error', (cause) => reject(this.lost(cause)))
    })
    const bytes = Buffer.concat(chunks)
    if ((response.statusCode ?? 500) < 300) return bytes
    const { error } = (response.headers['content-type']?.includes('json') ? JSON.parse(bytes.toString()) : {}) as {
      error?: ErrorJson
    }
    throw error?.code
      ? errorFromJson(error)
      : new PawlError(
          'unavailable',
          `${this.url?.origin ?? 'the daemon'} answered ${response.statusCode} ${response.statusMessage}`,
        )
  }

  private lost(cause: Error): PawlError {
    if (this.url)
      return new PawlError('unavailable', `cannot reach ${this.url.origin}: ${cause.message}`, {
        hint: 'check PAWL_URL',
        cause,
      })
    return new PawlError('unavailable', 'lost the connection to the daemon', {
      hint: 'finished steps are safe; see where things stand with `pawl status`',
      cause,
    })
  }
}
