// A cluster on the loopback: real PostgreSQL, MinIO and gateways, whose workers are processes of this machine.
import { execFileSync, spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { stringify } from 'yaml'
import { tolerate, VANISHED } from '../../../src/model/errors.ts'
import { NO_AWS } from '../no-aws.js'
import { BIN } from '../playground.ts'
import { freePort } from '../s3.ts'
import { startMinio } from './minio.ts'
import { startPostgres } from './postgres.ts'
import { Restartable, until } from './programs.ts'

/**
 * Call it in `beforeAll`, and the cluster's `stop` in `afterAll`. `workers` is that section of the cluster file, and
 * `flags` go to `pawl serve`. With no gateways there is no token either.
 */
export async function startCluster({ gateways = 1, workers = {}, flags = [] } = {}) {
  const cluster = new Cluster()
  try {
    await cluster.startStores(workers)
    if (gateways > 0)
      cluster.token = cluster.pawl('token', 'create', '--role', 'admin', '--cluster', cluster.file).trim()
    await Promise.all(Array.from({ length: gateways }, () => cluster.addGateway(flags)))
    return cluster
  } catch (error) {
    await cluster.stop()
    throw error
  }
}

class Cluster {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-cluster-')))
  file = join(this.root, 'cluster.yaml')
  /** Each has its `url`, and can be killed and started again. */
  gateways = []
  env = {
    PATH: process.env.PATH,
    LANG: 'C.UTF-8',
    HOME: join(this.root, 'home'),
    PAWL_HOME: join(this.root, 'data'),
    // Every process of the cluster inherits this, which is how `stop` finds them.
    TEST_CLUSTER: this.root,
    ...NO_AWS,
  }

  async startStores(workers) {
    for (const name of ['home', 's3']) mkdirSync(join(this.root, name))
    this.postgres = await startPostgres()
    this.s3 = await startMinio(join(this.root, 's3'))
    writeFileSync(join(this.root, 'cluster.key'), randomBytes(32).toString('hex'), { mode: 0o600 })
    const settings = {
      postgres: this.postgres.url,
      keyFile: 'cluster.key',
      s3: this.s3.settings,
      scheduler: 'processes',
      workers: { spares: 1, directory: join(this.root, 'workers'), ...workers },
    }
    writeFileSync(this.file, stringify(settings), { mode: 0o600 })
  }

  async addGateway(flags = []) {
    const address = `127.0.0.1:${await freePort()}`
    const url = `http://${address}`
    const command = [process.execPath, BIN, 'serve', '--cluster', this.file, '--listen', address, ...flags]
    const gateway = Object.assign(new Restartable(command, this.env, (printed) => printed.includes(url)), { url })
    this.gateways.push(gateway)
    await gateway.start()
    return gateway
  }

  /** Runs the CLI on the gateways' machine, and gives its output. */
  pawl(...args) {
    return execFileSync(process.execPath, [BIN, ...args], { cwd: this.root, env: this.env, encoding: 'utf8' })
  }

  /** The workers that run now, spares included. */
  workers() {
    return this.processes().flatMap(({ pid, args }) =>
      args[1]?.endsWith('/worker.cjs') ? [{ job: args[3], pid, directory: join(this.root, 'workers', args[3]) }] : [],
    )
  }

  /** What the gateways and workers have written to stderr. */
  logs() {
    const file = join(this.root, 'workers/workers.log')
    return [...this.gateways.map(({ log }) => log), existsSync(file) ? readFileSync(file, 'utf8') : ''].join('\n')
  }

  /** The processes that this cluster has started: they inherit its variable, or name its directory. */
  processes() {
    const read = (pid, name) =>
      tolerate([...VANISHED, 'EACCES'], () => readFileSync(`/proc/${pid}/${name}`, 'utf8')) ?? ''
    return readdirSync('/proc')
      .filter((name) => /^\d+$/.test(name))
      .map((pid) => ({ pid: Number(pid), args: read(pid, 'cmdline').split('\0') }))
      .filter(
        ({ pid, args }) =>
          args.some((arg) => arg.includes(`${this.root}/workers/`)) ||
          read(pid, 'environ').split('\0').includes(`TEST_CLUSTER=${this.root}`),
      )
  }

  async stop() {
    await until(() => {
      const left = this.processes()
      for (const { pid } of left) tolerate(['ESRCH'], () => process.kill(pid, 'SIGKILL'))
      return left.length === 0
    })
    await Promise.all([this.s3?.kill(), this.postgres?.dispose()])
    spawnSync('sh', ['-c', 'chmod -R u+rwX "$1"; rm -rf "$1"', 'sh', this.root])
  }
}
