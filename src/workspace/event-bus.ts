import { randomBytes } from 'node:crypto'
import type { EventBody, WorkspaceEvent } from '../protocol/live.ts'
import type { Workspace } from './workspace.ts'

const KEPT = 2000

export type Listener = (event: Extract<WorkspaceEvent, { at: string }>, about: About) => void
/** The workspace that an event is about: enough to decide who may receive the event, even after a removal. */
export type About = Pick<Workspace, 'id' | 'name' | 'tenant'> & { ownership: Pick<Workspace['ownership'], 'owners'> }

/** Broadcasts the live events of all workspaces. The latest events are kept in memory for listeners that reconnect. */
export class EventBus {
  /** A random prefix for event ids, so that an id from an earlier daemon is not taken for one of this daemon's. */
  private readonly era = randomBytes(4).toString('hex')
  private readonly listeners = new Set<Listener>()
  private readonly recent: Parameters<Listener>[] = []
  private count = 0

  get lastId(): string {
    return `${this.era}-${this.count}`
  }

  add({ id, name, tenant, ownership: { owners } }: About, eventBody: EventBody): void {
    this.count++
    const event = { ...eventBody, id: this.lastId, at: new Date().toISOString(), workspace: { id, name } }
    const about = { id, name, tenant, ownership: { owners } }
    if (this.recent.push([event, about]) > KEPT) this.recent.shift()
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
