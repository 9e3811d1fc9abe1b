// Measures a cluster on the loopback. Vitest runs it, because it shares the tests' way of starting one.
import { execFileSync } from 'node:child_process'
import { mkdirSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { Database, postgresClusterStore } from '../../src/control/postgres/index.ts'
import { startCluster } from '../../test/support/cluster/cluster.ts'
import { addSleepers } from '../../test/support/cluster/homes.ts'
import { gitOverHttp } from '../../test/support/git-servers.ts'
import { Playground } from '../../test/support/playground.ts'
import { served, sh } from '../../test/support/sdk.ts'
import { compare, median, TABLE_HEAD, tableRow } from '../compare.js'
import { PROJECT_FILES, writeFiller } from '../fixture.js'

const FLAGS = ['--requests', 'none']
const print = (line) => process.stdout.write(`${line}\n`)
const until = (check) => expect.poll(check, { interval: 2 }).toBeTruthy()

async function inCluster(sleepers = 0) {
  const cluster = await startCluster({ flags: FLAGS })
  onTestFinished(() => cluster.stop())
  const database = await Database.open({ url: cluster.postgres.url })
  const pawl = await connect({ url: cluster.gateways[0].url, token: cluster.token })
  onTestFinished(() => Promise.all([pawl.close(), database.close()]))
  await addSleepers(database, sleepers)
  const { homes, directory } = postgresClusterStore(database)
  const homeOf = async ({ id }) => homes.get((await directory.workspace(id)).home)
  /** A spare is ready, and no other is starting beside what is measured. */
  const settle = () =>
    until(async () => {
      const states = (await homes.workers()).map(({ state }) => state)
      return states.includes('spare') && !states.includes('starting')
    })
  /** Drains its worker, which takes its files off the machine. */
  async function putToSleep(workspace) {
    const { worker } = await homeOf(workspace)
    const running = () => cluster.workers().find(({ job }) => job === worker)
    if (worker) process.kill(running().pid, 'SIGTERM')
    await until(() => !running())
    await settle()
  }
  return { pawl, homeOf, settle, putToSleep }
}

async function onOneMachine() {
  const server = await served(new Playground(''), ...FLAGS)
  return { pawl: await server.as('--role', 'admin') }
}

/** A repository of 20,000 files, and its URL. */
async function largeRepository() {
  const box = new Playground('')
  mkdirSync(join(box.project, 'text'))
  writeFiller(join(box.project, 'text'), PROJECT_FILES)
  box.host('git init -qb main; git add -A; git commit -qm first; git gc -q; git clone -q --bare . ../../srv/app.git')
  return { box, url: `http://localhost:${await gitOverHttp(box)}/open/app.git` }
}

/** `sideOf` gives the side of one server. */
async function row(name, against, limit, rounds, servers, sideOf) {
  const [pawl, other] = [await sideOf(servers[0]), await sideOf(servers[1])]
  print(tableRow(name, against, limit, await compare(rounds, { pawl, other })))
}

function creating({ pawl, settle }, options, command) {
  let made = null
  const prepare = async () => {
    await made?.remove({ force: true })
    await settle?.()
  }
  const work = async () => {
    made = await pawl.workspaces.create(options)
    if (command) await sh(made, command)
  }
  return { prepare, work }
}

function waking({ putToSleep }, workspace) {
  return { prepare: () => putToSleep(workspace), work: () => sh(workspace, 'true') }
}

test('exec', async () => {
  print(TABLE_HEAD)
  const servers = [await inCluster(), await onOneMachine()]
  await row('`exec` through a gateway', '`pawl serve`', 1.5, 101, servers, async ({ pawl, settle }) => {
    const workspace = await pawl.workspaces.create()
    await settle?.()
    return { work: () => workspace.exec(['true']) }
  })
})

test('template', async () => {
  const [servers, { url }] = [[await inCluster(), await onOneMachine()], await largeRepository()]
  await row('from a template to the first command', '`pawl serve`', 3, 11, servers, async (server) => {
    await server.pawl.templates.save('app', { git: { url } })
    return creating(server, { template: 'app' }, 'true')
  })
})

test('wake and push', async () => {
  const [server, { box, url }] = [await inCluster(), await largeRepository()]
  const workspace = await server.pawl.workspaces.create({ git: { url } })
  const clone = join(box.root, 'clone')
  const other = {
    prepare: () => rmSync(clone, { recursive: true, force: true }),
    work: () => execFileSync('git', ['clone', '-q', url, clone], { env: box.env }),
  }
  print(
    tableRow('waking 20,000 files', '`git clone`', 1.5, await compare(5, { pawl: waking(server, workspace), other })),
  )

  const [bytes, delays] = [[], []]
  for (let step = 0; step < 21; step++) {
    await workspace.checkpoint('pushed')
    const before = await server.homeOf(workspace)
    await sh(workspace, `echo ${step} >> text/area0/part0/file0.txt`)
    const start = performance.now()
    await until(async () => (await server.homeOf(workspace)).head !== before.head)
    delays.push(performance.now() - start)
    await workspace.checkpoint('pushed')
    bytes.push((await server.homeOf(workspace)).bytes - before.bytes)
  }
  const [kib, ms] = [(median(bytes) / 1024).toFixed(1), median(delays).toFixed(0)]
  print(`A one-file step and its named checkpoint push ${kib} KiB. The step's push is published after ${ms} ms.`)
})

test('sleepers', async () => {
  const servers = [await inCluster(100_000), await inCluster(100)]
  const beside = (name, rounds, sideOf) =>
    row(`${name}, beside 100,000 asleep`, 'beside 100', 1.5, rounds, servers, sideOf)
  await beside('`create`', 11, (server) => creating(server))
  await beside('waking', 11, async (server) => waking(server, await server.pawl.workspaces.create()))
  await beside('`ls`', 101, ({ pawl }) => ({ work: () => pawl.workspaces.list() }))
})
