// A real MinIO on the loopback, and a relay before it that can break.
import { randomInt } from 'node:crypto'
import { once } from 'node:events'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { AwsClient } from 'aws4fetch'
import { expect, onTestFinished } from 'vitest'
import { condaTool } from '../../scripts/pinned-tools.js'

export const KEYS = { accessKeyId: 'tester', secretAccessKey: 'a-dummy-secret' }
/** It calls nobody. */
const QUIET = { MINIO_UPDATE: 'off', MINIO_CALLHOME_ENABLE: 'off', MINIO_BROWSER: 'off' }

let nextPort = 10_000 + randomInt(20_000)

/** Below the ports that the kernel hands out, so that nobody is given it before it is used. */
export async function freePort() {
  const [server, port] = [createServer(), nextPort++]
  try {
    await once(server.listen(port, '127.0.0.1'), 'listening')
  } catch (error) {
    if (error.code === 'EADDRINUSE') return freePort()
    throw error
  }
  await once(server.close(), 'close')
  return port
}

/** It has the bucket `bucket`. Each of the playgrounds gets the variables that lead to it. */
export async function startS3(...boxes) {
  const [box, port] = [boxes[0], await freePort()]
  const settings = { ...QUIET, MINIO_ROOT_USER: KEYS.accessKeyId, MINIO_ROOT_PASSWORD: KEYS.secretAccessKey }
  const variables = Object.entries(settings).map((pair) => pair.join('='))
  box.start('env', [...variables, condaTool('minio'), 'server', '--address', `127.0.0.1:${port}`, join(box.root, 's3')])
  const client = new AwsClient({ ...KEYS, service: 's3', region: 'us-east-1', retries: 0 })
  const ask = (path, options) => client.fetch(`http://127.0.0.1:${port}/bucket${path}`, options)
  await expect
    .poll(() =>
      ask('', { method: 'PUT' }).then(
        ({ ok }) => ok,
        () => false,
      ),
    )
    .toBe(true)
  const relay = await startRelay(port)
  const env = { AWS_ACCESS_KEY_ID: KEYS.accessKeyId, AWS_SECRET_ACCESS_KEY: KEYS.secretAccessKey }
  for (const each of boxes) Object.assign(each.env, env, { AWS_ENDPOINT_URL: `http://127.0.0.1:${relay.port}` })
  const keys = async () =>
    [...(await (await ask('?list-type=2')).text()).matchAll(/<Key>(.*?)</g)].map(([, key]) => key)
  return { relay, ask, keys }
}

/** It runs in this process, so pawl must be started without blocking that. */
async function startRelay(target) {
  const sockets = new Set()
  const relay = {
    up: 0,
    down: 0,
    /** Called with each piece. It may change the bytes, or give true to break every connection. */
    meddle: (_bytes, _way) => false,
    /** Counts from nothing again. */
    reset: (meddle = () => false) => Object.assign(relay, { up: 0, down: 0, meddle }),
  }
  const server = createServer((near) => {
    const far = connect(target, '127.0.0.1')
    for (const [from, to, way] of [
      [near, far, 'up'],
      [far, near, 'down'],
    ]) {
      sockets.add(from.on('error', () => to.destroy()).on('close', () => sockets.delete(from) && to.end()))
      from.on('data', (bytes) => {
        if (relay.meddle(bytes, way)) for (const socket of sockets) socket.destroy()
        else to.write(bytes)
        relay[way] += bytes.length
      })
    }
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy()
    server.close()
  })
  return Object.assign(relay, { port: server.address().port })
}
