// The format of a home, on real stores. A directory stands in for the bucket.
import { execFileSync } from 'node:child_process'
import { hash, randomBytes } from 'node:crypto'
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { inflateRawSync } from 'node:zlib'
import { DatabaseSync } from '@photostructure/sqlite'
import { expect, onTestFinished, test } from 'vitest'
import { DirectoryBlobStore } from '../../src/blob/index.ts'
import { fetchHome, HomePusher, removeHome } from '../../src/homes/index.ts'
import { Store } from '../../src/store/index.ts'
import { inProcess } from '../support/in-process.ts'
import { seeded } from '../support/seeded.ts'

/** A bucket that can be away, and the row in which PostgreSQL would keep each home's head. */
class Cloud extends DirectoryBlobStore {
  heads = {}
  epochs = {}
  infos = {}
  sent = 0
  fetches = 0
  beforeAdd = async () => {}
  afterPublish = () => {}

  constructor(pawl) {
    const root = join(pawl.home, '../bucket')
    super(root)
    this.bucket = root
    this.pawl = pawl
  }

  async add(key, bytes) {
    await this.beforeAdd()
    this.sent += bytes.length
    return super.add(key, bytes)
  }

  /** Starts the next epoch of a home. */
  pusher(store, from, home = 'a') {
    const epoch = (this.epochs[home] ?? 0) + 1
    this.epochs[home] = epoch
    const publish = async (head, _, info) => {
      if (epoch !== this.epochs[home]) return false
      this.heads[home] = head
      this.infos[home] = info
      this.afterPublish()
      return true
    }
    const pusher = new HomePusher(store, { blobs: this, home, epoch, from, publish })
    onTestFinished(() => pusher.stop())
    return pusher
  }

  async fetch(home = 'a', options = {}) {
    const directory = `${this.bucket}-fetched-${this.fetches++}`
    return { directory, from: await fetchHome(this, this.heads[home], directory, options) }
  }

  /** Deletes the store, and goes on with a fetched one, as on another machine. */
  async move(from = 'a', to = from) {
    const { pawl } = this
    const fetched = await this.fetch(from)
    const key = readFileSync(join(pawl.home, 'signing.key'))
    pawl.close()
    execFileSync('sh', ['-c', 'chmod -R u+rwX "$0"; rm -r "$0"; mv "$1" "$0"', pawl.home, fetched.directory])
    writeFileSync(join(pawl.home, 'signing.key'), key)
    mkdirSync(join(pawl.home, 'run'))
    pawl.open()
    for (const id of pawl.registry.table.ids()) mkdirSync(join(pawl.home, `workspaces/${id}`))
    const pusher = this.pusher(pawl.store, fetched.from, to)
    await pawl.registry.registrations.reconcile()
    return pusher
  }

  async holds(text) {
    const blobs = await this.list('')
    return blobs.some(({ key }) => inflateRawSync(readFileSync(join(this.bucket, key))).includes(text))
  }
}

function start(files = { 'a.txt': 'one\n' }, home = 'a') {
  const pawl = inProcess(files)
  const cloud = new Cloud(pawl)
  return { pawl, cloud, pusher: cloud.pusher(pawl.store, undefined, home) }
}

/** Every row with its rowid and the types and bytes of its values, and every file of the layers and artifacts. */
function contentsOf(home) {
  const database = new DatabaseSync(join(home, 'catalog.db'), { readOnly: true })
  const all = (sql, ...values) => database.prepare(sql).all(...values)
  const tables = all("SELECT name, wr FROM pragma_table_list WHERE schema = 'main' ORDER BY name").map(
    ({ name, wr }) => {
      const columns = all('SELECT name FROM pragma_table_info(?)', name)
        .map((column) => column.name)
        .filter((column) => !['unsynced_boot', 'rootpage'].includes(column))
      const cells = [...(wr || name.startsWith('sqlite_') ? [] : ['rowid']), ...columns]
      const row = cells.map((cell) => `typeof("${cell}") || hex("${cell}")`).join(" || ' ' || ")
      return [name, all(`SELECT ${row} AS row FROM ${name} ORDER BY 1`).map((each) => each.row)]
    },
  )
  const packed = all('SELECT id, pack, offset, length FROM objects WHERE pack NOT NULL ORDER BY id')
  const packs = new Map(
    [...new Set(packed.map(({ pack }) => pack))].map((pack) => [pack, readFileSync(join(home, `packs/${pack}.pack`))]),
  )
  const objects = packed.map(({ pack, offset, length }) =>
    hash('sha256', packs.get(pack).subarray(offset, offset + length)),
  )
  database.close()
  const list = `{ find layers -mindepth 1 -printf '%m %y %T@ %p %l\\n'; find layers artifacts -type f -exec cksum {} +; } 2>/dev/null | sort`
  return {
    ...Object.fromEntries(tables),
    packed: objects,
    files: execFileSync('sh', ['-c', list], { cwd: home }).toString('latin1'),
  }
}

async function expectWhole(cloud, home = 'a') {
  expect(contentsOf((await cloud.fetch(home)).directory)).toEqual(contentsOf(cloud.pawl.home))
}

const noise = (bytes) => randomBytes(bytes / 2).toString('hex')

test.each([1, 2, 3])(
  'a fetched store equals its source throughout seeded work, and the work goes on in it (seed %i)',
  async (seed) => {
    const draw = seeded(seed)
    let { pawl, cloud, pusher } = start({ 'a.txt': 'one\n', 'deep/er/é.txt': 'two\n', large: noise(600_000) })
    const names = ['w0']
    await pawl.create('w0')
    const any = () =>
      pawl.registry.all().find(({ name }) => name === names[draw(1000) % names.length]) ?? pawl.registry.all()[0]
    const actions = [
      () => pawl.run(any(), { [`f${draw(5)}`]: noise(20) }),
      () => pawl.run(any(), { [`f${draw(5)}`]: noise(20) }),
      () => pawl.run(any(), { [`large${draw(2)}`]: noise(400_000) }),
      () => pawl.fork(any(), names[names.push(`w${names.length}`) - 1]),
      () => pawl.registry.all().length > 1 && pawl.remove(any(), ['files', 'evidence', 'nothing'][draw(3)]),
      () => pawl.discard(any()),
      () => pawl.gc({ thorough: true, freeRemoved: true }),
      () => {
        mkdirSync(join(pawl.home, 'artifacts/app'), { recursive: true })
        writeFileSync(join(pawl.home, `artifacts/app/${draw(3)}`), noise(2 * draw(50)))
      },
      async () => {
        await (draw(2) ? pusher.finish() : pusher.pushed())
        pusher.stop()
        pusher = await cloud.move()
      },
    ]
    for (let round = 0; round < 60; round++) {
      // This push runs beside the action.
      const beside = draw(2) ? pusher.pushed() : undefined
      await Promise.all([actions[draw(actions.length)](), beside])
      if (draw(3) > 0) continue
      await pusher.pushed()
      await expectWhole(cloud)
    }
    await pusher.finish()
    await expectWhole(cloud)
    const stored = (await cloud.list('')).reduce((sum, { size }) => sum + size, 0)
    expect(stored).toBe(cloud.infos.a.bytes)
  },
)

test('every kind of value, table and change of the schema arrives', async () => {
  const { pawl, cloud, pusher } = start()
  const { catalog } = pawl.store
  await pusher.pushed()
  catalog.run('CREATE TABLE added (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, value)')
  await pusher.pushed()
  const values = [null, '', 'a\0b', '\ud800 é 😀', 1.5, Date.now(), -1, Buffer.from([0, 255]), Buffer.alloc(0)]
  for (const [at, value] of values.entries())
    catalog.run('INSERT INTO added (name, value) VALUES (?, ?)', `${at}`, value)
  catalog.run(
    "INSERT INTO added (name, value) VALUES ('nul', 'a' || char(0) || 'b'), ('real', 2.0), ('wide', 9007199254740993)",
  )
  await pusher.pushed()
  await expectWhole(cloud)
  catalog.run("INSERT OR REPLACE INTO added (name) VALUES ('1')")
  catalog.run("DELETE FROM added WHERE name = '1'")
  catalog.run("UPDATE added SET id = 100 WHERE name = '2'")
  expect(() => catalog.transaction(() => catalog.run('DELETE FROM added') + catalog.run('wrong'))).toThrow()
  await pusher.pushed()
  await expectWhole(cloud)
})

test('a layer keeps its modes, times, symlinks, holes and names that are not UTF-8', async () => {
  const { pawl, cloud, pusher } = start({ 'closed/tool': 'x', empty: '', sparse: 'start' })
  truncateSync(join(pawl.project, 'sparse'), 9_000_000)
  writeFileSync(Buffer.from(`${pawl.project}/\xff\n`, 'latin1'), randomBytes(5_000_000))
  symlinkSync('/nowhere', join(pawl.project, 'link'))
  chmodSync(join(pawl.project, 'closed/tool'), 0o555)
  await pawl.create('w')
  await pusher.pushed()
  await expectWhole(cloud)
  expect(contentsOf(pawl.home).files).toContain('/nowhere')
})

test('each of many one-file steps pushes under 50 KiB, and the head stays small', async () => {
  const { pawl, cloud, pusher } = start(
    Object.fromEntries(Array.from({ length: 200 }, (_, at) => [`d${at % 5}/${at}`, noise(40)])),
  )
  const workspace = await pawl.create('w')
  await pawl.run(workspace, { first: '' })
  await pusher.pushed()
  for (let step = 0; step < 40; step++) {
    cloud.sent = 0
    await pawl.run(workspace, { 'd1/1': noise(40) })
    await pusher.pushed()
    expect(cloud.sent).toBeLessThan(50 * 1024)
    expect(cloud.heads.a.length).toBeLessThan(3000)
  }
  await expectWhole(cloud)
})

test('a change is pushed without being asked for', async () => {
  const { pawl, cloud, pusher } = start()
  await pusher.pushed()
  const published = new Promise((resolve) => (cloud.afterPublish = resolve))
  pawl.store.catalog.keepFact('new', 1)
  await published
  await expectWhole(cloud)
})

test('while S3 or PostgreSQL is away nothing is acknowledged, and afterwards nothing is missing', async () => {
  const { pawl, cloud, pusher } = start()
  const workspace = await pawl.create('w')
  await pusher.pushed()
  const before = contentsOf(pawl.home)
  cloud.beforeAdd = () => Promise.reject(new Error('cannot reach S3'))
  await pawl.run(workspace, { large: noise(400_000) })
  await expect(pusher.pushed()).rejects.toMatchObject({
    code: 'unavailable',
    message: expect.stringContaining('cannot reach S3'),
  })
  expect(contentsOf((await cloud.fetch()).directory)).toEqual(before)

  cloud.beforeAdd = async () => {}
  cloud.afterPublish = () => {
    throw new Error('the answer was lost')
  }
  await expect(pusher.pushed()).rejects.toMatchObject({ code: 'unavailable' })
  await expectWhole(cloud)
  await new Promise((resolve) => (cloud.afterPublish = resolve))
  await pusher.finish()
  await expectWhole(cloud)
  expect((await cloud.list('')).reduce((sum, { size }) => sum + size, 0)).toBe(cloud.infos.a.bytes)
})

test('a worker that lost its lease publishes nothing, and its late collection deletes nothing of its successor', async () => {
  const { pawl, cloud, pusher } = start()
  const workspace = await pawl.create('w')
  let resume = () => {}
  const held = new Promise((resolve) => (resume = resolve))
  const list = cloud.list.bind(cloud)
  cloud.list = (directory) => held.then(() => list(directory))
  await pusher.pushed()
  cloud.list = list

  const { directory, from } = await cloud.fetch()
  const store = new Store(directory)
  onTestFinished(() => store.close())
  const successor = cloud.pusher(store, from)
  store.write(randomBytes(400_000))
  store.commit(() => undefined)
  await successor.finish()

  await pawl.run(workspace, { late: 'x' })
  await expect(pusher.pushed()).rejects.toThrow('no longer holds the workspace')
  resume()
  await pusher.collecting
  expect(contentsOf((await cloud.fetch()).directory)).toEqual(contentsOf(directory))
})

test('what is erased leaves the bucket, even if the worker that erased it is lost', async () => {
  const { pawl, cloud, pusher } = start()
  const [small, large] = [noise(40), noise(400_000)]
  await pawl.create('stays')
  const workspace = await pawl.create('goes')
  await pawl.run(workspace, { [small]: 'x' })
  await pawl.run(workspace, { large })
  await pusher.finish()
  expect([await cloud.holds(small), await cloud.holds(large.slice(0, 40))]).toEqual([true, true])
  await pawl.remove(workspace, 'nothing')
  await pawl.gc({ thorough: true })
  await pusher.pushed()
  pusher.stop()
  await (await cloud.move()).finish()
  expect([await cloud.holds(small), await cloud.holds(large.slice(0, 40))]).toEqual([false, false])
  expect(await cloud.holds('PRIVATE KEY')).toBe(false)
})

test('a home that starts from another shares its blobs, and never deletes them', async () => {
  const { pawl, cloud, pusher } = start({ large: noise(2_000_000) })
  await pawl.run(await pawl.create('w'), { built: noise(2_000_000) })
  await pusher.finish()
  pusher.stop()
  const [template, blobs] = [contentsOf(pawl.home), await cloud.list('')]
  cloud.sent = 0
  const next = await cloud.move('a', 'b')
  await pawl.run(pawl.registry.all()[0], { small: 'x' })
  await next.finish()
  expect(cloud.sent).toBeLessThan(50 * 1024)
  expect(cloud.infos.b.shares).toEqual(['a'])
  await expectWhole(cloud, 'b')
  next.stop()
  await removeHome(cloud, 'b')
  expect(await cloud.list('')).toEqual(blobs)
  expect(contentsOf((await cloud.fetch('a')).directory)).toEqual(template)
})

test('a fetch refuses any blob that is changed or missing, and a newer format', async () => {
  const home = 'template-a'
  const { pawl, cloud, pusher } = start(undefined, home)
  const workspace = await pawl.create('w')
  await pusher.pushed()
  await pawl.run(workspace, { large: noise(400_000) })
  await pusher.finish()
  const cache = `${cloud.bucket}-cache`
  await cloud.fetch(home, { cache })
  for (const { key } of await cloud.list('')) {
    const file = join(cloud.bucket, key)
    const bytes = readFileSync(file)
    writeFileSync(file, bytes.with(-1, bytes.at(-1) ^ 1))
    await expect(cloud.fetch(home)).rejects.toMatchObject({
      code: 'damaged',
      message: expect.stringContaining(`${key} does not match`),
    })
    rmSync(file)
    await expect(cloud.fetch(home)).rejects.toThrow(`${key} is missing`)
    expect(existsSync(`${cloud.bucket}-fetched-${cloud.fetches - 1}/catalog.db`)).toBe(false)
    await cloud.fetch(home, { cache })
    writeFileSync(file, bytes)
    writeFileSync(join(cache, key.slice(-43)), 'damaged')
    await cloud.fetch(home, { cache })
  }
  cloud.heads[home] = JSON.stringify({ format: 2 })
  await expect(cloud.fetch(home)).rejects.toMatchObject({ code: 'newer-format' })
})
