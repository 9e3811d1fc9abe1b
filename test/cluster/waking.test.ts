// Two gateways' wakers on a real PostgreSQL. The jobs here only follow a worker's steps in the store, so that a test
// can make one fail at any of them.
import { randomUUID } from 'node:crypto'
import { afterAll, expect, onTestFinished, test } from 'vitest'
import { Database, postgresClusterStore } from '../../src/control/postgres/index.ts'
import { Waker } from '../../src/gateway/waking/index.ts'
import { PawlError } from '../../src/model/errors.ts'
import { addSleepingHome, directoryOf, PLACE } from '../support/cluster/homes.ts'
import { startPostgres } from '../support/cluster/postgres.ts'

const LEASE_MS = 1500
const postgres = await startPostgres()

afterAll(() => postgres.dispose())

class Jobs {
  jobs = new Map()
  reports = new Set()
  openings = []
  /** What a test changes: an error for `start`, whether jobs exit or stay pending, and why homes cannot be opened. */
  faults = {}

  constructor(database) {
    this.database = database
  }

  async start(id) {
    if (this.faults.start) throw this.faults.start
    const job = { id, state: 'pending' }
    this.jobs.set(id, job)
    if (this.faults.exit) this.end(job)
    else if (!this.faults.pending) void this.run(job).catch(() => this.end(job))
  }

  async run(job) {
    const { workers } = postgresClusterStore(this.database)
    job.state = 'running'
    await workers.join(job.id, PLACE, LEASE_MS)
    for (let isOpen = false; job.state === 'running'; await new Promise((resolve) => setTimeout(resolve, 20))) {
      const lease = job.isFrozen || (await workers.renew(job.id, LEASE_MS).catch(() => 'away'))
      if (!lease.home || isOpen) continue
      isOpen = this.openings.push(lease)
      if (this.faults.open) return workers.release(job.id, this.faults.open)
      await workers.publish(lease, 'head', directoryOf())
      await workers.serve(job.id)
    }
  }

  end(job) {
    job.state = 'ended'
    for (const report of this.reports) report([...this.jobs.values()])
  }

  async stop(id) {
    const job = this.jobs.get(id)
    if (this.jobs.delete(id)) this.end(job)
  }

  watch(report) {
    this.reports.add(report)
  }
}

async function setUp({ faults = {}, ...options } = {}) {
  const url = await postgres.newDatabase()
  const databases = await Promise.all([1, 2, 3].map(() => Database.open({ url })))
  const [store, ...others] = databases.map(postgresClusterStore)
  const scheduler = Object.assign(new Jobs(databases[0]), { faults })
  const wakers = others.map(({ homes }) => new Waker({ homes, scheduler, release: 'one', spares: 2, ...options }))
  for (const waker of wakers) waker.start()
  onTestFinished(async () => {
    await Promise.all(wakers.map((each) => each.stop()))
    for (const id of scheduler.jobs.keys()) await scheduler.stop(id)
    await Promise.all(databases.map((each) => each.close()))
  })
  const spares = async () => (await store.homes.workers()).filter(({ state }) => state === 'spare').map(({ id }) => id)
  return { store, scheduler, wakers, waker: wakers[0], spares, home: await addSleepingHome(store) }
}

test('a crowd on two gateways wakes a home once, and the pool fills again', async () => {
  const { wakers, scheduler, home, spares } = await setUp()
  const woken = await Promise.all(Array.from({ length: 200 }, (_, at) => wakers[at % 2].wake(home)))
  expect(new Set(woken.map(({ id }) => id)).size).toBe(1)
  expect(scheduler.openings).toHaveLength(1)
  await expect.poll(async () => (await spares()).length).toBeGreaterThanOrEqual(2)
  await expect(wakers[0].wake(randomUUID())).rejects.toMatchObject({ code: 'not-found' })
})

test('with no spares, each new home gets a worker of its own', async () => {
  const { wakers } = await setUp({ spares: 0 })
  const made = await Promise.all(Array.from({ length: 20 }, (_, at) => wakers[at % 2].create('acme')))
  expect(new Set(made.map(({ id }) => id)).size).toBe(20)
})

test('a worker that cannot be reached keeps its home while it renews, and loses it when it stops', async () => {
  const { waker, scheduler, home } = await setUp()
  const { id } = await waker.wake(home)
  expect((await waker.wake(home, { not: id })).id).toBe(id)
  scheduler.end(scheduler.jobs.get(id))
  await expect.poll(async () => (await waker.wake(home, { not: id })).id).not.toBe(id)
  expect(scheduler.openings.map(({ wasLost }) => wasLost)).toEqual([false, true])
  await expect.poll(() => scheduler.jobs.has(id)).toBe(false)
})

test('spares that have died unnoticed are passed over, and nothing counts as lost', async () => {
  const { waker, scheduler, home, spares } = await setUp()
  await expect.poll(spares).toHaveLength(2)
  const dead = await spares()
  for (const id of dead) scheduler.jobs.get(id).isFrozen = true
  expect(dead).not.toContain((await waker.wake(home)).id)
  expect(scheduler.openings).toMatchObject([{ wasLost: false }])
})

test('a request gets the reason why its home cannot be opened, and works when that has passed', async () => {
  const open = { code: 'unavailable', message: 'S3 is unavailable' }
  const { waker, scheduler, home } = await setUp({ faults: { open } })
  await expect(waker.wake(home)).rejects.toMatchObject(open)
  scheduler.faults = {}
  expect(await waker.wake(home)).toMatchObject({ home })
})

test.each([
  [{ start: new PawlError('unavailable', 'Nomad is unavailable') }, 'Nomad is unavailable'],
  [{ exit: true }, 'exited as it started'],
])('a request is told why no worker starts (%#), and works when one does', async (faults, message) => {
  const { waker, scheduler, home } = await setUp({ faults })
  await expect(waker.wake(home)).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringContaining(message),
  })
  scheduler.faults = {}
  await expect.poll(() => waker.wake(home)).toMatchObject({ home })
})

test('a request for which no machine has room can be cancelled, and gives up in the end', async () => {
  const { waker, home } = await setUp({ faults: { pending: true }, patienceMs: 300 })
  await expect(waker.wake(home, { signal: AbortSignal.abort() })).rejects.toMatchObject({ code: 'aborted' })
  await expect(waker.wake(home)).rejects.toThrow('no machine')
})

test('a home wakes by itself when its time has come', async () => {
  const { store, scheduler } = await setUp()
  const home = await addSleepingHome(store, { wakeAt: new Date(Date.now() + 300).toISOString() })
  await expect.poll(() => scheduler.openings).toMatchObject([{ home }])
})

test('while PostgreSQL is away a request is told so, and afterwards the worker still has its home', async () => {
  const { waker, home } = await setUp()
  const before = await waker.wake(home)
  await postgres.stop()
  await expect(waker.wake(home)).rejects.toThrow('PostgreSQL is unavailable')
  await new Promise((resolve) => setTimeout(resolve, LEASE_MS))
  await postgres.start()
  expect(await waker.wake(home)).toEqual(before)
})
