// What a power cut needs of pawl, without a guest. test/machines/power-cuts.test.ts cuts real power.
import { statSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { ageSnapshots, editCatalog } from '../support/catalog.ts'
import { CHECKOUT, Playground } from '../support/playground.ts'

/** Leaves the store as a cut does just after a snapshot: the files that were copied into the layer are empty. */
function tearLayers(box) {
  editCatalog(
    box,
    `UPDATE layers SET unsynced_boot = 'earlier' WHERE unsynced_boot NOT NULL;
    UPDATE workspaces SET settings = json_replace(settings, '$.disk.boot', 'earlier')`,
  )
  box.host('find "$PAWL_HOME/layers" -type f -links 1 -exec truncate -s 0 {} +')
}

/** Starts the daemon anew, and gives a function that counts the flushes which it really makes during an action. */
function countFlushes(box) {
  const [library, log] = ['log-flushes.so', 'flushes'].map((name) => join(box.root, name))
  // Otherwise the snapshot's own flush could fall into an action.
  ageSnapshots(box)
  box.host(`cc -shared -fPIC -DFLUSH_LOG='"${log}"' -o '${library}' '${CHECKOUT}/test/support/log-flushes.c'
    : > '${log}'; LD_PRELOAD='${library}' pawl daemon start`)
  return async (action) => {
    const before = statSync(log).size
    await action()
    return statSync(log).size - before
  }
}

test('a change of expiry or of access is flushed before it is acknowledged, and a step is flushed only once', async () => {
  const box = new Playground()
  box.inside('true')
  const flushesOf = countFlushes(box)
  box.inside('true')
  const pawl = await connect({ home: box.env.PAWL_HOME })
  const workspace = await pawl.workspaces.open({ project: box.project })
  for (const ttlSeconds of [600, 6000, null]) expect(await flushesOf(() => workspace.update({ ttlSeconds }))).toBe(1)
  const { id } = await pawl.tokens.create()
  expect(await flushesOf(() => pawl.tokens.revoke(id))).toBeGreaterThan(0)
  expect(await flushesOf(() => box.ok('rule', 'deny', 'numbers'))).toBeGreaterThan(0)
  for (const script of ['touch file', 'cat numbers || :'])
    expect(await flushesOf(() => box.inside(script)), script).toBe(1)
})

test('checkpoints outlast a torn snapshot, with the files that an apply or a sync has replaced since', () => {
  const box = new Playground()
  box.inside('echo new > lib/alpha')
  box.ok('checkpoint', 'early')
  box.ok('apply')
  const applied = String(box.json('show').step)
  box.host('echo edited > lib/beta')
  box.ok('sync')
  tearLayers(box)
  expect(box.json('fsck')).toMatchObject({ problems: [], notices: [] })
  box.ok('undo', applied)
  box.host('rm numbers')
  box.ok('fork', '--at', 'early', 'then')
  expect(box.inside('cat lib/*; tail -n 1 numbers', '-w', 'then')).toBe('new\nbeta\n30\n')
  expect(box.host('cat lib/alpha')).toBe('alpha\n')
})

test('a file that a power cut took from both the snapshot and the host costs no work', () => {
  const box = new Playground()
  box.ok('create', 'apart')
  box.inside('echo work > lib/alpha', '-w', 'apart')
  tearLayers(box)
  box.host(': > lib/beta')
  expect(box.pawl('run', '-w', 'apart', 'cat', 'lib/alpha', 'lib/beta')).toMatchObject({
    status: 0,
    stdout: 'work\n',
    stderr: expect.stringContaining('the host changed lib/beta in place'),
  })
  expect(box.pending('-w', 'apart')).toEqual(['modified lib/alpha'])
  expect(box.json('fsck').problems).toEqual([])
})
