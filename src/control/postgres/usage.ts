// The table `usage`: a row for each tenant and hour in which anything changed, added up over all hosts.
//
// Disk space counts as in ../sqlite/usage.ts. `usage_disks` has what each host last reported, and `usage_batches` the
// last batch of each.
import { HOUR_MS } from '../../model/units.ts'
import type { UsageBatch, UsageEntry, UsageStore } from '../usage-store.ts'
import type { Sql, Transact } from './sql.ts'

const ADD = `
  INSERT INTO usage VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (tenant, created, hour) DO UPDATE SET
    awake = usage.awake + $4, cpu = usage.cpu + $5, memory = usage.memory + $6, bytes_in = usage.bytes_in + $7,
    bytes_out = usage.bytes_out + $8, disk_change = usage.disk_change + $9, disk_lag = usage.disk_lag + $10`

const TOTALS = `
  SELECT tenant, created AS "tenantCreatedAt",
    round(sum(awake * is_inside)::numeric, 3) AS "awakeSeconds",
    round(sum(cpu * is_inside)::numeric, 3) AS "cpuSeconds",
    round(sum(memory * is_inside)) AS "memoryByteSeconds",
    greatest(0, round(sum(disk_change * ($2 - greatest(hour, $1)) / 1000 - disk_lag * is_inside))) AS "diskByteSeconds",
    sum(bytes_in * is_inside) AS "bytesIn",
    sum(bytes_out * is_inside) AS "bytesOut"
  FROM (SELECT *, (hour >= $1::float8)::int AS is_inside FROM usage WHERE hour < $2::float8) AS hours
  WHERE $3::text IS NULL OR tenant = $3 GROUP BY tenant, created ORDER BY tenant, created`

const CREATED = `
  SELECT coalesce(
    (SELECT body::json ->> 'createdAt' FROM tenants WHERE name = $1), (SELECT max(created) FROM usage WHERE tenant = $1), ''
  ) AS created`

export function postgresUsage(sql: Sql, transact: Transact): UsageStore {
  return {
    record: (host, { seq, entries, marks }) =>
      transact(async (transaction) => {
        await transaction.lock(`usage ${host}`)
        if (seq <= (await last(transaction, host)).seq) return
        // Hosts share rows, so all lock them in the same order.
        const inOrder = entries.toSorted((a, b) => a.tenant.localeCompare(b.tenant, 'en') || hourOf(a) - hourOf(b))
        for (const entry of inOrder) await add(transaction, host, entry)
        const text = 'INSERT INTO usage_batches VALUES ($1, $2) ON CONFLICT (host) DO UPDATE SET body = $2'
        await transaction.run(text, host, JSON.stringify({ seq, marks }))
      }),
    last: (host) => last(sql, host),
    totals: ({ tenant, since, until }) => sql.all(TOTALS, since, until, tenant),
  }
}

async function last(sql: Sql, host: string): Promise<Omit<UsageBatch, 'entries'>> {
  const [batch] = await sql.bodies<UsageBatch>('SELECT body FROM usage_batches WHERE host = $1', host)
  return batch ?? { seq: 0, marks: [] }
}

async function add(sql: Sql, host: string, entry: UsageEntry): Promise<void> {
  const {
    tenant,
    at,
    diskBytes,
    awakeSeconds = 0,
    cpuSeconds = 0,
    memoryByteSeconds = 0,
    bytesIn = 0,
    bytesOut = 0,
  } = entry
  const { created } = (await sql.get(CREATED, tenant)) as { created: string }
  const change = diskBytes === undefined ? 0 : await changeDisk(sql, [host, tenant, created], diskBytes)
  const values = [
    awakeSeconds,
    cpuSeconds,
    memoryByteSeconds,
    bytesIn,
    bytesOut,
    change,
    (change * (at % HOUR_MS)) / 1000,
  ]
  if (values.some((value) => value !== 0)) await sql.run(ADD, tenant, created, hourOf(entry), ...values)
}

/** Stores a tenant's disk space on a host, and returns by how much it has grown. */
async function changeDisk(sql: Sql, key: string[], bytes: number): Promise<number> {
  const text = 'DELETE FROM usage_disks WHERE (host, tenant, created) = ($1, $2, $3) RETURNING bytes'
  const before = await sql.get<{ bytes: number }>(text, ...key)
  if (bytes > 0) await sql.run('INSERT INTO usage_disks VALUES ($1, $2, $3, $4)', ...key, bytes)
  return bytes - (before?.bytes ?? 0)
}

function hourOf({ at }: UsageEntry): number {
  return Math.floor(at / HOUR_MS) * HOUR_MS
}
