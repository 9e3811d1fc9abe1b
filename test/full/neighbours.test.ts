// One project never waits for another, and garbage collection runs beside everything else.
import { once } from 'node:events'
import { createWriteStream, existsSync } from 'node:fs'
import { request } from 'node:http'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { connected, sh } from '../support/sdk.ts'

const MB = 1_000_000
const random = (name, megabytes) => `head -c ${megabytes * MB} /dev/urandom > ${name}`
const used = (box) => Number(box.host('du -sB1 "$PAWL_HOME" | cut -f1'))
const OTHER = `mkdir ~/other; (cd ~/other; ${REPOSITORY})`

/** Starts a `commit --push` in `default` that holds the workspace's lock until the returned function is called. */
async function stalledPush(box) {
  box.host(`git clone -q --bare . ../origin; git remote add origin ../origin
    printf '#!/bin/sh\ntouch ~/pushing; until [ -e ~/go ]; do sleep 0.05; done\n' > ../origin/hooks/pre-receive
    chmod +x ../origin/hooks/pre-receive`)
  box.inside('echo work > lib/alpha')
  const push = box.start(box.bin, ['commit', '--push'])
  await expect.poll(() => existsSync(join(box.home, 'pushing'))).toBe(true)
  return async () => {
    box.host('touch ~/go')
    expect(await push.ended).toMatchObject({ status: 0 })
  }
}

function call(box, path, options = {}) {
  const outgoing = request({ socketPath: join(box.env.PAWL_HOME, 'run/daemon.sock'), path: `/v1${path}`, ...options })
  return once(outgoing.end(), 'response').then(([response]) => response)
}

test('a stalled push holds up neither a removal nor any other verb, and the space still comes back', async () => {
  const box = new Playground(`${REPOSITORY}; ${OTHER}`)
  const other = ['--project', join(box.home, 'other')]
  box.host(`cd ~/other; pawl run --new large -- sh -c '${random('blob', 20)}'`)
  box.ok('create', 'sibling')
  const finishPush = await stalledPush(box)
  box.ok('rm', 'large', '--force', '--forget', ...other)
  expect(used(box)).toBeLessThan(10 * MB)
  expect(box.pawl('rm', 'sibling', '--forget')).toMatchObject({
    status: 0,
    stderr: expect.stringContaining('some space there will be freed later'),
  })
  expect(box.host('cd ~/other; pawl run -- echo answered')).toBe('answered\n')
  expect(box.inside('echo answered', '--new', 'another')).toBe('answered\n')
  box.ok('fsck')
  await finishPush()
  box.ok('fsck')
})

test('a workspace that is busy when its time is up does not delay the expiry of another', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const busy = await pawl.workspaces.open({ project: box.project })
  const brief = await pawl.workspaces.create({ project: box.project, name: 'brief' })
  box.inside('true')
  await busy.update({ ttlSeconds: 15 })
  const finishPush = await stalledPush(box)
  await brief.update({ ttlSeconds: 15 })
  const removed = () => box.json('ls', '--removed').map(({ name }) => name)
  await expect.poll(removed, { timeout: 60_000 }).toEqual(['brief'])
  await finishPush()
  await expect.poll(removed).toEqual(['default', 'brief'])
})

test('a stalled export stops no collection, and is whole even if its workspace is erased meanwhile', async () => {
  const box = new Playground(`${REPOSITORY}; ${random('asset', 5)}`)
  const sums = box.inside(`${random('blob', 20)}; cksum asset blob`, '--new', 'sent')
  const [{ id }] = box.json('ls')
  const stalled = await call(box, `/workspaces/${id}/export`, { method: 'POST' })
  const before = used(box)
  box.inside(random('junk', 40), '--new', 'junk')
  box.ok('rm', 'junk', 'sent', '--force', '--forget')
  box.ok('gc')
  expect(used(box)).toBeLessThan(before)
  await pipeline(stalled, createWriteStream(join(box.home, 'sent.pawl')))
  box.ok('gc')
  expect(used(box)).toBeLessThan(MB)
  box.ok('import', join(box.home, 'sent.pawl'))
  expect(box.inside('cksum asset blob', '-w', 'sent')).toBe(sums)
})

test('collections in a row lose nothing that steps, forks, merges and syncs write beside them', async () => {
  // The ballast makes the store large enough to be read on another thread.
  const box = new Playground(
    `${REPOSITORY}; ${OTHER}; echo 'keep: { days: 0 }' | tee pawl.yaml > ~/other/pawl.yaml; ${random('ballast', 17)}`,
  )
  const pawl = await connected(box)
  let isWorking = true
  const collecting = (async () => {
    let expired = 0
    while (isWorking) expired += (await pawl.gc({ removed: true })).expired
    return expired
  })()
  // The same few contents come and go, so that what was garbage a moment ago is written again.
  const fill = (n) => `seq ${n % 3} 200000`
  const work = async (project) => {
    const main = await pawl.workspaces.create({ project, name: 'main' })
    for (let round = 0; round < 8; round++) {
      const [fork] = await main.fork({ name: `fork-${round}` })
      await sh(fork, `mkdir -p deep/er; ${fill(round)} > deep/er/data`)
      box.host(`${fill(round + 1)} > '${project}/from-host'`)
      await main.sync()
      await main.merge(fork.name)
      await fork.remove({ force: true, forget: true })
      await sh(main, `${fill(round)} | cmp - deep/er/data; ${fill(round + 1)} | cmp - from-host; rm -r deep`)
      expect((await pawl.fsck()).problems).toEqual([])
    }
  }
  await Promise.all([box.project, join(box.home, 'other')].map(work)).finally(() => (isWorking = false))
  expect(await collecting).toBeGreaterThan(0)
  expect((await pawl.fsck()).problems).toEqual([])
})

test('progress goes only to the client whose work it is', async () => {
  const box = new Playground(
    `${REPOSITORY}; echo 'setup: ["until [ -e ~/shared/go ]; do sleep 0.05; done"]' > pawl.yaml; mkdir ~/shared; ${OTHER}`,
  )
  box.ok('rule', 'share', join(box.home, 'shared'))
  const waiting = box.start('script', ['-qec', 'TERM=xterm pawl run -- true', '/dev/null'])
  await waiting.until('setup: until')
  for (const headers of [{}, { 'pawl-client-id': 'another' }])
    expect(String(await (await call(box, '/activity', { headers })).toArray())).toBe('[]')
  box.host('touch ~/shared/go')
  expect(await waiting.ended).toMatchObject({ status: 0 })
})
