import { randomBytes } from 'node:crypto'
import type { EventStore, StreamPosition } from '../../live.ts'
import type { Database } from '../database.ts'
import { audienceOf, watchTenants } from './audience.ts'

/** How many events of each tenant are kept for clients that reconnect. */
const KEPT = 2000

/** The stream's row stays locked until the commit, so events become visible in the order of their numbers. */
const APPEND = `
  WITH stream AS (
    INSERT INTO event_streams
    SELECT $3, $4, cardinality($6::text[]) FROM homes
    WHERE id = $1 AND epoch = $2 AND worker IS NOT NULL
      AND NOT EXISTS (SELECT FROM stream_events WHERE batch = $5 AND tenant = $3)
    ON CONFLICT (tenant) DO UPDATE SET count = event_streams.count + excluded.count
    RETURNING count
  ), added AS (
    INSERT INTO stream_events
    SELECT $3, count - cardinality($6) + place, CASE place WHEN 1 THEN $5 END, body
    FROM stream, unnest($6) WITH ORDINALITY AS given(body, place)
  ), dropped AS (
    DELETE FROM stream_events WHERE tenant = $3 AND number <= (SELECT count FROM stream) - ${KEPT}
  )
  SELECT pg_notify('events', $3) FROM stream`

const AFTER = `
  SELECT era, count, number, body FROM event_streams LEFT JOIN stream_events
  ON stream_events.tenant = event_streams.tenant AND number > $2 AND body IS NOT NULL
  WHERE event_streams.tenant = $1 ORDER BY number`

export function postgresEvents(database: Database): EventStore {
  const newEra = (): string => randomBytes(4).toString('hex')

  async function end(tenant: string): Promise<StreamPosition> {
    const found = await database.get<StreamPosition>('SELECT era, count FROM event_streams WHERE tenant = $1', tenant)
    if (found) return found
    await database.run('INSERT INTO event_streams VALUES ($1, $2, 0) ON CONFLICT DO NOTHING', tenant, newEra())
    return end(tenant)
  }

  return {
    async append({ home, epoch }, tenant, batch, events) {
      const bodies = events.map((event) => event && JSON.stringify(event))
      for (const each of audienceOf(tenant)) await database.run(APPEND, home, epoch, each, newEra(), batch, bodies)
    },
    end,
    async after(tenant, count) {
      const rows = await database.all<StreamPosition & { number: number; body: string | null }>(AFTER, tenant, count)
      const [first = { era: 'removed', count: 0 }] = rows
      return {
        end: { era: first.era, count: first.count },
        events: rows.flatMap(({ number, body }) => (body ? { ...JSON.parse(body), number } : [])),
      }
    },
    watch: (tenant, changed) => watchTenants(database, 'events', [tenant], changed),
  }
}
