// The store of homes and workers, on a real PostgreSQL. Each store has connections of its own, as a process would.
import { afterAll, describe, expect, test } from 'vitest'
import { Database, holdLease, postgresClusterStore } from '../../src/control/postgres/index.ts'
import {
  addHome,
  addSleepingHome,
  addSpares,
  directoryOf,
  hold,
  LONG_MS,
  listed,
  PLACE,
} from '../support/cluster/homes.ts'
import { startPostgres } from '../support/cluster/postgres.ts'

const postgres = await startPostgres({ deadlock_timeout: '100ms' })
const databases = await Promise.all([1, 2, 3, 4].map(() => Database.open({ url: postgres.url })))
const stores = databases.map(postgresClusterStore)
const [database, store] = [databases[0], stores[0]]
const { homes, workers, directory } = store

afterAll(async () => {
  await Promise.all(databases.map((each) => each.close()))
  await postgres.dispose()
})

const expire = (id) =>
  database.run(`UPDATE workers SET lease = '0', expires_at = now() - interval '1 ms' WHERE id = $1`, id)
const times = (count, work) => Promise.all(Array.from({ length: count }, (_, at) => work(stores[at % 4], at)))
const due = () => homes.takeDue(1000, LONG_MS)
const PAST = '2000-01-01T00:00:00.000Z'

describe('leases', () => {
  test('callers that race for one home all get the same worker', async () => {
    const [home, { release }] = [await addHome(store), await addSpares(store, 20)]
    const holders = await times(16, (each) => each.homes.assign(home, release))
    expect(new Set(holders.map(({ id }) => id)).size).toBe(1)
    expect(await homes.get(home)).toMatchObject({ epoch: 1, worker: holders[0].id })
    expect((await homes.workers()).filter((each) => each.home === home)).toHaveLength(1)
  })

  test('homes that race for too few spares never share one', async () => {
    const [wanted, { release, ids }] = [await times(16, (each) => addHome(each)), await addSpares(store, 5)]
    const holders = await times(16, (each, at) => each.homes.assign(wanted[at], release))
    expect(holders.flatMap((each) => each.id ?? []).sort()).toEqual(ids.sort())
    expect(holders.filter((each) => each === 'no-spare')).toHaveLength(11)
  })

  test('a worker whose home was taken can do nothing to it', async () => {
    const home = await addSleepingHome(store)
    const old = await hold(store, home)
    expect(old).toMatchObject({ epoch: 2, head: 'first', wasLost: false })
    await expire(old.id)
    const next = await hold(store, home)
    expect(next).toMatchObject({ epoch: 3, head: 'first', wasLost: true })
    expect(await workers.publish(old, 'stale')).toBe(false)
    expect(await workers.publish(old, 'stale', directoryOf({ workspaces: [listed(1)] }))).toBe(false)
    expect(await workers.renew(old.id, LONG_MS)).toBe('ended')
    await expect(database.transaction((each) => holdLease(each, old))).rejects.toMatchObject({ code: 'unavailable' })
    await database.transaction((each) => holdLease(each, next))
    await workers.release(old.id)
    expect(await homes.get(home)).toMatchObject({ head: 'first', worker: next.id })
    expect(await directory.workspace(1)).toBeUndefined()
  })

  test('a lease that has run out can be renewed until a gateway ends it', async () => {
    const held = await hold(store, await addSleepingHome(store))
    await expire(held.id)
    expect(await workers.renew(held.id, LONG_MS)).toMatchObject({ epoch: held.epoch })
    expect(await homes.reap(LONG_MS)).not.toContain(held.id)
    await expire(held.id)
    expect(await homes.reap(LONG_MS)).toContain(held.id)
    expect(await workers.publish(held, 'late')).toBe(false)
    expect(await due()).toContain(held.home)
  })

  test('a publication that arrives after a later one changes nothing', async () => {
    const held = await hold(store, await addSleepingHome(store))
    let open = () => {}
    const gate = new Promise((resolve) => (open = resolve))
    const transaction = (work) => gate.then(() => database.transaction(work))
    const slow = postgresClusterStore({ all: (...given) => database.all(...given), transaction }).workers
    const late = slow.publish(held, 'older', directoryOf())
    expect(await slow.publish(held, 'newer')).toBe(true)
    open()
    expect(await late).toBe(false)
    expect((await homes.get(held.home)).head).toBe('newer')
  })

  test('a loss is reported until a worker has released the home', async () => {
    const home = await addSleepingHome(store)
    await workers.abandon((await hold(store, home)).id)
    const failing = await hold(store, home)
    await workers.release(failing.id, { code: 'unavailable', message: 'S3 is away' })
    expect((await homes.worker(failing.id)).failure).toEqual({ code: 'unavailable', message: 'S3 is away' })
    const drained = await homes.assign(home, (await addSpares(store, 1)).release)
    await workers.release(drained.id)
    const last = await hold(store, home)
    expect(last.wasLost).toBe(true)
    await workers.release(last.id)
    expect((await hold(store, home)).wasLost).toBe(false)
  })

  test('a worker can be dismissed only until it has seen its assignment', async () => {
    const home = await addSleepingHome(store)
    const { id } = await homes.assign(home, (await addSpares(store, 1)).release)
    expect(await homes.dismiss(id)).toBe(true)
    const held = await hold(store, home)
    expect(held.wasLost).toBe(false)
    expect(await homes.dismiss(held.id)).toBe(false)
  })

  test('a spare that leaves while it is assigned never keeps the home', async () => {
    for (let round = 0; round < 100; round++) {
      const [home, { release, ids }] = [await addHome(store), await addSpares(store, 1)]
      const leave = () => database.run('SELECT pg_sleep($1)', (round % 10) / 5000).then(() => workers.release(ids[0]))
      await Promise.all([stores[1].homes.assign(home, release), leave()])
      expect([(await homes.get(home)).worker, (await homes.worker(ids[0])).state]).toEqual([null, 'ended'])
    }
  })

  test('only one process joins under an id', async () => {
    const [id] = await homes.addWorkers('twice', 1, LONG_MS)
    const joined = await times(4, (each) => each.workers.join(id, PLACE, LONG_MS))
    expect(joined.filter(Boolean)).toHaveLength(1)
    expect(await stores[joined.indexOf(true)].workers.join(id, PLACE, LONG_MS)).toBe(true)
  })

  test('while leases are cut at random, each holder starts from the last head that was acknowledged', async () => {
    const wanted = await times(3, (each) => addSleepingHome(each))
    const [acknowledged, openings] = [[], []]
    let [refused, isOver] = [0, false]
    async function work({ homes, workers }, home, steps) {
      const { release } = await addSpares({ homes, workers }, 1)
      const holder = await homes.assign(home, release)
      const lease = holder.release === release && (await workers.renew(holder.id, LONG_MS))
      if (!lease.home) return
      openings.push(lease)
      for (let step = 0; step < steps; step++) {
        const head = `${lease.epoch}.${step}`
        if (await workers.publish(lease, head, step % 2 ? undefined : directoryOf()))
          acknowledged.push({ ...lease, head })
        else refused++
      }
      await workers.release(holder.id)
    }
    async function cut() {
      for (let round = 0; !isOver; round++) {
        const { worker } = await homes.get(wanted[round % 3])
        if (worker) await expire(worker)
        if (round % 2) await homes.reap(LONG_MS)
      }
    }
    const cutting = cut()
    await times(8, async (each, at) => {
      for (let round = 0; round < 60; round++) await work(each, wanted[(at + round) % 3], 1 + (round % 6))
    }).finally(() => (isOver = true))
    await cutting

    expect(Math.min(refused, acknowledged.length, openings.length)).toBeGreaterThan(20)
    expect(new Set(openings.map(({ home, epoch }) => `${home} ${epoch}`)).size).toBe(openings.length)
    const inOrder = acknowledged.toSorted((one, other) => one.epoch - other.epoch)
    const lastBefore = (home, epoch) =>
      inOrder.findLast((each) => each.home === home && each.epoch < epoch)?.head ?? 'first'
    for (const { home, epoch, head } of openings) expect(head).toBe(lastBefore(home, epoch))
    for (const home of wanted) expect((await homes.get(home)).head).toBe(lastBefore(home, Infinity))
  })
})

describe('upkeep', () => {
  test('gateways that fill the pool together add each worker once', async () => {
    expect((await times(12, (each) => each.homes.addWorkers('pool', 5, LONG_MS))).flat()).toHaveLength(5)
  })

  test('a spare that no gateway wants is reaped', async () => {
    const { release, ids } = await addSpares(store, 3)
    await database.run('UPDATE workers SET wanted_until = $2 WHERE release = $1', release, PAST)
    expect(await homes.addWorkers(release, 1, LONG_MS)).toEqual([])
    expect((await homes.reap(LONG_MS)).filter((id) => ids.includes(id))).toHaveLength(2)
  })

  test('a due home goes to one gateway, and no other home to any', async () => {
    await due()
    const wanted = await times(12, (each) => addSleepingHome(each, { wakeAt: PAST }))
    await addSleepingHome(store, { wakeAt: '2999-01-01T00:00:00.000Z' })
    await addSleepingHome(store)
    await hold(store, await addSleepingHome(store, { wakeAt: PAST }))
    const taken = (await times(8, (each) => each.homes.takeDue(100, LONG_MS))).flat()
    expect(taken.sort()).toEqual(wanted.sort())
  })

  test('a home that keeps killing its workers is tried less and less often', async () => {
    const home = await addSleepingHome(store)
    for (let round = 0; round < 10; round++) await workers.abandon((await hold(store, home)).id)
    expect(await due()).not.toContain(home)
  })

  test('a home with no head is deleted when it is released, but not when it is lost', async () => {
    const home = await addHome(store)
    await workers.abandon((await hold(store, home)).id)
    expect(await due()).toContain(home)
    await workers.release((await hold(store, home)).id)
    expect(await homes.assign(home, 'any')).toBe('no-home')
  })
})

describe('the directory', () => {
  const idsOf = async (among) => (await directory.workspaces(among)).map(({ info }) => info.id)

  test('selects by tenant, scope, name and label, whatever they hold', async () => {
    const odd = `\0'"\\{,}\ud800${'x'.repeat(9000)}`
    const first = listed(11, { labels: { team: 'a', [odd]: odd }, owners: ['token#1'] })
    const home = await addSleepingHome(
      store,
      { workspaces: [listed(12, { labels: { team: 'b' } }), first], bytes: 2 ** 40 },
      'one',
    )
    await addSleepingHome(store, { workspaces: [listed(13, { name: 'w11' })] }, 'two')
    await addSleepingHome(store, { workspaces: [listed(14)] }, 'own-three')
    expect(await directory.workspace(11)).toEqual({ ...first, home, tenant: 'one', isAwake: false })
    expect(await idsOf({ tenant: 'one' })).toEqual([11, 12])
    expect(await idsOf({ tenant: 'local' })).toEqual([14])
    expect(await idsOf({ tenant: 'two', name: 'w11' })).toEqual([13])
    expect(await idsOf({ tenant: 'two', name: odd })).toEqual([])
    expect(await idsOf({ tenant: 'one', labels: [['team']] })).toEqual([11, 12])
    expect(await idsOf({ tenant: 'one', labels: [['team', 'b']] })).toEqual([12])
    expect(await idsOf({ tenant: 'one', labels: [['team'], [odd, odd]] })).toEqual([11])
    expect(await idsOf({ tenant: 'one', scope: { ids: [], owner: 'token#1' } })).toEqual([11])
    expect(await idsOf({ tenant: 'one', scope: { ids: [12, 13], owner: '' } })).toEqual([12])
    expect(await directory.workspace(Number.NaN)).toBeUndefined()
    expect(await directory.bytes('one')).toBe(2 ** 40)
  })

  test('is replaced with each publication that has one', async () => {
    const route = (key, workspace, detail) => ({ kind: 'preview', key, workspace, detail })
    const workspaces = [listed(21, { owners: ['me'] }), listed(22), listed(23)]
    const home = await addSleepingHome(store, { workspaces, routes: [route('a', 21, 1), route('b', 22)] }, 'four')
    const held = await hold(store, home)
    const gone = { info: { ...listed(22).info, removedAt: PAST }, owners: [] }
    const next = { workspaces: [listed(21, { owners: ['me'], step: 5 })], removed: [gone], routes: [route('a', 21, 2)] }
    await workers.publish(held, 'second', directoryOf(next))
    await workers.publish(held, 'third')
    expect(await directory.workspaces({ tenant: 'four' })).toMatchObject([{ info: { id: 21, step: 5 }, isAwake: true }])
    expect(await directory.removedWorkspaces({ tenant: 'four' })).toMatchObject([gone])
    expect(await directory.removedWorkspace(22)).toMatchObject(gone)
    expect(await directory.routes('preview', { tenant: 'four' })).toMatchObject([
      { key: 'a', detail: 2, owners: ['me'] },
    ])
    expect(await directory.route('preview', 'a')).toMatchObject({ home, workspace: 21 })
    for (const key of ['b', '\0']) expect(await directory.route('preview', key)).toBeUndefined()
  })
})
