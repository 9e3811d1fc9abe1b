// The other end here is a guest that says whatever it likes.
import { once } from 'node:events'
import { Duplex } from 'node:stream'
import { expect, test, vi } from 'vitest'
import { Channel } from '../../protocol/channel.ts'
import { GuestChannel } from './guest-channel.ts'
import { Tags } from './numbering.ts'

/**
 * Connects a channel to a fake guest. Tag 7 came with its saved memory and is step 1; steps 2 and 3 have the tags 12
 * and 13.
 */
function facing(answers = {}, handlers = {}) {
  const end = (other) =>
    new Duplex({
      read() {},
      write(bytes, _, done) {
        other().push(bytes)
        done()
      },
    })
  const stream = end(() => theirs)
  const theirs = end(() => stream)
  const fail = vi.fn((why) => stream.destroy(new Error(why)))
  const tags = new Tags({ inherited: [[7, 1]], after: 1, shift: 10 }, { lastStep: 3 })
  const channel = new GuestChannel({ stream, fail, cachedReplies: undefined }, tags, handlers)
  return { channel, fail, stream, guest: new Channel(theirs, 'the daemon', answers) }
}

const file = { type: 'file', mode: 0o644, mtime: '1', size: 1, stamp: '1:1' }
const holding = (name, entry) => ({ type: 'dir', mode: 0o755, mtime: '1', complete: true, children: [[name, entry]] })
const observation = (upper, rest = {}) => ({
  touches: [],
  effects: [],
  uppers: [upper],
  alive: [],
  stepwise: [],
  ...rest,
})

test.each([
  ['a name that leads up', holding('..', file)],
  ['a name with a slash', holding('a/b', file)],
  ['a name with a NUL', holding('a\0', file)],
  ['an empty name', holding('', file)],
  ['a name that is not bytes', holding('\u012f', file)],
  ["a placeholder's stamp", holding('a', { ...file, stamp: 'closed' })],
  ['a mode with a type in it', holding('a', { ...file, mode: 0o60644 })],
  ['a negative size', holding('a', { ...file, size: -1 })],
  ['a time that is no number', holding('a', { ...file, mtime: 'now' })],
  ['a device', holding('a', { ...file, type: 'block' })],
])('%s ends the guest', async (_, upper) => {
  const { channel, fail } = facing({ observe: () => observation(upper) })
  await expect(channel.call('observe', {})).rejects.toThrow('malformed `observe`')
  expect(fail).toHaveBeenCalledOnce()
})

test("it cannot name a file's content, a process of the host, or a step that it was not given", async () => {
  const table = { programs: [], subjects: [], rows: [] }
  const effects = [7, 11, 13, 14, 0].map((tag) => ({ tag, table, dropped: 0 }))
  const { channel } = facing({
    observe: () =>
      observation(holding('a', { ...file, content: 'of another workspace' }), { effects, alive: [1, 7, 12, 99] }),
    exit: () => ({ pids: [process.pid] }),
  })
  const seen = await channel.call('observe', {})
  expect(seen.uppers[0].children).toEqual([['a', file]])
  expect(seen.effects.map(({ tag }) => tag)).toEqual([1, 3])
  expect(seen.alive).toEqual([1, 2])
  expect(await channel.call('exit', {})).toEqual({ pids: [] })
})

test('steps become tags on the way in, and a request is heard only from a step', async () => {
  const [kill, visit] = [vi.fn(), vi.fn()]
  const { channel, guest } = facing({ kill }, { visit })
  await channel.call('kill', { tags: [1, 3] })
  expect(kill).toHaveBeenCalledWith({ tags: [7, 13] })
  const request = { id: 1, service: 'api', pid: 2, exe: '/bin/sh' }
  await expect(guest.call('visit', { ...request, tag: 2 })).rejects.toThrow('no step')
  await guest.call('visit', { ...request, tag: 12 })
  expect(visit.mock.calls).toEqual([[{ ...request, tag: 2 }]])
})

test.each([
  ['ask', { id: 1, tag: 12, pid: 2, exe: '', op: 'mount', path: '/app' }],
  ['dial', { id: 2, tag: 12, pid: 2, exe: '', host: 'a', port: 1 }],
  ['listening', { tag: 12, port: 70_000 }],
  ['output', { tag: 12, stream: 'stdout', bytes: 'text' }],
])('a malformed `%s` reaches no handler', async (name, event) => {
  const handler = vi.fn()
  const { guest, stream, fail } = facing({}, { [name]: handler })
  void guest.tell(name, event)
  await once(stream, 'error')
  expect(fail).toHaveBeenCalledOnce()
  expect(handler).not.toHaveBeenCalled()
})

test('a guest that does not wait for acknowledgements is ended before it fills the memory', async () => {
  const { guest, stream } = facing({}, { carry: () => new Promise(() => {}) })
  const ended = once(stream, 'error')
  for (let sent = 0; sent < 30_000; sent++) void guest.tell('carry', { id: 1, pieces: [Buffer.alloc(1)] })
  expect(String(await ended)).toContain('more than it waited for')
})

test('what an ordinary command can cause ends no guest: a path that no file can have, or a very deep directory', async () => {
  const deep = Array.from({ length: 1000 }).reduce((inner) => holding('d', inner), file)
  const ask = vi.fn()
  const { channel, guest, fail } = facing({ observe: () => observation(deep) }, { ask })
  for (const path of ['/app/../etc/shadow', `/app/${'n'.repeat(256)}`, 'relative'])
    await expect(guest.call('ask', { id: 1, tag: 12, pid: 2, exe: '', op: 'read', path })).rejects.toThrow('no file')
  expect(JSON.stringify(await channel.call('observe', {})).match(/"d"/g)).toHaveLength(1000)
  expect([ask.mock.calls, fail.mock.calls]).toEqual([[], []])
})

test.each([
  { id: 1, method: 'output', raw: 'bytes', value: 'a string, which would be spread' },
  { id: 1, error: { message: { toString: 1 } } },
])('the frame %j closes the channel', async (header) => {
  const { channel, stream } = facing()
  const json = Buffer.from(JSON.stringify(header))
  stream.push(Buffer.concat([Buffer.of(0, 0, 0, json.length, 0, 0, 0, 0), json]))
  await channel.closed
  expect(channel.isOpen).toBe(false)
})
