// A real PostgreSQL on the loopback, in a directory of its own.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { chownSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import pg from 'pg'
import { freePort } from '../s3.ts'

const PASSWORD = 'a-dummy-password'
const NOBODY = 65534
const isRoot = process.getuid() === 0
/** PostgreSQL refuses to run as root. It also must not outlive a test that is killed. */
const SETPRIV = [...(isRoot ? [`--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'] : []), '--pdeathsig=QUIT']

function program(name) {
  const newest = Math.max(...readdirSync('/usr/lib/postgresql').map(Number))
  return `/usr/lib/postgresql/${newest}/bin/${name}`
}

/** `settings` are PostgreSQL's own, such as `{ max_connections: 20 }`. Call `dispose` at the end. */
export async function startPostgres(settings = {}) {
  const [root, port] = [mkdtempSync(join(tmpdir(), 'pawl-postgres-')), await freePort()]
  if (isRoot) chownSync(root, NOBODY, NOBODY)
  writeFileSync(join(root, 'password'), PASSWORD, { mode: 0o644 })
  const creation = [
    '-D',
    'data',
    '-U',
    'pawl',
    '-A',
    'scram-sha-256',
    '--pwfile=password',
    '-E',
    'UTF8',
    '--no-locale',
    '-N',
  ]
  await promisify(execFile)('setpriv', [...SETPRIV, program('initdb'), ...creation], { cwd: root })
  const all = { port, listen_addresses: '127.0.0.1', unix_socket_directories: '', shared_buffers: '32MB', ...settings }
  const options = Object.entries(all).map(([name, value]) => `--${name}=${value}`)
  const urlOf = (database) => `postgres://pawl:${PASSWORD}@127.0.0.1:${port}/${database}`
  let server = null
  let databases = 0

  const postgres = {
    port,
    url: urlOf('postgres'),
    async start() {
      server = spawn('setpriv', [...SETPRIV, program('postgres'), '-D', 'data', ...options], {
        cwd: root,
        stdio: ['ignore', 'ignore', 'pipe'],
      })
      let log = ''
      await new Promise((resolve, reject) => {
        server.stderr.on('data', (text) => {
          log = log.slice(-4000) + text
          if (log.includes('ready to accept connections')) resolve()
        })
        server.on('exit', () => reject(new Error(`PostgreSQL did not start: ${log}`)))
      })
    },
    /** Stops it as a crash would, with no checkpoint. */
    async stop() {
      if (server.kill('SIGQUIT')) await once(server, 'exit')
    },
    /** Returns the URL of a new, empty database. */
    async newDatabase() {
      const [name, client] = [`test${++databases}`, new pg.Client(postgres.url)]
      await client.connect()
      await client.query(`CREATE DATABASE ${name}`).finally(() => client.end())
      return urlOf(name)
    },
    async dispose() {
      await postgres.stop()
      rmSync(root, { recursive: true, force: true })
    },
  }
  await postgres.start()
  return postgres
}
