// Passes a workspace's connections and questions to the daemon. While no daemon is connected, all of them are refused.
import { once } from 'node:events'
import { chmodSync, mkdirSync, renameSync, writeFileSync } from 'node:fs'
import { createServer, type Socket } from 'node:net'
import { constants } from 'node:os'
import { dirname } from 'node:path'
import { close } from '../linux/libc.ts'
import { configureLoopback, peerOf } from '../linux/sockets.ts'
import type { BytePath } from '../model/paths.ts'
import { canonicalHost, formatEndpoint, WEB_PORTS } from '../policy/hosts.ts'
import type { Outcome } from '../protocol/api.ts'
import type { Channel } from '../protocol/channel.ts'
import { HOOK_ADDRESS, INSIDE, NAME_SERVER } from '../protocol/home.ts'
import type {
  Asker,
  Destination,
  Refusal,
  Service,
  SupervisorCalls,
  SupervisorEvents,
  Tag,
} from '../protocol/supervisor.ts'
import { join, Tunnels } from '../protocol/tunnels.ts'
import { ADDRESS_MASK, AddressBook } from './network/address-book.ts'
import { NameServer } from './network/name-server.ts'
import { Relay, reach } from './network/relay.ts'
import { peekServerName } from './network/server-name.ts'
import type { ProcessTable } from './process-table.ts'
import type { Thread } from './thread.ts'
import { identify } from './tracer/callers.ts'
import type { Resolution, TracerEvent } from './tracer/dispatcher.ts'
import type { TracerCalls } from './tracer/tracer.ts'

const { EACCES, ECONNREFUSED, EHOSTUNREACH } = constants.errno
const ERRNOS: Record<Refusal, number> = { denied: EACCES, refused: ECONNREFUSED, unreachable: EHOSTUNREACH }
const ABANDONED_CHECK_MS = 250
/** How long a client may take to name its server, on a port where the server may be the one to speak first. */
const FIRST_WORD_MS = 1000

export class OutboundConnections {
  readonly tunnels = new Tunnels('odd')
  onWrite: ((tag: Tag) => void) | undefined
  private readonly book = new AddressBook((pid) => this.isAlive(pid))
  private readonly relay = new Relay()
  private readonly tracer: Thread<TracerCalls, TracerEvent>
  /** The id that the daemon knows each waiting call by. */
  private readonly asked = new Map<number, number>()
  private daemon: Channel<SupervisorEvents, SupervisorCalls> | undefined
  private check: NodeJS.Timeout | undefined
  private processes: ProcessTable | undefined
  private own: BytePath = ''

  constructor(tracer: Thread<TracerCalls, TracerEvent>) {
    this.tracer = tracer
    tracer.onEvent = (event) => void this.handle(event)
  }

  /**
   * Starts the DNS server, the relay and the service sockets. `root` is the workspace without gates, in which pawl's
   * own directory can be written.
   */
  async open(root: BytePath, processes: ProcessTable): Promise<void> {
    this.processes = processes
    const names = new NameServer(this.book, {
      askerAt: (protocol, port) => processes.holderOf(protocol, port),
      // Without a daemon a name gets a stand-in, which works once a daemon is back.
      lookUp: async (asker, name, type) =>
        (await this.daemon?.call('lookUp', { ...asker, name, type }).catch(() => undefined)) ?? { outcome: 'withheld' },
    })
    configureLoopback(NAME_SERVER, ADDRESS_MASK)
    this.own = root + INSIDE.directory
    const serve = async (service: Exclude<Service, 'hooks'>): Promise<void> => {
      const server = createServer({ allowHalfOpen: true }, (socket) => this.visit(service, socket))
      await once(server.listen(root + INSIDE[service]), 'listening')
      server.on('error', () => undefined)
      chmodSync(root + INSIDE[service], 0o666)
    }
    await Promise.all([names.listen(), this.relay.listen(), serve('api'), serve('ssh-agent'), serve('gpg-agent')])
  }

  use(daemon: Channel<SupervisorEvents, SupervisorCalls>): void {
    this.daemon = daemon
    this.tunnels.use(daemon)
  }

  /** Puts an executable file into pawl's own directory in the workspace. */
  provide(name: string, bytes: Buffer): void {
    mkdirSync(dirname(`${this.own}/${name}`), { recursive: true })
    // Replace the file by a rename, because a running program may be reading the old one.
    writeFileSync(`${this.own}/draft`, bytes)
    chmodSync(`${this.own}/draft`, 0o755)
    renameSync(`${this.own}/draft`, `${this.own}/${name}`)
  }

  reach(id: number, port: number): Promise<boolean> {
    return reach(port, this.tunnels.open(id))
  }

  /** Tunnels a connection from the workspace to one of the daemon's own services. */
  private visit(service: Service, socket: Socket): void {
    const caller = identify(peerOf(socket))
    if (!caller || !this.daemon?.isOpen) return void socket.destroy()
    const id = this.tunnels.nextId()
    void this.daemon.tell('visit', { id, service, tag: caller.tag, pid: caller.pid, exe: caller.exe })
    join(socket, this.tunnels.open(id))
  }

  private async handle(event: TracerEvent): Promise<void> {
    if (event.type === 'listening') return void this.daemon?.tell('listening', event)
    if (event.type === 'wrote') return this.onWrite?.(event.tag)
    const { call } = event
    const id = this.tunnels.nextId()
    this.asked.set(call, id)
    this.check ??= setTimeout(() => this.withdrawAbandoned(), ABANDONED_CHECK_MS)
    const resolution: Resolution =
      event.type === 'ask'
        ? { call, grant: (await this.daemon?.call('ask', { ...event.access, id }).catch(() => null)) ?? null }
        : await this.dial(event, id)
    this.asked.delete(call)
    await this.tracer.call('resume', resolution)
  }

  private async dial(
    { call, asker, socket, port, host: address }: TracerEvent & { type: 'connect' },
    id: number,
  ): Promise<Resolution> {
    const finish = (errno: number, endpoint?: string, refusal?: Refusal): Resolution => {
      close(socket)
      return { call, errno, endpoint, outcome: outcomeOf(refusal) }
    }
    if (address === HOOK_ADDRESS.host && port === HOOK_ADDRESS.port) {
      const tunnel = this.tunnels.open(id)
      const errno = this.daemon?.isOpen ? this.relay.take(socket, tunnel) : ECONNREFUSED
      if (errno === ECONNREFUSED) tunnel.destroy()
      else void this.daemon?.tell('visit', { ...asker, id, service: 'hooks' })
      return finish(errno)
    }
    const { names, isSecondHand } = this.book.namesAt(address, asker.pid)
    const [host, ...aliases] = names
    const to: Destination = host ? { host, port, address, aliases, isSecondHand } : { host: address, port }
    if (aliases.length > 0 && this.daemon?.isOpen)
      return finish(this.relay.accept(socket, (client) => client && void this.dialShared(client, asker, to, address)))
    const { tunnel, endpoint, refusal } = await this.request(asker, to, id)
    return finish(refusal ? ERRNOS[refusal] : this.relay.take(socket, tunnel), endpoint, refusal)
  }

  /**
   * Dials for a client that may mean any of several names of one address. Its `connect` has succeeded already, so that
   * its first bytes can tell which. Nothing leaves until the daemon has judged that name.
   */
  private async dialShared(client: Socket, asker: Asker, to: Destination, address: string): Promise<void> {
    const { port } = to
    const name = await peekServerName(client, WEB_PORTS.includes(port) ? undefined : FIRST_WORD_MS)
    if (name === null) return void client.destroy()
    let meant = to
    if (name === canonicalHost(address)) meant = { host: address, port }
    else if (name && this.book.has(address, name)) meant = { host: name, port, address }
    const id = this.tunnels.nextId()
    const watch = setInterval(() => {
      if (client.destroyed || !this.isAlive(asker.pid)) void this.daemon?.tell('withdraw', { id })
    }, ABANDONED_CHECK_MS)
    const { tunnel, endpoint, refusal } = await this.request(asker, { ...meant, isAccepted: true }, id)
    clearInterval(watch)
    await this.tracer.call('connected', { asker, endpoint, outcome: outcomeOf(refusal) })
    if (!refusal) join(client, tunnel)
    else if (!client.destroyed) client.resetAndDestroy()
  }

  /** Asks the daemon to join a new tunnel to a destination. */
  private async request(asker: Asker, to: Destination, id: number) {
    const tunnel = this.tunnels.open(id)
    const reply = await this.daemon?.call('dial', { ...asker, ...to, id }).catch(() => undefined)
    const { refusal, endpoint = formatEndpoint(to) } = reply ?? { refusal: 'denied' as const }
    if (refusal) tunnel.destroy()
    return { tunnel, endpoint, refusal }
  }

  private isAlive(pid: number): boolean {
    return this.processes?.isStopped(pid) !== undefined
  }

  private async withdrawAbandoned(): Promise<void> {
    for (const call of this.asked.size > 0 ? await this.tracer.call('abandoned', {}) : []) {
      const id = this.asked.get(call)
      if (id !== undefined) void this.daemon?.tell('withdraw', { id })
    }
    this.check = this.asked.size > 0 ? setTimeout(() => this.withdrawAbandoned(), ABANDONED_CHECK_MS) : undefined
  }
}

function outcomeOf(refusal: Refusal | undefined): Outcome {
  return !refusal ? 'ok' : refusal === 'denied' ? 'denied' : 'missing'
}
