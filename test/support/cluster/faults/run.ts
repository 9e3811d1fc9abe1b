// Injects faults into a cluster while clients work. The seed decides the faults and the clients' calls, but not timing.
import { execFile } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { expect, onTestFinished } from 'vitest'
import { connect } from '../../../../dist/index.js'
import { Database, postgresClusterStore } from '../../../../src/control/postgres/index.ts'
import { gitOverHttp, ORIGIN, PASSWORD } from '../../git-servers.ts'
import { Playground, REPOSITORY } from '../../playground.ts'
import { seeded } from '../../seeded.ts'
import { startCluster } from '../cluster.ts'
import { until } from '../programs.ts'
import { Client } from './client.ts'
import { FAULTS, LEASE_SECONDS } from './faults.ts'
import { startRelay } from './relay.ts'

const CLIENTS = 2
/** What a client may be told during a fault. */
const EXPECTED = ['unavailable', 'unsettled', 'cut off']

export class FaultRun {
  tally = {}
  problems = []
  /** How often each side effect has reached its server. */
  effects = new Map()
  /** The latest fault of each kind. */
  latest = {}
  isOver = false

  constructor(seed) {
    this.seed = seed
  }

  count(name, more = 1) {
    this.tally[name] = (this.tally[name] ?? 0) + more
  }

  noteError(kind, error) {
    this.count(`error: ${error.code}`)
    if (!EXPECTED.includes(error.code)) this.problems.push(`${kind}: ${error.code}: ${error.message}`)
  }

  /** Undefined while PostgreSQL is away. */
  homeOf(workspace) {
    const { directory, homes } = this.store
    return directory
      .workspace(workspace)
      .then(({ home }) => homes.get(home))
      .catch((error) => (error.code === 'unavailable' ? undefined : Promise.reject(error)))
  }

  /** It must not block, because the relay runs in this process. */
  async journalAt(commit) {
    const args = ['-C', `${this.box.root}/srv/app.git`, 'show', `${commit}:journal`]
    return (await promisify(execFile)('git', args, { env: this.box.env })).stdout
  }

  async run(faults) {
    await this.startCluster()
    const clients = await this.startClients()
    const working = Promise.all(clients.map((client) => client.work()))
    try {
      await Promise.all(clients.map((client, first) => this.injectAll(client, first, faults)))
    } finally {
      this.isOver = true
      await working
    }
    for (const { kind } of clients.flatMap(({ done }) => done)) this.count(`acknowledged: ${kind}`)
    if (this.problems.length > 0) console.log(this.problems)
    await this.moveEveryHome(clients)
    await Promise.all(clients.map((client) => client.verify()))
    expect([...this.effects].filter(([, times]) => times > 1)).toEqual([])
    expect(this.problems).toEqual([])
  }

  async startCluster() {
    const workers = { leaseSeconds: LEASE_SECONDS, idleSeconds: 3, drainSeconds: 8, spares: 2 }
    const cluster = await startCluster({ gateways: 0, workers })
    onTestFinished(({ task }) => {
      if (task.result?.state === 'fail') console.log(cluster.logs().slice(-200_000))
      return cluster.stop()
    })
    cluster.token = cluster.pawl('token', 'create', '--role', 'admin', '--cluster', cluster.file).trim()
    const relay = await startRelay(cluster.postgres.port)
    const settings = readFileSync(cluster.file, 'utf8')
    writeFileSync(cluster.file, settings.replace(`:${cluster.postgres.port}/`, `:${relay.port}/`))
    const database = await Database.open({ url: cluster.postgres.url })
    onTestFinished(() => database.close())
    await Promise.all([cluster.addGateway(), cluster.addGateway()])
    Object.assign(this, { cluster, relay, store: postgresClusterStore(database) })
  }

  async startClients() {
    this.box = new Playground(`${REPOSITORY}; touch journal; git add .; git commit -qm journal; ${ORIGIN}`)
    const [gitHost, effectsHost] = [`localhost:${await gitOverHttp(this.box)}`, await this.serveEffects()]
    this.effectsUrl = `http://${effectsHost}`
    const { token } = this.cluster
    const connections = await Promise.all(this.cluster.gateways.map(({ url }) => connect({ url, token })))
    onTestFinished(() => Promise.all(connections.map((each) => each.close())))
    await connections[0].secrets.set('login', PASSWORD, { hosts: [gitHost] })
    const start = async (at) => {
      const git = { url: `http://${gitHost}/app.git`, secret: 'login' }
      const { id } = await connections[0].workspaces.create({ git, policy: { network: { allow: [effectsHost] } } })
      const handles = await Promise.all(connections.map((each) => each.workspaces.get(id)))
      return new Client(this, handles, seeded(`${this.seed} client ${at}`))
    }
    const clients = []
    for (let at = 0; at < CLIENTS; at++) clients.push(await start(at))
    return clients
  }

  async serveEffects() {
    const server = createServer((request, response) => {
      const key = request.url.slice(1)
      this.effects.set(key, (this.effects.get(key) ?? 0) + 1)
      this.count('side effects')
      // The delay gives faults a chance to fall between the effect and its record.
      setTimeout(() => response.end(), 150)
    })
    await once(server.listen(0, '127.0.0.1').unref(), 'listening')
    return `localhost:${server.address().port}`
  }

  async holderOf({ id }) {
    const job = (await this.homeOf(id))?.worker
    return this.cluster.workers().find((each) => each.job === job)
  }

  /** Each client has its own series of faults, so those of different clients overlap. */
  async injectAll(victim, first, faults) {
    for (let at = first; at < faults && !this.isOver; at += CLIENTS) await this.inject(at, victim)
  }

  /** The first faults are one of each kind. */
  async inject(at, victim) {
    const [draw, kinds] = [seeded(`${this.seed} fault ${at}`), Object.keys(FAULTS)]
    const kind = kinds[at] ?? kinds[draw(kinds.length)]
    const since = Date.now()
    // Most faults wait until their victim is at work again. The others may hit it while it wakes.
    if (draw(4) > 0) await until(() => victim.lastAnswerAt > since)
    await sleep(draw(600))
    const worker = await until(() => this.holderOf(victim))
    const begin = () => FAULTS[kind]({ cluster: this.cluster, relay: this.relay, worker, draw })
    // A program that is down cannot be stopped again, so faults of one kind take turns.
    this.latest[kind] = Promise.resolve(this.latest[kind]).then(begin)
    await this.latest[kind]
    if (at % 20 === 19) console.log(`fault ${at + 1}, at ${new Date().toISOString()}`)
    this.count(`fault: ${kind}`)
  }

  /** Kills the last holders, so that what is checked comes from S3. */
  async moveEveryHome(clients) {
    for (const worker of await Promise.all(clients.map((client) => this.holderOf(client))))
      if (worker) FAULTS['machine killed']({ cluster: this.cluster, worker })
    for (const client of clients) await expect.poll(() => client.handles[0].status(), { timeout: 60_000 }).toBeDefined()
  }
}
