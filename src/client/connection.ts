import {
  type ClientRequest,
  type IncomingMessage,
  type OutgoingHttpHeaders,
  type RequestOptions,
  request,
} from 'node:http'
import type { Socket } from 'node:net'
import { resolve } from 'node:path'
import { type Duplex, Readable } from 'node:stream'
import type { WebSocket } from 'ws'
import { type ErrorJson, errorFromJson, PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { JSON_BODY_BYTES } from '../model/limits.ts'
import { definedOnly } from '../model/programs.ts'
import { formatBytes } from '../model/units.ts'
import { JUDGING_ROUTES, VARIABLES_HEADER } from '../protocol/handoff.ts'
import { CLIENT_ID_HEADER, connectTo, INSIDE, pawlHome } from '../protocol/home.ts'
import { ATTACH_PROTOCOL } from '../protocol/live.ts'
import {
  type Arguments,
  type Exactly,
  type JsonCall,
  type Known,
  type Output,
  type RawCall,
  toWire,
  type WireRequest,
} from '../protocol/requests.ts'
import { RUN_PROTOCOL } from '../protocol/run.ts'
import { SSH_PROTOCOL } from '../protocol/ssh.ts'
import { dialDaemon, ownWorkspace } from './local.ts'
import { linuxPathOf } from './remote-paths.ts'

export interface ConnectOptions {
  /**
   * The URL of a daemon that is served on TCP. The default is `PAWL_URL`. Without either, the client uses this user's
   * local daemon, and starts it if need be.
   */
  url?: string | undefined
  /** The token to send to the daemon at `url`. The default is `PAWL_TOKEN`. */
  token?: string | undefined
  /** The data directory of the local daemon. By default `PAWL_HOME`. */
  home?: string | undefined
}

const RECONNECT = { patienceMs: 30_000, pauseMs: 100 }

interface Answer {
  bytes: Buffer
  headers: IncomingMessage['headers']
}

/** An HTTP client for one daemon. Each request opens its own socket, so the client survives a daemon restart. */
export class Connection {
  readonly url: URL | undefined
  readonly home: string
  /** The name of the workspace that this process runs in, if any. The daemon treats such a process as an agent. */
  readonly inside: string | undefined
  isClosed = false
  /** @internal Hooks that can delay requests. Each request calls them with its path, and waits for them first. */
  readonly holds = new Set<(path: string) => Promise<void>>()
  private readonly headers: Record<string, string>
  private readonly sockets = new Set<Duplex>()

  constructor(client: 'cli' | 'sdk' | 'mcp', options: ConnectOptions = {}) {
    const { url = options.home ? undefined : process.env.PAWL_URL, token = process.env.PAWL_TOKEN } = options
    if (url && !(URL.canParse(url) && /^https?:\/\//i.test(url))) {
      throw new PawlError('invalid', `${JSON.stringify(url)} is no http or https URL`, {
        hint: 'correct PAWL_URL, or unset it to use the local daemon',
      })
    }
    if (options.token !== undefined && !url) {
      throw new PawlError('invalid', 'a token needs a url: the local daemon would let this user do everything', {
        hint: prose`give the URL that ${cli`serve`} prints`,
      })
    }
    this.url = url ? new URL(url) : undefined
    this.home = pawlHome({ ...process.env, ...(options.home && { PAWL_HOME: options.home }) })
    this.inside = this.url ? undefined : ownWorkspace(options.home || process.env.PAWL_HOME)
    this.headers = {
      'pawl-client': client,
      [CLIENT_ID_HEADER]: Math.random().toString(36).slice(2),
      ...(url && token && { authorization: `Bearer ${token}` }),
    }
  }

  /** Returns whether a daemon is running, without starting one. With a `url` or in a workspace, it assumes so. */
  async isUp(): Promise<boolean> {
    if (this.url || this.inside) return true
    return (await dialDaemon(this.home, false))?.destroy() !== undefined
  }

  /** Starts the local daemon if none runs, even on a catalog that is older than the rest of its store. */
  async startForRepair(): Promise<void> {
    if (!this.url && !this.inside) (await dialDaemon(this.home, true, true))?.destroy()
  }

  /**
   * This process's environment, to send to a local daemon. Undefined with a `url`, because the variables would mean
   * nothing on another machine.
   */
  get ambient(): Record<string, string> | undefined {
    return this.url ? undefined : definedOnly(process.env)
  }

  /**
   * Returns the `project` field of a request: an absolute path, by default the current directory. With a `url` there is
   * no default, because the current directory means nothing on another machine.
   */
  where(project: string | null | undefined): string | null | undefined {
    return project === null || (project === undefined && this.url) ? project : this.pathOnDaemon(project ?? '.')
  }

  /** @internal Returns the absolute path by which the daemon knows a file. */
  pathOnDaemon(path: string): string {
    return this.url ? linuxPathOf(path) : resolve(path)
  }

  /** @internal Like each member that names an endpoint, its type would publish zod's. */
  readonly json: JsonCall<''> = (at, ...[input, signal]) => this.parsed(toWire(at, input), signal)

  /** @internal */
  readonly bytes: RawCall<'', 'bytes', Answer> = (at, ...[input, signal]) => this.whole(toWire(at, input), signal)

  /** @internal Resolves to the response, with its body unread. */
  readonly stream: RawCall<'', 'bytes', IncomingMessage> = (at, ...[input, signal]) =>
    this.send(toWire(at, input), signal)

  /** @internal Sends bytes as the body, and `input` in the query. */
  upload<At extends string, Given>(
    at: Known<'', At, 'upload'>,
    input: Exactly<At, Given>,
    bytes: Uint8Array | Readable,
    signal?: AbortSignal,
  ): Promise<Output<At>> {
    return this.parsed(toWire(at, input, bytes), signal)
  }

  /** @internal Sends a request that the caller's own signature has checked, and resolves to the answer's JSON. */
  async parsed<T>(wire: WireRequest, signal?: AbortSignal): Promise<T> {
    return JSON.parse((await this.whole(wire, signal)).bytes.toString()) as T
  }

  private async whole(wire: WireRequest, signal?: AbortSignal): Promise<Answer> {
    const response = await this.send(wire, signal)
    return { bytes: await this.read(response, signal), headers: response.headers }
  }

  /** Sends a request, and returns the response with its body unread. Throws if the daemon answers with an error. */
  private send(wire: WireRequest, signal?: AbortSignal): Promise<IncomingMessage> {
    const attempt = (): Promise<IncomingMessage> => this.sendOnce(wire, signal)
    return wire.body instanceof Readable ? attempt() : this.persisting(attempt)
  }

  private async sendOnce({ method, path, body }: WireRequest, signal?: AbortSignal): Promise<IncomingMessage> {
    const isStream = body instanceof Readable
    const isBytes = isStream || body instanceof Uint8Array
    const data = isStream ? undefined : body instanceof Uint8Array ? body : Buffer.from(body ? withinLimit(body) : '')
    const headers = {
      'content-type': isBytes ? 'application/octet-stream' : 'application/json',
      ...(data && { 'content-length': data.length }),
    }
    const outgoing = await this.open(method, path, headers, signal)
    const response = await new Promise<IncomingMessage>((answered, failed) => {
      outgoing.on('error', (cause) => failed(this.lost(cause, signal))).on('response', answered)
      if (!isStream) outgoing.end(data)
      else
        body
          .on('error', (error) => {
            failed(error)
            outgoing.destroy()
          })
          .pipe(outgoing)
    })
    if ((response.statusCode ?? 500) >= 300) throw await this.refusal(response)
    return response
  }

  /**
   * Yields each JSON value of a streaming response, sent as lines or as server-sent events, until `signal` aborts.
   * @internal
   */
  async *lines<At extends string, Given>(
    at: Known<'', At, 'lines' | 'events'>,
    ...[input, signal]: Arguments<At, Given>
  ): AsyncGenerator<Output<At>> {
    let response: IncomingMessage | undefined
    try {
      response = await this.send(toWire(at, input), signal)
      let rest = ''
      for await (const text of response.setEncoding('utf8')) {
        const lines = (rest + text).split('\n')
        rest = lines.pop() ?? ''
        for (const line of lines)
          if (line && !line.startsWith('id:') && !signal?.aborted) yield JSON.parse(line.replace(/^data: /, ''))
      }
    } catch (cause) {
      if (!signal?.aborted && !this.isClosed) throw cause instanceof PawlError ? cause : this.lost(cause as Error)
    } finally {
      response?.destroy()
    }
  }

  /** @internal */
  upgrade<Path extends string>(path: Known<'GET ', Path, 'upgrade'>, protocol = RUN_PROTOCOL): Promise<Socket> {
    return this.persisting(() => this.upgradeOnce(path, protocol))
  }

  private async upgradeOnce(path: string, protocol: string): Promise<Socket> {
    const outgoing = await this.open('GET', path, { connection: 'Upgrade', upgrade: protocol })
    return new Promise((upgraded, failed) => {
      outgoing.on('error', (cause) => failed(this.lost(cause)))
      outgoing.on('response', (response) => this.refusal(response).then(failed, failed))
      outgoing.on('upgrade', (_, socket, early) => {
        if (early.length > 0) socket.unshift(early)
        upgraded(socket)
      })
      outgoing.end()
    })
  }

  /**
   * Opens a WebSocket. It is returned paused, so that no message arrives before the caller has added a listener.
   * @internal Publishing its type would make users install the types of `ws`.
   */
  readonly webSocket: RawCall<'', 'upgrade', WebSocket> = (at, ...[input]) =>
    this.persisting(() => this.webSocketOnce(toWire(at, input).path))

  private async webSocketOnce(path: string): Promise<WebSocket> {
    const { WebSocket } = await import('ws')
    const socket = await this.dial(path)
    const target = new URL(this.pathOf(path), this.url ?? 'http://pawl')
    const options = {
      headers: this.headers,
      perMessageDeflate: false,
      ...(socket && { createConnection: () => socket }),
    }
    const webSocket = new WebSocket(target, ATTACH_PROTOCOL, options)
    return new Promise((opened, failed) => {
      webSocket.on('error', (cause) => failed(this.lost(cause)))
      webSocket.on('upgrade', (response) => this.track(response.socket))
      webSocket.on('unexpected-response', (_, response) =>
        this.refusal(response)
          .then(failed, failed)
          .finally(() => webSocket.terminate()),
      )
      webSocket.on('open', () => {
        webSocket.pause()
        opened(webSocket)
      })
    })
  }

  /** Builds the error for a request whose connection failed or was aborted. */
  lost(cause: Error, signal?: AbortSignal): PawlError {
    if (signal?.aborted) return aborted(signal)
    if (this.isClosed) return new PawlError('aborted', 'the connection was closed', { cause })
    if (this.url) {
      return new PawlError('unavailable', `cannot reach ${this.url.origin}: ${cause.message}`, {
        hint: /certificate/.test(cause.message)
          ? 'name the certificate to trust in NODE_EXTRA_CA_CERTS'
          : 'check PAWL_URL',
        cause,
      })
    }
    return new PawlError('unavailable', 'lost the connection to the daemon', {
      hint: prose`finished steps are safe; see where things stand with ${cli`status`}`,
      cause,
    })
  }

  /** Retries `attempt` for up to 30 seconds while the daemon is unreachable. `attempt` must be safe to repeat. */
  async patiently<T>(attempt: () => Promise<T>): Promise<T> {
    for (let deadline: number | undefined; ; await new Promise((go) => setTimeout(go, RECONNECT.pauseMs))) {
      const began = Date.now()
      try {
        return await attempt()
      } catch (error) {
        if (!deadline || Date.now() - began > RECONNECT.patienceMs) deadline = Date.now() + RECONNECT.patienceMs
        if (!(error instanceof PawlError && error.code === 'unavailable') || Date.now() > deadline) throw error
      }
    }
  }

  /** @internal */
  async waitForHolds(path: string): Promise<void> {
    for (const hold of [...this.holds]) await hold(path)
  }

  close(): void {
    this.isClosed = true
    for (const socket of this.sockets) socket.destroy()
  }

  /**
   * Retries `attempt` once if the local daemon's socket was reset, because a dying daemon's socket still accepts
   * connections. The retry is safe: the kernel resets a connection only if its request was never read.
   */
  private persisting<T>(attempt: () => Promise<T>): Promise<T> {
    return attempt().catch((error: Error) => {
      const { code = '', syscall } = (error.cause ?? {}) as NodeJS.ErrnoException
      if (this.url || this.isClosed || !syscall || !['ECONNRESET', 'EPIPE'].includes(code)) throw error
      return attempt()
    })
  }

  private pathOf(path: string): string {
    return `${this.url?.pathname.replace(/\/$/, '') ?? ''}/v1${path}`
  }

  private async dial(path: string): Promise<Socket | undefined> {
    await this.waitForHolds(path)
    if (this.url) return undefined
    const socket = await (this.inside ? connectTo(INSIDE.api) : dialDaemon(this.home, true))
    if (!socket) throw this.lost(new Error('nothing listens'))
    return socket
  }

  private track(socket: Duplex): void {
    this.sockets.add(socket.once('close', () => this.sockets.delete(socket)))
  }

  private async open(
    method: string,
    path: string,
    headers: OutgoingHttpHeaders,
    signal?: AbortSignal,
  ): Promise<ClientRequest> {
    const { url } = this
    const variables = (JUDGING_ROUTES.test(path) || headers.upgrade === SSH_PROTOCOL) && this.ambient
    const options: RequestOptions = {
      method,
      path: this.pathOf(path),
      headers: {
        ...this.headers,
        ...(variables && { [VARIABLES_HEADER]: String(new URLSearchParams(variables)) }),
        ...headers,
      },
      signal,
    }
    const socket = await this.dial(path)
    const send = url?.protocol === 'https:' ? (await import('node:https')).request : request
    const outgoing = url
      ? send(url, { ...options, agent: false })
      : request({ ...options, createConnection: () => socket })
    return outgoing.on('socket', (opened) => this.track(opened))
  }

  private read(response: IncomingMessage, signal?: AbortSignal): Promise<Buffer> {
    const chunks: Buffer[] = []
    return new Promise((done, failed) => {
      response.on('data', (chunk: Buffer) => chunks.push(chunk)).on('end', () => done(Buffer.concat(chunks)))
      response.on('error', (cause) => failed(this.lost(cause, signal)))
    })
  }

  private async refusal(response: IncomingMessage): Promise<PawlError> {
    const text = (await this.read(response)).toString()
    const { error } = (response.headers['content-type']?.includes('json') ? JSON.parse(text) : {}) as {
      error?: ErrorJson
    }
    const from = this.url?.origin ?? 'the daemon'
    return error?.code
      ? errorFromJson(error)
      : new PawlError('unavailable', `${from} answered ${response.statusCode} ${response.statusMessage}`)
  }
}

/**
 * Serializes a request body, and throws if it is too large. The daemon would close the connection on such a body, and
 * its error might not reach the client.
 */
export function withinLimit(body: object): string {
  const json = JSON.stringify(body)
  if (Buffer.byteLength(json) < JSON_BODY_BYTES) return json
  throw new PawlError('too-large', `the request is larger than ${formatBytes(JSON_BODY_BYTES)}`)
}

export function aborted(signal: AbortSignal): PawlError {
  return new PawlError('aborted', 'it was aborted', { cause: signal.reason })
}

/** Encodes a name as one segment of a URL path. `what` is the kind of thing named, for the error message. */
export function segment(what: string, name: string | number): string {
  if (/^\.{0,2}$/.test(String(name))) throw new PawlError('not-found', `no ${what} is named ${JSON.stringify(name)}`)
  return encodeURIComponent(Buffer.from(String(name)).toString())
}
