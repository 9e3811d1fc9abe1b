// Follows the tenants' event streams in PostgreSQL for this gateway's clients. One query serves all clients of a tenant.
import type { EventStore, StreamPosition, Subject } from '../../control/index.ts'
import { coalesce } from '../../model/locks.ts'
import { outsideRequest } from '../../model/request-context.ts'
import type { WorkspaceEvent } from '../../protocol/live.ts'
import { logFault } from '../../system/index.ts'

const RETRY_MS = 1000

export interface Follower {
  /** The last event that it has been offered. */
  position: StreamPosition
  sees(about: Subject): boolean
  send(event: WorkspaceEvent): void
}

export function eventId({ era, count }: StreamPosition): string {
  return `${era}-${count}`
}

/** The position that an event's id stands for. Undefined unless the stream that has this `end` can have given it. */
export function positionOf(id: string, end: StreamPosition): StreamPosition | undefined {
  const [, era, count] = /^(\w+)-(\d+)$/.exec(id) ?? []
  return era === end.era && Number(count) <= end.count ? { era, count: Number(count) } : undefined
}

interface Feed {
  followers: Set<Follower>
  catchUp(): void
  stop(): void
}

export class EventFeeds {
  private readonly store: EventStore
  private readonly feeds = new Map<string, Feed>()

  constructor(store: EventStore) {
    this.store = store
  }

  /** Sends the follower what comes after its position, until the returned function is called. */
  follow(tenant: string, follower: Follower): () => void {
    const feed = this.feeds.get(tenant) ?? this.open(tenant)
    this.feeds.set(tenant, feed)
    feed.followers.add(follower)
    feed.catchUp()
    return () => {
      feed.followers.delete(follower)
      if (feed.followers.size > 0) return
      feed.stop()
      this.feeds.delete(tenant)
    }
  }

  private open(tenant: string): Feed {
    const followers = new Set<Follower>()
    let retry: NodeJS.Timeout | undefined
    const read = coalesce(() => this.read(tenant, followers))
    const catchUp = (): void =>
      void outsideRequest(read).catch((error) => {
        logFault('could not read events', error)
        clearTimeout(retry)
        retry = setTimeout(catchUp, RETRY_MS).unref()
      })
    return { followers, catchUp, stop: this.store.watch(tenant, catchUp) }
  }

  private async read(tenant: string, followers: Set<Follower>): Promise<void> {
    // One that joins during the query may be further behind, and gets a query of its own.
    const present = [...followers]
    if (present.length === 0) return
    const earliest = present.reduce((least, { position }) => Math.min(least, position.count), Infinity)
    const read = await this.store.after(tenant, earliest)
    for (const follower of present) if (followers.has(follower)) advance(follower, read)
  }
}

/** Moves a follower to the end of the stream, and tells it of each stretch of events that is missing. */
function advance(follower: Follower, { end, events }: Awaited<ReturnType<EventStore['after']>>): void {
  const skipTo = (count: number): void => {
    const id = eventId({ era: end.era, count })
    if (id !== eventId(follower.position)) follower.send({ type: 'gap', id })
    follower.position = { era: end.era, count }
  }
  for (const { number, body, at, about } of follower.position.era === end.era ? events : []) {
    if (number <= follower.position.count) continue
    skipTo(number - 1)
    follower.position = { era: end.era, count: number }
    const workspace = { id: about.id, name: about.name }
    if (follower.sees(about)) follower.send({ ...body, id: eventId(follower.position), at, workspace })
  }
  skipTo(end.count)
}
