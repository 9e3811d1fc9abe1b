// `node senders.mjs HTTP_PORT HTTPS_PORT UNIX_SOCKET` runs effects that end in a plain error, and prints their keys by status.
// Each one that sends asks for the path `/KEY`. Nothing listens on port 1.
import { execFile, execFileSync, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import http from 'node:http'
import https from 'node:https'
import net from 'node:net'
import tls from 'node:tls'
import { promisify } from 'node:util'
import { Worker } from 'node:worker_threads'
import { openState } from '../../dist/state.js'

const [port, securePort, socketPath] = process.argv.slice(2)
const url = (key) => `http://localhost:${port}/${key}`
const fetched = async (key) => (await fetch(url(key))).text()
const got = async (module, ...args) => (await once(module.get(...args), 'response'))[0].toArray()
const asked = (socket, key) => once(socket.end(`GET /${key} HTTP/1.0\r\n\r\n`), 'data')
const child = promisify(execFile)

const agent = new http.Agent({ keepAlive: true, maxSockets: 1 })
let pooled
let abandoned
let worker
const WORKER = `const { parentPort, workerData } = require('node:worker_threads')
  const socket = require('node:net').connect(workerData, 'localhost', () => parentPort.postMessage('open'))
  parentPort.once('message', (key) => socket.end('GET /' + key + ' HTTP/1.0\\r\\n\\r\\n'))
  socket.once('data', () => parentPort.postMessage('answered'))`
/** These open a connection before the effect starts. */
const BEFORE = {
  'kept-fetch': () => fetched('before').then(() => new Promise(setImmediate)),
  'kept-http': () => got(http, url('before'), { agent }),
  'queued-http': () => void got(http, url('before'), { agent }),
  'pooled-socket'() {
    pooled = net.connect(port, 'localhost')
    return once(pooled, 'connect')
  },
  'pooled-worker'() {
    worker = new Worker(WORKER, { eval: true, workerData: port })
    return once(worker, 'message')
  },
}
const EFFECTS = {
  early() {},
  printed: () => console.error(),
  'refused-fetch': () => fetch(`http://localhost:${closedPort}`),
  'refused-http': () => got(http, 'http://localhost:1'),
  'refused-socket': (key) => asked(net.connect(1, 'localhost'), key),
  'missing-program': () => child('no-such-program'),
  fetch: fetched,
  'kept-fetch': fetched,
  http: (key) => got(http, url(key)),
  'kept-http': (key) => got(http, url(key), { agent }),
  'queued-http': (key) => got(http, url(key), { agent }),
  https: (key) => got(https, `https://localhost:${securePort}/${key}`),
  tls: (key) => asked(tls.connect(Number(securePort), 'localhost'), key),
  socket: (key) => asked(new net.Socket().connect(port, 'localhost'), key),
  'pooled-socket': (key) => asked(pooled, key),
  'unix-socket': (key) => got(http, { socketPath, path: `/${key}` }),
  'abandoned-fetch'(key) {
    abandoned = fetched(key)
  },
  child: (key) => child('curl', ['-s', url(key)]),
  'sync-child': (key) => execFileSync('sh', ['-c', `curl -s ${url(key)}; exit 1`]),
  'unix-child': (key) => child('curl', ['-s', '--unix-socket', socketPath, `localhost/${key}`]),
  'unchecked-child': (key) => spawnSync('curl', ['-s', url(key)]),
  'pooled-worker': (key) => worker.postMessage(key) ?? once(worker, 'message'),
  'quiet-child': () => child('false'),
  'quiet-sync-child': () => execFileSync('false'),
}

// `fetch` refuses port 1 without trying it.
const listener = net.createServer().listen(0, '127.0.0.1')
await once(listener, 'listening')
const closedPort = listener.address().port
listener.close()

const state = openState()
for (const [key, effect] of Object.entries(EFFECTS)) {
  await BEFORE[key]?.()
  const failing = async () => {
    await effect(key)
    throw new Error('it went wrong')
  }
  await state.once(key, failing).catch(() => undefined)
  await abandoned
}
const entries = await state.ledger()
const keys = (status) =>
  Object.keys(EFFECTS).filter((key) => entries.find((each) => each.key === key)?.status === status)
console.log(JSON.stringify({ failed: keys('failed'), unsettled: keys('unsettled') }))
agent.destroy()
