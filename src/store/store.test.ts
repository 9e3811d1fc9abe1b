import { randomBytes } from 'node:crypto'
import { copyFileSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { Tree } from '../tree/tree.ts'
import { listGarbage } from './gc/garbage.ts'
import { Reach } from './gc/reach.ts'
import { sweep } from './gc/sweep.ts'
import { Store } from './store.ts'

const LARGE = randomBytes(900_000)

function newHome() {
  const home = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  onTestFinished(() => rmSync(home, { recursive: true }))
  const open = () => {
    const store = new Store(home)
    onTestFinished(() => store.close())
    return store
  }
  return { open, at: (name) => join(home, name) }
}

function stored(store, bytes) {
  const file = store.write(bytes)
  store.commit(() => undefined)
  return file
}

const treeWith = (file) => new Tree(new Map([['a', { type: 'file', mode: 0o644, mtime: '0', stamp: '', ...file }]]))

const DAMAGE = {
  'a changed byte': (_, pack) => writeFileSync(pack, readFileSync(pack).fill('x', 300_000, 300_008)),
  'a pack that was cut short': (_, pack) => truncateSync(pack, 400_000),
  'a deleted pack': (_, pack) => rmSync(pack),
  'a wrong offset': ({ catalog }) => catalog.run('UPDATE objects SET offset = offset + 1'),
  'a wrong list of chunks': ({ catalog }) => catalog.run('UPDATE lists SET chunks = substr(chunks, 45)'),
}

test.for(Object.entries(DAMAGE))('storing a content again heals %s', ([, damage]) => {
  const { open, at } = newHome()
  const store = open()
  const file = stored(store, LARGE)
  damage(store, at('packs/1.pack'))
  expect(store.isDamaged(file)).toBe(true)
  stored(store, LARGE)
  store.close()
  expect(open().read(file).equals(LARGE)).toBe(true)
})

test('storing a sound content again takes no room', () => {
  const { open, at } = newHome()
  const store = open()
  stored(store, LARGE)
  const before = readFileSync(at('packs/1.pack')).length
  stored(store, LARGE)
  expect(readFileSync(at('packs/1.pack')).length).toBe(before)
})

test('a walk reports a damaged tree, and storing that tree again brings back what is below it', async () => {
  const store = newHome().open()
  const [file, garbage] = [stored(store, Buffer.from('kept')), stored(store, Buffer.from('garbage'))]
  const id = store.saveTree(treeWith(file))
  store.commit(() => undefined)
  store.catalog.run('UPDATE objects SET bytes = zeroblob(length) WHERE id = ?', id)
  const walk = () => {
    const reach = new Reach(store)
    reach.addTree(id)
    return reach
  }
  expect([...walk().unwalked]).toEqual([id])
  store.saveTree(treeWith(file))
  store.commit(() => undefined)
  const batches = listGarbage(store, walk())
  await sweep(
    store,
    () => batches.shift(),
    () => undefined,
  )
  expect(store.read(store.tree(id).at('a')).toString()).toBe('kept')
  expect(store.packs.has(garbage.content)).toBe(false)
})

test('a closed catalog is whole without its -wal file, and an earlier copy of it is known to be outdated', () => {
  const { open, at } = newHome()
  const session = (text) => {
    const store = open()
    const result = { isOutdated: store.catalog.isOutdated, file: stored(store, Buffer.from(text)) }
    store.close()
    rmSync(at('catalog.db-wal'), { force: true })
    return result
  }
  const { file } = session('first')
  copyFileSync(at('catalog.db'), at('backup'))
  expect(session('second').isOutdated).toBe(false)
  copyFileSync(at('backup'), at('catalog.db'))
  const store = open()
  expect([store.catalog.isOutdated, store.read(file).toString()]).toEqual([true, 'first'])
})

test('a catalog that is deleted while it is open is written again when it is closed', () => {
  const { open, at } = newHome()
  const store = open()
  for (const ending of ['', '-wal', '-shm']) rmSync(at(`catalog.db${ending}`))
  const file = stored(store, LARGE)
  store.close()
  const again = open()
  expect([again.catalog.isOutdated, again.read(file).equals(LARGE)]).toEqual([false, true])
})
