// What each thing that a cluster does costs PostgreSQL. It counts processor time, so a busy machine changes it little.
import { readFileSync } from 'node:fs'
import { onTestFinished, test } from 'vitest'
import { Database, postgresClusterStore } from '../../src/control/postgres/index.ts'
import { addSleepingHome, directoryOf, hold, LONG_MS, listed } from '../../test/support/cluster/homes.ts'
import { startPostgres } from '../../test/support/cluster/postgres.ts'

const ROUNDS = 300
const print = (line) => process.stdout.write(`${line}\n`)

test('costs', async () => {
  const postgres = await startPostgres()
  const database = await Database.open({ url: postgres.url, connections: 1 })
  onTestFinished(() => database.close().then(() => postgres.dispose()))
  const store = postgresClusterStore(database)
  const { pid } = await database.get('SELECT pg_backend_pid() AS pid')
  const cpuMs = () => Number.parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8'), 10) / 1e6

  async function measure(name, work) {
    const before = cpuMs()
    for (let round = 0; round < ROUNDS; round++) await work(round)
    print(`${name}: ${((cpuMs() - before) / ROUNDS).toFixed(2)} ms of PostgreSQL's processor time`)
  }

  const [asleep, held] = [await addSleepingHome(store), await hold(store, await addSleepingHome(store))]
  await measure('a renewal', () => store.workers.renew(held.id, LONG_MS))
  await measure('a publication', (step) =>
    store.workers.publish(held, 'head'.repeat(250), directoryOf({ workspaces: [listed(1, { step })] })),
  )
  await measure('waking and releasing', async () => {
    const { id } = await hold(store, asleep)
    await store.workers.serve(id)
    await store.workers.leave(id)
    await store.workers.release(id)
    await store.homes.forget(id)
  })
  const [, kib] = /Pss_Anon:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))
  print(`a connection: ${(kib / 1024).toFixed(1)} MiB`)
})
