// PAWL_TEST_CHECKPOINTS sets how many checkpoints of each database are taken and recovered.
import { expect, test } from 'vitest'
import { postgres, sqlite } from '../support/databases.js'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { connected, gather, sh } from '../support/sdk.ts'

const CHECKPOINTS = Number(process.env.PAWL_TEST_CHECKPOINTS ?? 3)
const timeout = 300_000 + CHECKPOINTS * 30_000

const DATABASES = {
  'SQLite with a write-ahead log': sqlite('wal'),
  'SQLite with a rollback journal': sqlite('delete'),
  PostgreSQL: postgres(),
}

async function underLoad(load) {
  // As root, PostgreSQL runs as another user, who must reach the project.
  const box = new Playground(`${REPOSITORY}; chmod 755 ~/..`)
  const ws = await (await connected(box)).workspaces.create({ project: box.project })
  const job = await ws.exec(['sh', '-ec', load], { background: true })
  await expect.poll(gather(await job.attach()).text, { timeout: 120_000 }).toContain('up\n')
  return { box, ws }
}

/** Gives the number of transfers. */
function soundIn(printed) {
  expect(printed).toMatch(/^ok\n\d+\n$/)
  return Number(printed.slice('ok\n'.length))
}

for (const [name, { load, check }] of Object.entries(DATABASES)) {
  test(`${CHECKPOINTS} checkpoints of ${name} under write load all recover`, { timeout }, async () => {
    const { ws } = await underLoad(load)
    const transfers = []
    for (let taken = 0; taken < CHECKPOINTS; taken++) {
      const [fork] = await ws.fork()
      transfers.push(soundIn(await sh(fork, check)))
      await fork.remove({ force: true, forget: true })
    }
    // The load went on all the while.
    expect(transfers).toEqual([...new Set(transfers)].sort((a, b) => a - b))
  })
}

test('a database that is applied under write load recovers on the host', async () => {
  const { load, check } = sqlite('wal')
  const { box, ws } = await underLoad(load)
  await ws.apply()
  soundIn(box.host(check))
})
