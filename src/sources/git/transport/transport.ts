// Git never connects to a server itself, and never holds the secret. It talks to a relay on the loopback, which the
// daemon runs for one fetch or push. The relay applies the network rules, logs in, and counts the bytes.
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import type { AddressInfo, Server, Socket } from 'node:net'
import type { Readable } from 'node:stream'
import { PawlError } from '../../../model/errors.ts'
import { KiB } from '../../../model/units.ts'
import type { Endpoint } from '../../../policy/hosts.ts'

/** What one tenant may do on the network, for one repository. */
export interface RemoteAccess {
  /** Connects to a server, or refuses if the tenant's rules do not allow it. */
  connect(endpoint: Endpoint): Promise<{ socket: Socket; isPublic: boolean }>
  /** The secret, if the source has one. */
  secret: { name: string; value: string; isFor(endpoint: Endpoint): boolean } | undefined
  /** Throws unless an SSH server's key is the trusted one. */
  checkHostKey(endpoint: Endpoint, fingerprint: string): Promise<void>
  /** The most that a transfer may bring, and that the checkout may take. `bytes` shrinks as other fetches grow. */
  limits: { bytes: number; files: number; seconds: number }
}

export interface Relay {
  /** What Git uses in place of the repository's URL. */
  url: string
  /** Further settings for Git. */
  config: [name: string, value: string][]
  close(): void
}

const SILENCE_SECONDS = 120
/** The room is looked up again whenever this much more has come. */
const CHECK_BYTES = 256 * KiB

/** One fetch or push. The first failure ends it, and is the one that the user gets. */
export class Transfer {
  /** Other users of this machine can reach the loopback too, so the relay serves only a client that knows this. */
  readonly pass = randomBytes(24).toString('hex')
  readonly access: RemoteAccess
  private readonly controller = new AbortController()
  private readonly sockets = new Set<Socket>()
  private readonly onReceived: (bytes: number) => void
  private unreported = 0

  /** `onReceived` hears how many more bytes have come. If it throws, the transfer fails with that. */
  constructor(access: RemoteAccess, onReceived: (bytes: number) => void) {
    this.onReceived = onReceived
    this.access = access
  }

  get signal(): AbortSignal {
    return this.controller.signal
  }

  fail(error: unknown): void {
    this.controller.abort(error)
  }

  async connect(endpoint: Endpoint): ReturnType<RemoteAccess['connect']> {
    const connected = await this.access.connect(endpoint)
    this.sockets.add(connected.socket)
    connected.socket.setTimeout(SILENCE_SECONDS * 1000, () =>
      this.fail(new PawlError('refused', `${endpoint.host} has sent nothing for ${SILENCE_SECONDS} seconds`)),
    )
    if (this.signal.aborted) connected.socket.destroy()
    this.signal.throwIfAborted()
    return connected
  }

  /** Counts what the server sends on a stream. */
  meter(stream: Readable): void {
    stream.on('data', ({ length }: Buffer) => {
      this.unreported += length
      if (this.unreported < CHECK_BYTES || this.signal.aborted) return
      try {
        this.onReceived(this.unreported)
        this.unreported = 0
      } catch (error) {
        this.fail(error)
      }
    })
  }

  /** Starts the relay's server, and returns its address and a function that ends all its connections. */
  async listen(server: Server): Promise<{ authority: string; close(): void }> {
    server.on('connection', (socket: Socket) => this.sockets.add(socket.on('error', () => socket.destroy())))
    await once(server.listen(0, '127.0.0.1'), 'listening')
    const close = (): void => {
      this.fail(new PawlError('internal', 'the transfer has ended'))
      server.close()
      for (const socket of this.sockets) socket.destroy()
    }
    return { authority: `127.0.0.1:${(server.address() as AddressInfo).port}`, close }
  }
}

export function tooLarge(limit: string): PawlError {
  return new PawlError('too-large', `the repository is too large: there is room for ${limit}`)
}
