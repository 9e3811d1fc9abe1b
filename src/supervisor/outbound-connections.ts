// Passes a workspace's connections and questions to the daemon. While no daemon is connected, all of them are refused.
import { once } from 'node:events'
import { chmodSync, mkdirSync, renameSync, writeFileSync } from 'node:fs'
import { createServer, type Socket } from 'node:net'
import { constants } from 'node:os'
import { dirname } from 'node:path'
import { close } from '../linux/libc.ts'
import { configureLoopback, peerOf } from '../linux/sockets.ts'
import type { BytePath } from '../model/paths.ts'
import type { Channel } from '../protocol/channel.ts'
import { HOOK_ADDRESS, INSIDE, NAME_SERVER } from '../protocol/home.ts'
import type { Refusal, Service, SupervisorCalls, SupervisorEvents, Tag } from '../protocol/supervisor.ts'
import { join, Tunnels } from '../protocol/tunnels.ts'
import { ADDRESS_MASK, Names } from './network/names.ts'
import { Relay, reach } from './network/relay.ts'
import type { Thread } from './thread.ts'
import { identify } from './tracer/callers.ts'
import type { Resolution, TracerEvent } from './tracer/dispatcher.ts'
import type { TracerCalls } from './tracer/tracer.ts'

const { EACCES, ECONNREFUSED, EHOSTUNREACH } = constants.errno
const ERRNOS: Record<Refusal, number> = { denied: EACCES, refused: ECONNREFUSED, unreachable: EHOSTUNREACH }
const ABANDONED_CHECK_MS = 250

export class OutboundConnections {
  readonly tunnels = new Tunnels('odd')
  onWrite: ((tag: Tag) => void) | undefined
  private readonly names = new Names()
  private readonly relay = new Relay()
  private readonly tracer: Thread<TracerCalls, TracerEvent>
  /** The id that the daemon knows each waiting call by. */
  private readonly asked = new Map<number, number>()
  private daemon: Channel<SupervisorEvents, SupervisorCalls> | undefined
  private check: NodeJS.Timeout | undefined
  private own: BytePath = ''

  constructor(tracer: Thread<TracerCalls, TracerEvent>) {
    this.tracer = tracer
    tracer.onEvent = (event) => void this.handle(event)
  }

  /**
   * Starts the DNS server, the relay and the service sockets. `root` is the workspace without gates, in which pawl's
   * own directory can be written.
   */
  async open(root: BytePath): Promise<void> {
    configureLoopback(NAME_SERVER, ADDRESS_MASK)
    this.own = root + INSIDE.directory
    const serve = async (service: 'api' | 'ssh-agent'): Promise<void> => {
      const server = createServer({ allowHalfOpen: true }, (socket) => this.visit(service, socket))
      await once(server.listen(root + INSIDE[service]), 'listening')
      server.on('error', () => undefined)
      chmodSync(root + INSIDE[service], 0o666)
    }
    await Promise.all([this.names.listen(), this.relay.listen(), serve('api'), serve('ssh-agent')])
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
    { call, asker, socket, port, ...to }: TracerEvent & { type: 'connect' },
    id: number,
  ): Promise<Resolution> {
    const host = this.names.hostAt(to.host)
    const tunnel = this.tunnels.open(id)
    if (host === HOOK_ADDRESS.host && port === HOOK_ADDRESS.port) {
      const errno = this.daemon?.isOpen ? this.relay.take(socket, tunnel) : ECONNREFUSED
      if (errno === ECONNREFUSED) tunnel.destroy()
      else void this.daemon?.tell('visit', { ...asker, id, service: 'hooks' })
      close(socket)
      return { call, errno, endpoint: undefined, outcome: 'ok' }
    }
    const reply = await this.daemon?.call('dial', { ...asker, id, host, port }).catch(() => undefined)
    const { refusal, endpoint = `${host}:${port}` } = reply ?? { refusal: 'denied' }
    if (refusal) tunnel.destroy()
    const errno = refusal ? ERRNOS[refusal] : this.relay.take(socket, tunnel)
    close(socket)
    return { call, errno, endpoint, outcome: !refusal ? 'ok' : refusal === 'denied' ? 'denied' : 'missing' }
  }

  private async withdrawAbandoned(): Promise<void> {
    for (const call of this.asked.size > 0 ? await this.tracer.call('abandoned', {}) : []) {
      const id = this.asked.get(call)
      if (id !== undefined) void this.daemon?.tell('withdraw', { id })
    }
    this.check = this.asked.size > 0 ? setTimeout(() => this.withdrawAbandoned(), ABANDONED_CHECK_MS) : undefined
  }
}
