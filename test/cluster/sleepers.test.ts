import { randomUUID } from 'node:crypto'
import { expect, onTestFinished, test } from 'vitest'
import { Database, postgresClusterStore, postgresControlPlane } from '../../src/control/postgres/index.ts'
import { addHome, addSleepers, directoryOf, hold, LONG_MS, listed } from '../support/cluster/homes.ts'
import { startPostgres } from '../support/cluster/postgres.ts'

const ROWS_READ = 'SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) AS rows FROM pg_stat_user_tables'

test('beside 100,000 sleeping workspaces, creating, waking and listing read a few dozen rows', async () => {
  const postgres = await startPostgres({ autovacuum: 'off' })
  const database = await Database.open({ url: postgres.url, connections: 1 })
  onTestFinished(() => database.close().then(() => postgres.dispose()))
  const [store, control] = [postgresClusterStore(database), postgresControlPlane(database)]
  const { homes, workers, directory } = store
  await addSleepers(database, 100_000)
  await control.tenants.add({ name: 'large', createdAt: new Date().toISOString() })

  const rowsRead = () => database.run('SELECT pg_stat_force_next_flush()').then(() => database.get(ROWS_READ))
  async function cheaply(name, work) {
    const before = await rowsRead()
    const result = await work()
    expect((await rowsRead()).rows - before.rows, name).toBeLessThan(100)
    return result
  }

  const id = await cheaply('create', async () => {
    const held = await hold(store, await addHome(store, 'large'))
    const place = { tenant: 'large', project: 'tenant:large', host: held.home }
    const [{ id }] = (await control.workspaces.create(place, [{ name: 'new', globalId: randomUUID() }], 1e6, 1e6))
      .created
    const workspaces = [listed(id, { name: 'new', labels: { team: 'web' }, owners: ['me'] })]
    await workers.publish(
      held,
      'head',
      directoryOf({ workspaces, routes: [{ kind: 'preview', key: 'a', workspace: id }] }),
    )
    await workers.release(held.id)
    return id
  })
  await cheaply('wake', async () => hold(store, (await directory.workspace(id)).home))
  await cheaply('upkeep', () => Promise.all([homes.takeDue(32, LONG_MS), homes.reap(LONG_MS)]))
  expect(await cheaply('route', () => directory.route('preview', 'a'))).toMatchObject({ workspace: id })
  expect(await cheaply('tenant', () => directory.workspaces({ tenant: 'sleeper-7' }))).toHaveLength(10)
  expect(await cheaply('operator', () => directory.workspaces({ tenant: 'local' }))).toEqual([])
  for (const among of [{ name: 'new' }, { labels: [['team', 'web']] }, { scope: { ids: [], owner: 'me' } }])
    expect(
      await cheaply(Object.keys(among)[0], () => directory.workspaces({ tenant: 'large', ...among })),
    ).toHaveLength(1)
})
