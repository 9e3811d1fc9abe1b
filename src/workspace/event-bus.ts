import { randomBytes } from 'node:crypto'
import type { EventBody, WorkspaceEvent } from '../protocol/live.ts'
import type { Workspace } from './workspace.ts'

const KEPT = 2000

export type Listener = (event: Extract<WorkspaceEvent, { at: string }>, about: About) => void
/** Enough to tell who may hear of it, also once the workspace is gone. */
export type About = Pick<Workspace, 'id' | 'name'> & { settings: Pick<Workspace['settings'], 'owners'> }

/** What happens in the workspaces, as it happens. The latest are kept in memory for listeners that reconnect. */
export class EventBus {
  private readonly era = randomBytes(4).toString('hex')
  private readonly listeners = new Set<Listener>()
  private readonly recent: Parameters<Listener>[] = []
  private count = 0

  get lastId(): string {
    return `${this.era}-${this.count}`
  }

  add({ id, name, settings: { owners } }: About, eventBody: EventBody): void {
    this.count++
    const event = { ...eventBody, id: this.lastId, at: new Date().toISOString(), workspace: { id, name } }
    const about = { id, name, settings: { owners } }
    if (this.recent.push([event, about]) > KEPT) this.recent.shift()
    for (const listener of [...this.listeners]) listener(event, about)
  }

  /** Gives the way to stop. */
  listen(listener: Listener): () => void {
    this.listeners.add(listener)
    return () => void this.listeners.delete(listener)
  }

  /** Undefined if not all of them are kept. */
  after(id: string): Parameters<Listener>[] | undefined {
    const [era, count] = id.split('-')
    const missed = this.count - Number(count)
    const isKept = era === this.era && missed >= 0 && missed <= this.recent.length
    return isKept ? this.recent.slice(this.recent.length - missed) : undefined
  }
}
