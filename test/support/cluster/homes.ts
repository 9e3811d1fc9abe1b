// Rows for the store of homes, for tests that need no daemon.
import { randomUUID } from 'node:crypto'

export const LONG_MS = 600_000
export const PLACE = { address: '127.0.0.1:1', machine: 'test' }

export function listed(id, { name = `w${id}`, labels = {}, owners = [], step = 0 } = {}) {
  const [createdAt, sizes] = ['2026-01-01T00:00:00.000Z', { pending: 0, size: 0, snapshotSize: 0 }]
  const info = { id, name, project: null, directory: '/home/user', engine: 'native', follow: false, labels, createdAt }
  return { info: { ...info, state: 'stopped', step, ...sizes }, owners }
}

export function directoryOf(parts = {}) {
  return { workspaces: [], removed: [], routes: [], bytes: 0, wakeAt: null, ...parts }
}

/** Adds spares of a release of their own, so that no other test takes them. */
export async function addSpares({ homes, workers }, count, leaseMs = LONG_MS, release = randomUUID()) {
  const ids = await homes.addWorkers(release, count, LONG_MS)
  await Promise.all(ids.map((id) => workers.join(id, PLACE, leaseMs)))
  return { release, ids }
}

export async function addHome({ homes }, tenant = 'acme') {
  const home = randomUUID()
  await homes.add(home, tenant)
  return home
}

/** Has a new worker take the home, and returns its assignment with its id. */
export async function hold(store, home) {
  const { id } = await store.homes.assign(home, (await addSpares(store, 1)).release)
  return { id, ...(await store.workers.renew(id, LONG_MS)) }
}

export async function addSleepingHome(store, directory = {}, tenant = 'acme') {
  const held = await hold(store, await addHome(store, tenant))
  await store.workers.publish(held, 'first', directoryOf(directory))
  await store.workers.release(held.id)
  return held.home
}

/**
 * Adds the rows of `count` sleeping workspaces, each with a home of its own, whose objects do not exist. A tenth are the
 * tenant `large`'s, and the others are spread over tenants of ten.
 */
export async function addSleepers(database, count) {
  const fill = `
    WITH rows AS (
      SELECT n, md5(n::text) AS home, CASE WHEN n % 10 = 0 THEN 'large' ELSE 'sleeper-' || n / 11 END AS tenant
      FROM generate_series($1::bigint, $2::bigint) n
    ), homes AS (
      INSERT INTO homes (id, tenant, epoch, head, wake_at, due_at)
      SELECT home, tenant, 1, repeat('head', 100), now() + interval '1 day', now() + interval '1 day' FROM rows
    ), registrations AS (
      INSERT INTO registrations SELECT n, home, tenant, 'tenant:' || tenant, 'w' || n, n, home FROM rows
    ), routes AS (
      INSERT INTO routes SELECT 'preview', home, home, n, '{}' FROM rows
    )
    INSERT INTO listings SELECT n, home, tenant, false, ARRAY[home, tenant], $3 FROM rows`
  const body = JSON.stringify(listed(0))
  for (let from = 1; from <= count; from += 2000) await database.run(fill, from, Math.min(from + 1999, count), body)
  await database.run('ANALYZE')
}
