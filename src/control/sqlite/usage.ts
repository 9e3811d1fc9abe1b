// The table `usage`: a row for each tenant, host and hour in which anything changed.
//
// Disk space counts while nothing runs, and then no row is written. So a row has the change of the disk space in its
// hour, and in `disk_lag` each part of that change times the seconds of the hour that passed before it.
import { HOUR_MS } from '../../model/units.ts'
import type { Catalog } from '../../store/index.ts'
import type { UsageBatch, UsageEntry, UsageStore } from '../usage-store.ts'

const ADD = `
  INSERT INTO usage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    awake = awake + excluded.awake, cpu = cpu + excluded.cpu, memory = memory + excluded.memory,
    bytes_in = bytes_in + excluded.bytes_in, bytes_out = bytes_out + excluded.bytes_out,
    disk_change = disk_change + excluded.disk_change, disk_lag = disk_lag + excluded.disk_lag`

const TOTALS = `
  SELECT tenant, created AS tenantCreatedAt,
    round(total(awake * is_inside), 3) AS awakeSeconds,
    round(total(cpu * is_inside), 3) AS cpuSeconds,
    round(total(memory * is_inside)) AS memoryByteSeconds,
    max(0, round(total(disk_change * (until - max(hour, since)) / 1000.0 - disk_lag * is_inside))) AS diskByteSeconds,
    total(bytes_in * is_inside) AS bytesIn,
    total(bytes_out * is_inside) AS bytesOut
  FROM (SELECT *, hour >= since AS is_inside FROM usage, (SELECT ? AS since, ? AS until) WHERE hour < until)`

const CREATED = `
  SELECT coalesce(
    (SELECT body ->> 'createdAt' FROM tenants WHERE name = ?), (SELECT max(created) FROM usage WHERE tenant = ?), ''
  ) AS created`

export function sqliteUsage(catalog: Catalog): UsageStore {
  const factOf = (host: string): string => `usage recorded by ${host}`
  const last = (host: string): Omit<UsageBatch, 'entries'> => catalog.fact(factOf(host)) ?? { seq: 0, marks: [] }
  const diskOf = (...key: string[]): number => {
    const sql = 'SELECT total(disk_change) AS bytes FROM usage WHERE tenant = ? AND created = ? AND host = ?'
    return catalog.get<{ bytes: number }>(sql, ...key)?.bytes ?? 0
  }
  const add = (host: string, { tenant, at, diskBytes, ...amounts }: UsageEntry): void => {
    const key = [tenant, catalog.get<{ created: string }>(CREATED, tenant, tenant)?.created ?? '', host]
    const { awakeSeconds = 0, cpuSeconds = 0, memoryByteSeconds = 0, bytesIn = 0, bytesOut = 0 } = amounts
    const change = diskBytes === undefined ? 0 : diskBytes - diskOf(...key)
    const intoHour = at % HOUR_MS
    const values = [awakeSeconds, cpuSeconds, memoryByteSeconds, bytesIn, bytesOut, change, (change * intoHour) / 1000]
    if (values.some((value) => value !== 0)) catalog.run(ADD, ...key, at - intoHour, ...values)
  }

  return {
    record: async (host, { seq, entries, marks }) =>
      catalog.transaction(() => {
        if (seq <= last(host).seq) return
        for (const entry of entries) add(host, entry)
        catalog.keepFact(factOf(host), { seq, marks })
      }),
    last: async (host) => last(host),
    totals: async ({ tenant, since, until }) =>
      tenant === undefined
        ? catalog.all(`${TOTALS} GROUP BY tenant, created`, since, until)
        : catalog.all(`${TOTALS} WHERE tenant = ? GROUP BY created`, since, until, tenant),
  }
}
