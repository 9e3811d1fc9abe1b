import { randomBytes } from 'node:crypto'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Draft } from '../../tree/draft.ts'
import { newFile } from '../../tree/git/directory.ts'
import { Tree } from '../../tree/tree.ts'
import { Store } from '../store.ts'
import { compact, PackCopier } from './compact.ts'
import { listGarbage } from './garbage.ts'
import { Pins } from './pins.ts'
import { Reach } from './reach.ts'
import { sweep } from './sweep.ts'

const FILES = Array.from({ length: 300 }, (_, n) => [`a/${n % 20}/${n}`, randomBytes(n % 100 ? 900 : 600_000)] as const)

function build(store) {
  const draft = new Draft(Tree.empty)
  for (const [key, bytes] of FILES) draft.set(key, { ...newFile(store, bytes), mtime: '0' })
  const id = store.saveTree(draft.finish())
  store.commit(() => undefined)
  return id
}

test.for([0, 1, 2, 3])(
  'garbage that is written again after %i batches of its sweep is whole',
  async (batchesBefore) => {
    const home = mkdtempSync(join(tmpdir(), 'pawl-test-'))
    const store = new Store(home)
    onTestFinished(() => {
      store.close()
      rmSync(home, { recursive: true })
    })
    const id = build(store)
    const other = store.write(randomBytes(5_000_000))
    store.commit(() => undefined)
    await store.pins.collecting(async () => {
      const batches = listGarbage(store, new Reach(store))
      expect(batches.map(({ kind }) => kind)).toEqual(['lists', 'objects', 'objects'])
      let taken = 0
      const next = () => {
        if (taken === batchesBefore) expect(build(store)).toBe(id)
        return batches[taken++]
      }
      await sweep(store, next, () => undefined)
      await compact(store, new PackCopier(store), 0)
    })
    for (const [key, bytes] of FILES) expect(store.read(store.tree(id).at(key)).equals(bytes), key).toBe(true)
    expect(store.storedChunks(other)).toBeUndefined()
  },
)

test('a pin lasts until the work that was under way when it was added has ended', async () => {
  const pins = new Pins()
  const begin = () => {
    let end = () => {}
    const ended = pins.during(() => new Promise<void>((resolve) => (end = resolve)))
    return () => Promise.all([end(), ended])
  }
  const endFirst = begin()
  pins.add('early')
  pins.addRoots({ layers: [1] })
  const endSecond = begin()
  pins.add('late')
  await endFirst()
  expect([pins.has('early'), pins.hasLayer(1), pins.has('late')]).toEqual([false, false, true])
  await endSecond()
  expect([pins.has('late'), pins.isIdle]).toEqual([false, true])
})

test('what a verb pinned before a collection stays pinned if the verb ends between the mark and the sweep', async () => {
  const pins = new Pins()
  let end = () => {}
  const verb = pins.during(() => new Promise<void>((resolve) => (end = resolve)))
  pins.add('written')
  pins.addRoots({ layers: [1] })
  await pins.collecting(async () => {
    end()
    await verb
    expect([pins.has('written'), pins.hasLayer(1)]).toEqual([true, true])
  })
  expect([pins.has('written'), pins.hasLayer(1)]).toEqual([false, false])
})
