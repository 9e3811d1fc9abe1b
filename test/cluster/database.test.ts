// What pawl builds on PostgreSQL, apart from the control plane's own decisions.
import { afterAll, expect, onTestFinished, test } from 'vitest'
import { Database, postgresControlPlane } from '../../src/control/index.ts'
import { MIGRATIONS, migrate } from '../../src/control/postgres/migrations.ts'
import { startPostgres } from '../support/cluster/postgres.ts'

const postgres = await startPostgres({ synchronous_commit: 'off', default_transaction_isolation: 'serializable' })
afterAll(() => postgres.dispose())

async function open(url, more = {}) {
  const database = await Database.open({ url, ...more })
  onTestFinished(() => database.close())
  return database
}

const named = (names) => names.map((name) => ({ name, globalId: name }))

test('processes that start together migrate once, and an older one goes on unless a migration breaks it', async () => {
  const url = await postgres.newDatabase()
  const [database, other] = await Promise.all([open(url), open(url), open(url)])
  const versions = async () => (await database.all('SELECT FROM migrations')).length
  expect(await versions()).toBe(MIGRATIONS.length)

  const newer = [...MIGRATIONS, { sql: 'CREATE TABLE added ()' }]
  await expect(migrate(database, [...newer, { sql: 'not SQL' }])).rejects.toThrow('syntax error')
  expect(await versions()).toBe(MIGRATIONS.length)
  await Promise.all([migrate(database, newer), migrate(other, newer)])
  await open(url)
  await migrate(database, [...newer, { sql: 'DROP TABLE added', breaksOlder: true }])
  await expect(open(url)).rejects.toMatchObject({ code: 'newer-format' })
})

test("ids are unique across processes, and a customer's do not count the others' rows", async () => {
  const url = await postgres.newDatabase()
  const databases = [await open(url), await open(url)]
  const ids = (await Promise.all(Array.from({ length: 40 }, (_, at) => databases[at % 2].newIds(5)))).flat()
  expect(new Set(ids).size).toBe(200)

  const { workspaces } = postgresControlPlane(databases[0])
  const create = async (project, names) =>
    (await workspaces.create({ tenant: 'local', project, host: project }, named(names), 9999)).created
  const clock = async () =>
    (await databases[1].get('SELECT (extract(epoch FROM clock_timestamp()) * 100000)::bigint AS now')).now
  await create(
    'others',
    Array.from({ length: 1000 }, (_, at) => `w${at}`),
  )
  const [before, [{ id }], after] = [await clock(), await create('mine', ['w']), await clock()]
  // So it says only what time it is.
  expect([before <= id, id <= after]).toEqual([true, true])
})

test('a host that comes back with a name that another has taken since does not take it away', async () => {
  const { workspaces } = postgresControlPlane(await open(await postgres.newDatabase()))
  const create = (host) => workspaces.create({ tenant: 'local', project: 'p', host }, named(['w']), 1)
  const [first] = (await create('a')).created
  await workspaces.release(first.id, false)
  await create('b')
  await workspaces.reconcile('a', [first])
  expect([await workspaces.count('a'), await workspaces.count('b')]).toEqual([
    { all: 1, removed: 1 },
    { all: 1, removed: 0 },
  ])
})

test('while PostgreSQL is away calls fail as unavailable, and then nothing is lost and listeners read again', async () => {
  const database = await open(await postgres.newDatabase())
  const { tenants } = postgresControlPlane(database)
  const heard = []
  await database.listen('news', (payload) => heard.push(payload))
  const cutOff = database.transaction(async (transaction) => {
    await transaction.run('DELETE FROM tenants')
    await tenants.add({ name: 'acme', createdAt: '' })
    await postgres.stop()
  })
  const away = { code: 'unavailable', message: expect.stringMatching(/^PostgreSQL is unavailable: \D+$/) }
  await expect(cutOff).rejects.toMatchObject(away)
  await expect(tenants.list()).rejects.toMatchObject(away)

  await postgres.start()
  expect((await tenants.list()).map(({ name }) => name)).toEqual(['acme', 'local'])
  await expect.poll(() => heard).toEqual([undefined])
  await database.notify('news', 'back')
  await expect.poll(() => heard).toEqual([undefined, 'back'])
})

test('a password can be given apart, and errors about settings or values show none', async () => {
  const url = new URL(postgres.url)
  const { password } = url
  url.password = 'wrong'
  await expect(open(url.href)).rejects.toThrow(
    /^PostgreSQL is unavailable: it does not accept the user or the password$/,
  )
  await expect(open(`mysql://me:${password}@db`)).rejects.toThrow(
    /must have the form postgres:\/\/USER@HOST:PORT\/DATABASE$/,
  )
  await expect(open(`${postgres.url}?sslmode=disable`, { ca: 'any' })).rejects.toThrow('no trusted TLS connection')
  const { tenants } = postgresControlPlane(await open(url.href, { password }))
  await expect(tenants.get('a\0b')).rejects.toMatchObject({ code: 'invalid' })
})
