// A whole cluster on this machine, for trying pawl and for its tests. It needs no root, and cannot reach any network.
import { spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { stringify } from 'yaml'
import { AS_USER, Network, TIED } from './network.js'
import { Machine, NOMAD_ADDRESS, startNomadServer } from './nomad.js'
import { installPrograms, PATH, Service } from './programs.js'
import { startPostgres, startS3 } from './stores.js'

const PAWL = [process.execPath, fileURLToPath(new URL('../../bin/pawl.cjs', import.meta.url))]

/** Waits for all, even if one fails, so that nothing is still starting when the cluster is stopped. */
async function all(promises) {
  await Promise.allSettled(promises)
  return Promise.all(promises)
}

export class LocalCluster {
  programs = installPrograms()
  root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-cluster-')))
  /** The files of the servers and gateways, which the machines cannot see. */
  hub = join(this.root, 'hub')
  /** Where each machine finds its own disk. */
  disk = join(this.root, 'disk')
  logs = join(this.root, 'logs')
  file = join(this.root, 'cluster.yaml')
  env = {
    PATH,
    LANG: 'C.UTF-8',
    HOME: join(this.root, 'home'),
    CHECKPOINT_DISABLE: '1',
    AWS_EC2_METADATA_DISABLED: 'true',
  }
  network = new Network(this.env)
  services = []

  /** `workers` is that section of the cluster file. Call `stop` afterwards, even if this fails. */
  async start({ machines = 3, gateways = 2, workers = {} } = {}) {
    for (const directory of [this.hub, this.disk, this.logs, this.env.HOME]) mkdirSync(directory)
    await this.network.start()
    const stores = await all([startPostgres(this), startS3(this), startNomadServer(this)])
    Object.assign(this, { postgres: stores[0], s3: stores[1], nomad: stores[2] })
    this.writeClusterFile(workers)
    this.machines = Array.from({ length: machines }, (_, at) => new Machine(this, at + 1))
    this.services.push(...this.machines)
    await all(this.machines.map((machine) => machine.start()))
    if (gateways > 0)
      this.token = (await this.pawl('token', 'create', '--role', 'admin', '--cluster', this.file)).trim()
    this.gateways = await all(Array.from({ length: gateways }, (_, at) => this.startGateway(at + 1)))
  }

  writeClusterFile(workers) {
    writeFileSync(join(this.root, 'cluster.key'), randomBytes(32).toString('hex'), { mode: 0o600 })
    const settings = {
      postgres: this.postgres.url,
      keyFile: 'cluster.key',
      s3: this.s3.settings,
      nomad: { address: NOMAD_ADDRESS, tokenFile: this.nomad.tokenFile },
      workers: { directory: join(this.disk, 'workers'), memory: '512MiB', ...workers },
    }
    writeFileSync(this.file, stringify(settings), { mode: 0o600 })
  }

  /** Starts a program on the bridge's side of the network. */
  async startService({ name, command, env, isReady }) {
    const service = new Service({
      name,
      command: [...this.network.enter, ...AS_USER, ...TIED, ...command],
      env: { ...this.env, ...env },
      log: join(this.logs, `${name}.log`),
      isReady,
    })
    this.services.push(service)
    await service.start()
    return service
  }

  async startGateway(number) {
    const address = `127.0.0.1:${await this.network.expose()}`
    const url = `http://${address}`
    const command = [...PAWL, 'serve', '--cluster', this.file, '--listen', address]
    return Object.assign(await this.startService({ name: `gateway-${number}`, command, isReady: () => fetch(url) }), {
      url,
    })
  }

  /** Runs the CLI beside the gateways, and gives its output. */
  pawl(...args) {
    return this.network.run([...AS_USER, ...PAWL, ...args])
  }

  /** Ends every program, and removes all files. */
  async stop() {
    // PostgreSQL must end its own children, and free its shared memory.
    for (const service of this.services.toReversed())
      await service.stop(service.name === 'postgres' ? 'SIGQUIT' : 'SIGKILL')
    this.network.stop()
    spawnSync('sh', ['-c', 'chmod -R u+rwX "$1"; rm -rf "$1"', 'sh', this.root])
  }
}
