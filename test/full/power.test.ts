// What a power cut needs of pawl, without a guest. test/machines/power-cuts.test.ts cuts real power.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { editCatalog } from '../support/catalog.ts'
import { Playground } from '../support/playground.ts'

/** Leaves the store as a cut does just after a snapshot: the files that were copied into the layer are empty. */
function tearLayers(box) {
  editCatalog(
    box,
    `UPDATE layers SET unsynced_boot = 'earlier' WHERE unsynced_boot NOT NULL;
    UPDATE workspaces SET settings = json_replace(settings, '$.disk.boot', 'earlier')`,
  )
  box.host('find "$PAWL_HOME/layers" -type f -links 1 -exec truncate -s 0 {} +')
}

test('a change of expiry is flushed before it is acknowledged, and a step is flushed only once', async () => {
  const box = new Playground()
  box.inside('true')
  const workspace = await (await connect({ home: box.env.PAWL_HOME })).workspaces.open({ project: box.project })
  const count = () => Number(readFileSync(join(box.env.PAWL_HOME, 'generation'), 'utf8').split(' ')[1])
  const flushesOf = async (action) => {
    const before = count()
    await action()
    return count() - before
  }
  for (const ttlSeconds of [600, 6000, null]) expect(await flushesOf(() => workspace.update({ ttlSeconds }))).toBe(1)
  expect(await flushesOf(() => box.inside('touch file'))).toBe(1)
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
