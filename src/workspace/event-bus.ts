import { randomBytes } from 'node:crypto'
import { isOwnTenant, LOCAL_TENANT } from '../model/names.ts'
import type { EventBody, WorkspaceEvent } from '../protocol/live.ts'
import type { Workspace } from './workspace.ts'

/** How many events are kept for listeners that reconnect. A server may have thousands of tenants. */
const KEPT = { local: 2000, other: 500 }

type Event = Extract<WorkspaceEvent, { at: string }>
export type Listener = (event: Event, about: About) => void
/** The workspace that an event is about: enough to decide who may receive the event, even after a removal. */
export type About = Pick<Workspace, 'id' | 'name' | 'tenant'> & { ownership: Pick<Workspace['ownership'], 'owners'> }

/** A numbered sequence of events, of which the latest are kept in memory. */
class EventStream {
  /** A random prefix for event ids, so that an id from another stream or daemon is not taken for one of this one's. */
  private readonly era = randomBytes(4).toString('hex')
  private readonly listeners = new Set<Listener>()
  private readonly recent: Parameters<Listener>[] = []
  private readonly kept: number
  private count = 0

  constructor(kept: number) {
    this.kept = kept
  }

  get lastId(): string {
    return `${this.era}-${this.count}`
  }

  add(body: EventBody, at: string, about: About): void {
    this.count++
    const event = { ...body, id: this.lastId, at, workspace: { id: about.id, name: about.name } }
    if (this.recent.push([event, about]) > this.kept) this.recent.shift()
    for (const listener of [...this.listeners]) listener(event, about)
  }

  /** Adds a listener, and returns a function that removes it. */
  listen(listener: Listener): () => void {
    this.listeners.add(listener)
    return () => void this.listeners.delete(listener)
  }

  /** Returns the events that came after `id`, or undefined if some of them are no longer kept. */
  after(id: string): Parameters<Listener>[] | undefined {
    const [era, count] = id.split('-')
    const missed = this.count - Number(count)
    const isKept = era === this.era && missed >= 0 && missed <= this.recent.length
    return isKept ? this.recent.slice(this.recent.length - missed) : undefined
  }
}

/**
 * Broadcasts the live events of all workspaces. Each tenant has a stream of its own, so that the others' events neither
 * show in its ids nor push its own events out.
 */
export class EventBus {
  private readonly everything = new EventStream(0)
  private readonly streams = new Map<string, EventStream>()

  add({ id, name, tenant, ownership: { owners } }: About, body: EventBody): void {
    const [about, at] = [{ id, name, tenant, ownership: { owners } }, new Date().toISOString()]
    const tenants = isOwnTenant(tenant) ? [tenant, LOCAL_TENANT] : [tenant]
    for (const stream of [...tenants.map((each) => this.of(each)), this.everything]) stream.add(body, at, about)
  }

  /** Adds a listener for the events of every tenant, and returns a function that removes it. */
  listen(listener: Listener): () => void {
    return this.everything.listen(listener)
  }

  /** The events of the workspaces that a tenant reaches. */
  of(tenant: string): EventStream {
    const stream = this.streams.get(tenant) ?? new EventStream(tenant === LOCAL_TENANT ? KEPT.local : KEPT.other)
    this.streams.set(tenant, stream)
    return stream
  }

  forget(tenant: string): void {
    this.streams.delete(tenant)
  }
}
