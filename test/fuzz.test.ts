// Whatever the parsers are given, they give what was written or a PawlError, and nothing else happens.
import { execFileSync } from 'node:child_process'
import { createHash } from 'node:crypto'
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Duplex } from 'node:stream'
import { setImmediate } from 'node:timers/promises'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { GuestChannel } from '../src/engines/vm/guest-channel.ts'
import { Tags } from '../src/engines/vm/numbering.ts'
import { Channel } from '../src/protocol/channel.ts'
import { GuestLink, HostLink } from '../src/protocol/link.ts'
import { compose, parseNote, restamp, summaryOf } from '../src/state/stamp.ts'
import { Store } from '../src/store/store.ts'
import { AddressBook } from '../src/supervisor/network/address-book.ts'
import { NameServer } from '../src/supervisor/network/name-server.ts'
import { formatIndex, parseIndex } from '../src/tree/git/index-file.ts'
import { byteDamage, fuzzing, valueDamage } from './support/fuzz.ts'

/** What it is written goes to `written`. */
const endpoint = (written = []) => new Duplex({ read() {}, write: (bytes, _, done) => done(void written.push(bytes)) })

function frame(header, body = Buffer.alloc(0)) {
  const json = Buffer.from(JSON.stringify(header))
  const lengths = Buffer.alloc(8)
  lengths.writeUInt32BE(json.length)
  lengths.writeUInt32BE(body.length, 4)
  return Buffer.concat([lengths, json, body])
}

const file = { type: 'file', mode: 0o644, mtime: '1', size: 1, stamp: '1:1' }
const upper = {
  type: 'dir',
  mode: 0o755,
  mtime: '1',
  complete: true,
  children: [
    ['a', file],
    ['gone', null],
  ],
}
const touches = [{ path: '/app/a', tags: [1], deep: false, since: 1 }]
const asker = { tag: 1, pid: 2, exe: '/bin/cat' }
/** What an honest supervisor says while three calls wait. */
const SAID = [
  { id: 1, method: 'output', value: { tag: 1, stream: 'stdout', bytes: 0 }, raw: 'bytes' },
  { id: 2, method: 'ask', value: { ...asker, id: 1, op: 'read', path: '/app/.env' } },
  { id: 3, method: 'dial', value: { ...asker, id: 3, host: 'example.invalid', port: 443 } },
  { id: 1, value: { touches, effects: [], uppers: [upper], alive: [1], stepwise: [] } },
  { id: 2, value: [{ tag: 1, restarts: 0, pid: 2, ending: { code: 0 } }] },
  { id: 3, error: { code: 'not-found', message: 'step 1 is not running' } },
]

/** Gives how each call ended, and what the daemon was told. */
async function hear(bytes, pieceLength) {
  const [stream, heard] = [endpoint(), []]
  const handlers = Object.fromEntries(
    ['output', 'ask', 'dial'].map((name) => [name, (value) => void heard.push(value)]),
  )
  const tags = new Tags({ inherited: [], after: 0, shift: 0 }, { lastStep: 1 })
  const channel = new GuestChannel({ stream, fail: () => stream.destroy(), looks: undefined }, tags, handlers)
  const calls = Promise.allSettled([
    channel.call('observe', {}),
    channel.call('runs', {}),
    channel.call('wait', { tag: 1 }),
  ])
  for (let at = 0; at < bytes.length; at += pieceLength) stream.push(bytes.subarray(at, at + pieceLength))
  await setImmediate()
  stream.destroy()
  return { heard, endings: await calls }
}

async function checkHeard(bytes, pieceLength) {
  const { heard, endings } = await hear(bytes, pieceLength)
  for (const { reason } of endings) if (reason) expect(reason.name, reason.stack).toBe('PawlError')
  for (const { tag } of heard) expect(tag).toBe(1)
  for (const [name] of endings[0].value?.uppers[0]?.children ?? []) expect(name).not.toMatch(/^\.{0,2}$|[/\0]/)
}

test("a supervisor's stream, with bytes or values changed, ends each call and tells of no other step", async () => {
  const honest = Buffer.concat(SAID.map((each) => frame(each)))
  const { heard, endings } = await hear(honest, 7)
  expect([heard.length, ...endings.map(({ status }) => status)]).toEqual([3, 'fulfilled', 'fulfilled', 'rejected'])
  const pieces = fc.integer({ min: 1, max: 2000 })
  await fc.assert(
    fc.asyncProperty(byteDamage, pieces, (damage, length) => checkHeard(damage(honest), length)),
    fuzzing(500),
  )
  const framed = (damage) => Buffer.concat(damage(SAID).map((each) => frame(each ?? null)))
  await fc.assert(
    fc.asyncProperty(valueDamage, (damage) => checkHeard(framed(damage), 500)),
    fuzzing(1000),
  )
})

test("after any noise on a guest's port, the next daemon gets a clean stream", async () => {
  const packets = Buffer.from([1, 3, 0, 65, 66, 67, 255, 3, 0, 0, 255, 4, 0, 0, 255, 1, 0, 32])
  const property = fc.asyncProperty(byteDamage, async (damage) => {
    const port = new Duplex({ read() {}, write: (bytes, _, done) => done(void guest.receive(bytes)) })
    const send = (bytes, sent) => sent(void port.push(bytes))
    const guest = new GuestLink(send, (stream) => new Channel(stream, 'the daemon', { echo: (value) => value }))
    guest.receive(damage(packets))
    const host = new HostLink()
    host.attach(port)
    const answer = new Channel(host.stream, 'the guest', {}).call('echo', { n: 1 })
    expect(await Promise.race([answer, setImmediate().then(() => setImmediate('no answer'))])).toEqual({ n: 1 })
  })
  await fc.assert(property, fuzzing(1000))
})

test('a damaged pack gives each content whole, or says that it is damaged', () => {
  const home = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  const store = new Store(home)
  onTestFinished(() => rmSync(home, { recursive: true }))
  const contents = [10, 5000, 140_000, 300_000].map((length) =>
    createHash('shake128', { outputLength: length }).update(`${length}`).digest(),
  )
  const files = contents.map((bytes) => store.write(bytes))
  store.commit(() => undefined)
  const pack = join(home, 'packs/1.pack')
  const whole = readFileSync(pack)
  let refused = 0
  const property = fc.property(byteDamage, (damage) => {
    writeFileSync(pack, damage(whole))
    for (const [at, each] of files.entries()) {
      try {
        expect(store.read(each).equals(contents[at])).toBe(true)
      } catch (error) {
        expect(error.code, error.stack).toBe('damaged')
        refused++
      }
    }
  })
  fc.assert(property, fuzzing(300))
  expect(refused).toBeGreaterThan(0)
  store.close()
})

const note = fc
  .array(
    fc.oneof(
      fc.constantFrom('---', '...', '\n', '\n', '\r\n', '\r', '\ufeff', '\u2028', ' ', '\t', ':', '#', '"', "'"),
      fc.constantFrom(
        '---\n',
        'source: user\n',
        'Source: "ingested"\n',
        'status: done\n',
        'status: superseded\n',
        'accepted: me\n',
        'version: 7\n',
        'supersedes: a\n',
      ),
      fc.string({ unit: 'binary', maxLength: 3 }),
    ),
    { size: 'medium' },
  )
  .map((parts) => parts.join(''))
const notes = fc.oneof(
  note,
  fc.tuple(note, note).map(([matter, body]) => `---\n${matter}\n---\n${body}`),
)

test('no front matter raises the standing of what an agent writes, and stamping a note again keeps its body', () => {
  const property = fc.property(notes, fc.option(notes, { nil: undefined }), fc.boolean(), (text, previous, append) => {
    const written = compose('memory/a.md', text, previous, { source: 'agent', append })
    const { stamp, body } = parseNote(written)
    expect(stamp.source).toBe(
      [text, append ? (previous ?? '') : ''].some((each) => parseNote(each).stamp.source === 'ingested')
        ? 'ingested'
        : 'agent',
    )
    expect(['draft', 'superseded']).toContain(stamp.status)
    expect(stamp.accepted).toBeUndefined()
    expect(parseNote(restamp(written, { accepted: 'ada' }))).toMatchObject({ stamp: { accepted: 'ada' }, body })
    expect(summaryOf(parseNote(text))).not.toMatch(/\p{Cc}/u)
  })
  fc.assert(property, fuzzing(5000))
})

test.for([2, 4])('a damaged Git index of version %i is refused, or is written back as it was read', (version) => {
  const repository = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  onTestFinished(() => rmSync(repository, { recursive: true }))
  const work = `git init -q; mkdir lib; touch a lib/b lib/c; git add .; git update-index --index-version ${version}`
  execFileSync('sh', ['-ec', work], { cwd: repository, env: { PATH: process.env.PATH, HOME: repository } })
  const whole = readFileSync(join(repository, '.git/index'))
  expect([...parseIndex(whole).paths.keys()]).toEqual(['a', 'lib/b', 'lib/c'])
  const property = fc.property(byteDamage, (damage) => {
    const index = parseIndex(damage(whole))
    if (index) expect(parseIndex(formatIndex(index))).toEqual(index)
  })
  fc.assert(property, fuzzing(3000))
})

test('a damaged name query is dropped, or answered under its own id', async () => {
  const query = Buffer.from('\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x07example\x04test\0\0\x01\0\x01', 'latin1')
  const book = new AddressBook(() => true)
  const names = new NameServer(book, { askerAt: () => undefined })
  expect((await names.answer(query, 'udp', 1)).subarray(-4).join('.')).toBe(book.standInFor('example.test'))
  const property = fc.asyncProperty(byteDamage, async (damage) => {
    const asked = damage(query)
    const answer = await names.answer(asked, 'udp', 1)
    if (answer) expect(answer.readUInt16BE(0)).toBe(asked.readUInt16BE(0))
  })
  await fc.assert(property, fuzzing(3000))
})
