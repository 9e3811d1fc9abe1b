import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { readClusterKeys } from './keys.ts'
import { connectLink, createLinkServer } from './link.ts'

function keyFileWith(content = randomBytes(32).toString('hex')) {
  const directory = mkdtempSync(join(tmpdir(), 'pawl-test-'))
  onTestFinished(() => rmSync(directory, { recursive: true }))
  writeFileSync(join(directory, 'key'), content, { mode: 0o600 })
  return { keyFile: join(directory, 'key') }
}

async function listening(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close())
  return { host: '127.0.0.1', port: server.address().port }
}

test('a gateway reaches the worker that it means, and the network sees nothing of what they say', async () => {
  const file = keyFileWith()
  let [accepted, seen] = [0, '']
  const worker = await listening(
    createLinkServer(readClusterKeys(file), 'one', (socket) => socket.end(`a secret ${++accepted}`)),
  )
  const relay = await listening(
    createServer((near) => near.pipe(connect(worker).on('data', (bytes) => (seen += bytes))).pipe(near)),
  )
  const keys = readClusterKeys(file)
  const refused = { code: 'unavailable', message: expect.stringContaining('another key') }
  await expect(connectLink(readClusterKeys(keyFileWith()), { ...worker, worker: 'one' })).rejects.toMatchObject(refused)
  await expect(connectLink(keys, { ...worker, worker: 'two' })).rejects.toMatchObject(refused)
  expect(await text(await connectLink(keys, { ...relay, worker: 'one' }))).toBe('a secret 1')
  expect(seen).toMatch(/./)
  expect(seen).not.toContain('secret')
})

test('a key file is refused if it is short, or if every user can read it', () => {
  expect(() => readClusterKeys(keyFileWith('abcd'))).toThrow('64 hexadecimal digits')
  const file = keyFileWith()
  chmodSync(file.keyFile, 0o644)
  expect(() => readClusterKeys(file)).toThrow('every user can read it')
})
