// A worker's life: what it pushes before it answers, how it gives its machine back, and what its loss costs.
import { existsSync, readdirSync, readFileSync, realpathSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { afterAll, expect, onTestFinished, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { exec } from '../../src/client/exec.ts'
import { Database, postgresControlPlane } from '../../src/control/postgres/index.ts'
import { tolerate, VANISHED } from '../../src/model/errors.ts'
import { startCluster } from '../support/cluster/cluster.ts'
import { until } from '../support/cluster/programs.ts'
import { sh } from '../support/sdk.ts'

const cluster = await startCluster({ workers: { idleSeconds: 2, leaseSeconds: 4, drainSeconds: 4 } })
afterAll(() => cluster.stop())
const pawl = await connect({ url: cluster.gateways[0].url, token: cluster.token })
afterAll(() => pawl.close())

const workerOf = ({ id }) =>
  cluster.workers().find(({ directory }) => existsSync(join(directory, 'home/workspaces', String(id))))
const untilGone = ({ pid, directory }) =>
  until(() => !existsSync(directory) && !cluster.workers().some((each) => each.pid === pid))
const unavailable = (call, words) =>
  expect(call).rejects.toMatchObject({ code: 'unavailable', message: expect.stringContaining(words) })
/** Repeats a call while the cluster says that it can be repeated. */
const retried = (call) =>
  until(() => call().catch((error) => (error.code === 'unavailable' ? undefined : Promise.reject(error))))
const losses = async (workspace) => (await retried(() => workspace.log())).filter(({ kind }) => kind === 'loss')

let lastSleep = 7_000_000 + process.pid * 100
/** Starts a command that keeps its home awake. Returns a check of whether that still runs on this machine. */
async function keepBusy(workspace) {
  const seconds = String(++lastSleep)
  await workspace.exec(['sleep', seconds], { background: true })
  const commandOf = (pid) => tolerate([...VANISHED, 'EACCES'], () => readFileSync(`/proc/${pid}/cmdline`, 'utf8'))
  const isRunning = () =>
    readdirSync('/proc').some((pid) => /^\d+$/.test(pid) && commandOf(pid) === `sleep\0${seconds}\0`)
  await until(isRunning)
  return isRunning
}

/** Runs `work` while S3 or PostgreSQL is away. */
async function without(service, work) {
  await service.stop()
  await work().finally(() => service.start())
}

test('an idle home gives its machine back and wakes as it was, while a busy one stays', async () => {
  const [idle, busy] = [await pawl.workspaces.create({ name: 'idle' }), await pawl.workspaces.create({ name: 'busy' })]
  const isRunning = await keepBusy(busy)
  await sh(idle, 'echo kept > file; echo outside > ~/other')
  await untilGone(workerOf(idle))
  expect(isRunning()).toBe(true)
  expect(await pawl.workspaces.list()).toMatchObject([
    { name: 'idle', state: 'stopped', step: 1 },
    { name: 'busy', state: 'running' },
  ])
  expect(await sh(idle, 'cat file ~/other')).toBe('kept\noutside\n')
  expect(await losses(idle)).toEqual([])
  await busy.stop()
})

test('a drain stores what a running command has written, and loses nothing', async () => {
  const workspace = await pawl.workspaces.create({ name: 'drained' })
  await workspace.exec(['sh', '-c', 'echo late > file; exec sleep infinity'], { background: true })
  await until(async () => (await workspace.processes()).some(({ command }) => String(command).startsWith('sleep')))
  const worker = workerOf(workspace)
  process.kill(worker.pid, 'SIGTERM')
  await untilGone(worker)
  expect(await sh(workspace, 'cat file')).toBe('late\n')
  expect((await workspace.log()).find(({ step }) => step === 1).cutOff).toBe('killed')
  expect(await losses(workspace)).toEqual([])
})

test('a killed worker takes its commands with it, the log says what was lost, and no side effect runs twice', async () => {
  const workspace = await pawl.workspaces.create({ name: 'lost' })
  const isRunning = await keepBusy(workspace)
  await sh(workspace, 'echo safe > file')
  await workspace.checkpoint('safe')
  const worker = workerOf(workspace)
  const [ended, cut] = await Promise.all(['ended', 'cut'].map((key) => takeTurn(workspace, key)))
  const lastKept = (await workspace.show()).step
  const database = await Database.open({ url: cluster.postgres.url })
  onTestFinished(() => database.close())
  const { claims } = postgresControlPlane(database)
  const claim = { owner: 'agent', holder: 'agent', workspace: workspace.id }
  await claims.swap(workspace.id, 'of-a-session', undefined, { ...claim, during: lastKept + 2 })
  await claims.swap(workspace.id, 'of-a-person', undefined, claim)

  await without(cluster.s3, async () => {
    await ended.run(['sh', '-c', 'echo gone > file; echo sent'])
    const cutOff = cut.run(['sleep', 'infinity']).catch((error) => error)
    await until(async () => (await workspace.ledger.list()).every(({ step }) => step > lastKept))
    await unavailable(workspace.checkpoint('unsafe'), 'S3')
    process.kill(worker.pid, 'SIGKILL')
    expect(await cutOff).toBeInstanceOf(Error)
    await untilGone(worker)
    expect(isRunning()).toBe(false)
  })

  const [loss, ...others] = await losses(workspace)
  expect([loss.step, loss.lost.effects.sort(), others]).toEqual([lastKept + 1, ['cut', 'ended'], []])
  expect(await sh(workspace, 'cat file')).toBe('safe\n')
  expect((await workspace.log()).flatMap(({ names }) => names)).toEqual(['safe'])
  expect(await workspace.once('ended', ['false'])).toMatchObject({ replayed: true, stdout: 'sent\n' })
  await expect(workspace.once('cut', ['true'])).rejects.toMatchObject({ code: 'unsettled' })
  expect((await workspace.ledger.list()).map(({ step }) => step)).toEqual([undefined, undefined])
  expect([...(await claims.list(workspace.id)).keys()]).toEqual(['of-a-person'])
  expect((await workspace.report()).altered).toBeUndefined()
})

/** Takes the turn for a side effect, whose command can then be run at any time. */
async function takeTurn(workspace, key) {
  const { connection, base } = workspace.link
  const turns = connection.lines(`POST ${base}/ledger/take`, { key, forCommand: true })[Symbol.asyncIterator]()
  const { attempt } = (await turns.next()).value
  return { run: (command) => exec(workspace.link, command, {}, { once: { key, attempt } }) }
}

test('a worker that hangs loses its commands with its lease, and publishes nothing when it comes back', async () => {
  const workspace = await pawl.workspaces.create({ name: 'hung' })
  const isRunning = await keepBusy(workspace)
  await workspace.checkpoint('before')
  const worker = workerOf(workspace)
  process.kill(worker.pid, 'SIGSTOP')
  await until(() => !isRunning())
  expect(await losses(workspace)).toHaveLength(1)
  await sh(workspace, 'echo new > file')
  await workspace.checkpoint('after')
  tolerate(['ESRCH'], () => process.kill(worker.pid, 'SIGCONT'))
  await untilGone(worker)
  await untilGone(workerOf(workspace) ?? worker)
  expect(await sh(workspace, 'cat file')).toBe('new\n')
  expect(await losses(workspace)).toHaveLength(1)
})

test('while S3 is away, steps go on, nothing that must be pushed is acknowledged, and a retry works', async () => {
  const workspace = await pawl.workspaces.create({ name: 'waiting' })
  await keepBusy(workspace)
  await without(cluster.s3, async () => {
    await sh(workspace, 'echo meanwhile > file; pawl status')
    const calls = [
      pawl.workspaces.create({ name: 'new' }),
      workspace.fork({ name: 'fork' }),
      workspace.once('mail', ['touch', 'sent']),
      workspace.stop(),
    ]
    await Promise.all(calls.map((call) => unavailable(call, 'S3')))
  })
  await retried(() => pawl.workspaces.create({ name: 'new' }))
  const [fork] = await retried(() => workspace.fork({ name: 'fork' }))
  expect(await sh(fork, 'ls; cat file')).toBe('file\nmeanwhile\n')
  expect(await workspace.once('mail', ['true'])).toMatchObject({ replayed: false })
})

test('when PostgreSQL is away for longer than a lease, commands are stopped and their writes are kept', async () => {
  const workspace = await pawl.workspaces.create({ name: 'outage' })
  const isRunning = await keepBusy(workspace)
  await without(cluster.s3, async () => {
    await sh(workspace, 'echo unpushed > file')
    await without(cluster.postgres, () => until(() => !isRunning()))
  })
  expect(await losses(workspace)).toEqual([])
  expect(await sh(workspace, 'cat file')).toBe('unpushed\n')
})

test("not even the operator's rules open the cluster's services or keys to a workspace", async () => {
  const own = createServer((_, response) => response.end()).listen(0, '127.0.0.1')
  onTestFinished(() => void own.close())
  await until(() => own.listening)
  const ports = [
    own.address().port,
    ...[cluster.postgres.url, cluster.s3.settings.endpoint].map((url) => new URL(url).port),
  ]
  const key = join(cluster.root, 'cluster.key')
  const policy = {
    network: { default: 'allow', allow: ports.map((port) => `localhost:${port}`) },
    files: { [key]: 'allow' },
  }
  const workspace = await pawl.workspaces.create({ name: 'closed', policy })
  const probe = `require('net').connect(+process.argv[1], '127.0.0.1', () => process.exit(0)).on('error', () => process.exit(1))`
  const reached = []
  for (const port of ports)
    reached.push((await workspace.exec([realpathSync(process.execPath), '-e', probe, String(port)])).exitCode === 0)
  expect(reached).toEqual([true, false, false])
  const seen = await workspace.exec(['sh', '-c', `cat ${key} ${cluster.file}; env`])
  for (const secret of [readFileSync(key, 'utf8'), cluster.s3.settings.secretAccessKey, cluster.postgres.url])
    expect(seen.stdout).not.toContain(secret)

  const secrets = { KEY: { command: `cat ${key}`, hosts: [`localhost:${ports[0]}`] } }
  const lending = await pawl.workspaces.create({ name: 'lending', policy: { secrets } })
  const answer = await lending.exec(['true']).catch((error) => error)
  expect(answer.message ?? JSON.stringify(answer.notices)).toContain('run no commands outside workspaces')
})

test('a home whose last workspace is erased leaves nothing in S3', async () => {
  const before = new Set((await cluster.s3.keys()).map((key) => key.split('/')[2]))
  const own = async () => (await cluster.s3.keys()).filter((key) => !before.has(key.split('/')[2]))
  const workspace = await pawl.workspaces.create({ name: 'erased' })
  await sh(workspace, 'echo private > file')
  const worker = workerOf(workspace)
  expect(await own()).not.toEqual([])
  await workspace.remove({ force: true, forget: true })
  await untilGone(worker)
  expect(await own()).toEqual([])
})
