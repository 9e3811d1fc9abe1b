// LISTEN, on a connection of its own that is made again whenever it breaks.
import type { Client } from 'pg'
import { outsideRequest } from '../../model/request-context.ts'
import { unavailable } from './connection.ts'

/** Without a payload, notifications may have been missed. It must not throw. */
export type Listener = (payload: string | undefined) => void

const RETRY_MS = 500
/** A connection that only listens would never notice that the network is cut, so it sends a statement this often. */
const PING_MS = 5000

export class Notifications {
  private readonly newClient: () => Client
  private readonly listeners = new Set<{ channel: string; listener: Listener }>()
  private connection: Promise<Client> | undefined
  private timer: NodeJS.Timeout | undefined
  /** Closes the present connection. */
  private hangUp: (() => void) | undefined
  private isClosed = false

  constructor(newClient: () => Client) {
    this.newClient = newClient
  }

  async listen(channel: string, listener: Listener): Promise<() => void> {
    try {
      await subscribe(await this.connected(), channel)
    } catch (cause) {
      throw unavailable(cause)
    }
    const entry = { channel, listener }
    this.listeners.add(entry)
    return () => void this.listeners.delete(entry)
  }

  close(): void {
    this.isClosed = true
    clearTimeout(this.timer)
    this.hangUp?.()
  }

  private connected(): Promise<Client> {
    if (this.isClosed) return Promise.reject(new Error('the database is closed'))
    this.connection ??= outsideRequest(() => this.connect())
    return this.connection
  }

  private async connect(): Promise<Client> {
    const client = this.newClient()
    const hangUp = (): void => {
      if (this.hangUp !== hangUp) return
      this.connection = this.hangUp = undefined
      client.end().catch(() => {})
      // A server that is cut off would never answer the goodbye.
      client.connection.stream.destroy()
      this.after(RETRY_MS, () => this.connected().catch(() => {}))
    }
    const ping = (): void => {
      if (this.hangUp === hangUp) this.after(PING_MS, () => client.query('SELECT').then(ping, hangUp))
    }
    this.hangUp = hangUp
    client.on('error', hangUp).on('end', hangUp)
    client.on('notification', ({ channel, payload = '' }) => {
      for (const each of [...this.listeners]) if (each.channel === channel) each.listener(payload)
    })
    try {
      await client.connect()
      for (const channel of new Set([...this.listeners].map((each) => each.channel))) await subscribe(client, channel)
    } catch (error) {
      hangUp()
      throw error
    }
    ping()
    for (const { listener } of [...this.listeners]) listener(undefined)
    return client
  }

  private after(ms: number, action: () => unknown): void {
    clearTimeout(this.timer)
    if (!this.isClosed) this.timer = setTimeout(action, ms)
  }
}

function subscribe(client: Client, channel: string): Promise<unknown> {
  return client.query(`LISTEN ${client.escapeIdentifier(channel)}`)
}
