// A cluster on real Nomad, with three machines in network namespaces: what `npm run cluster` starts.
import { spawnSync } from 'node:child_process'
import { cpSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { connect } from '../../dist/index.js'
import { LocalCluster } from '../../scripts/cluster/cluster.js'
import { CHECKOUT } from '../support/playground.ts'

const cluster = new LocalCluster()
const clients = []
beforeAll(async () => {
  await cluster.start({ workers: { spares: 1, leaseSeconds: 5, drainSeconds: 30 } })
  for (const { url } of cluster.gateways) clients.push(await connect({ url, token: cluster.token }))
})
afterAll(() => cluster.stop())
afterEach(({ task }) => {
  const tails = 'tail -n 20 logs/gateway-* hub/machine-*/nomad/alloc/*/alloc/logs/worker.stderr.*'
  if (task.result.state === 'fail') console.log(spawnSync('sh', ['-c', tails], { cwd: cluster.root }).stdout.toString())
})

const through = (gateway) => clients[gateway].workspaces
const settings = () => parse(readFileSync(cluster.file, 'utf8'))
const ask = async (path) => JSON.parse(await cluster.nomad.cli('operator', 'api', '-X', 'GET', path))

/** Runs `pawl doctor` on the cluster file with these sections changed, and gives the findings by their check. */
async function doctor(change = () => ({})) {
  const file = join(cluster.root, 'changed.yaml')
  writeFileSync(file, stringify({ ...settings(), ...change(settings()) }), { mode: 0o600 })
  const printed = await cluster.pawl('doctor', '--json', '--cluster', file).catch(({ stdout }) => stdout)
  return Object.fromEntries(JSON.parse(printed).map(({ check, status, detail }) => [check, `${status}: ${detail}`]))
}

/** The worker that holds a workspace, as PostgreSQL has it. */
async function holderOf({ id }) {
  const query = `SELECT w.machine, w.release FROM workers w JOIN registrations r ON r.host = w.home
    WHERE r.id = ${id} AND w.state = 'serving'`
  const row = await cluster.network.run([join(cluster.programs.postgres, 'psql'), cluster.postgres.url, '-Atc', query])
  const [name, release] = row.trim().split('|')
  return { machine: cluster.machines.find((machine) => machine.name === name), release }
}

/** Reads a file, and tries again while the cluster says that it is unavailable. */
async function read(workspace, file) {
  const attempt = () =>
    workspace.exec(['cat', file]).catch((error) => (error.code === 'unavailable' ? attempt() : Promise.reject(error)))
  return (await attempt()).stdout
}

test('doctor accepts the cluster, and names what is wrong with a changed one', async () => {
  const sound = await doctor()
  expect(Object.values(sound).map((finding) => finding.split(':')[0])).toEqual(Array(5).fill('ok'))
  expect(sound.scheduler).toBe('ok: 3 machines can run workers')
  expect(
    await doctor(({ postgres, s3, nomad }) => ({
      postgres: postgres.replace(/:\w+@/, ':wrong@'),
      s3: { ...s3, url: 's3://absent' },
      nomad: { address: nomad.address },
    })),
  ).toMatchObject({
    PostgreSQL: expect.stringMatching(/^failed: .*the user or the password/),
    S3: expect.stringMatching(/^failed: .*NoSuchBucket/),
    scheduler: expect.stringMatching(/^failed: Nomad answered 403/),
  })
  expect((await doctor(() => ({ workers: { memory: '1TiB' } }))).scheduler).toContain('no machine has enough memory')
})

test('the network has no route out, and Nomad runs with its probes off', async () => {
  expect(await cluster.network.run(['ip', 'route'])).toMatch(/^10\.77\.0\.0\/24 [^\n]*\n$/)
  const { config } = await ask(`http://${cluster.machines[0].address}:4646/v1/agent/self`)
  expect(config).toMatchObject({
    DisableUpdateCheck: true,
    Consuls: [{ AutoAdvertise: false, ServerAutoJoin: false, ClientAutoJoin: false }],
    Client: { Options: { 'fingerprint.denylist': 'env_aws,env_gce,env_azure,env_digitalocean,consul,vault' } },
  })
})

test("Nomad accepts the gateways' job", async () => {
  const validated = ['job', 'validate', '-var', 'host=pawl.test', join(CHECKOUT, 'deploy/nomad/gateway.nomad.hcl')]
  expect(await cluster.nomad.cli(...validated)).toContain('successful')
})

test("a workspace made through one gateway works through the other, and no job holds the cluster's secrets", async () => {
  const made = await through(0).create({ name: 'shared' })
  await made.exec('echo one > file')
  expect(await read(await through(1).get('shared'), 'file')).toBe('one\n')
  const jobs = await Promise.all((await ask('/v1/jobs')).map(({ ID }) => ask(`/v1/job/${ID}`)))
  expect(JSON.stringify(jobs)).toContain('worker.cjs')
  const { postgres, s3 } = settings()
  const key = readFileSync(join(cluster.root, 'cluster.key'), 'utf8')
  for (const secret of [new URL(postgres).password, s3.secretAccessKey, key])
    expect(JSON.stringify(jobs)).not.toContain(secret)
})

test('a drain moves a workspace with all its writes, and leaves none of its files on the machine', async () => {
  const workspace = await through(0).create({ name: 'drained' })
  await workspace.exec('echo last > file')
  const { machine } = await holderOf(workspace)
  await machine.drain()
  expect(await read(workspace, 'file')).toBe('last\n')
  expect((await holderOf(workspace)).machine).not.toBe(machine)
  await expect.poll(() => readdirSync(join(machine.disk, 'workers'))).toEqual([])
  await machine.undrain()
})

test('a checkpoint survives the death of its machine', async () => {
  const workspace = await through(0).create({ name: 'killed' })
  await workspace.exec('echo kept > file')
  await workspace.checkpoint('safe')
  const { machine } = await holderOf(workspace)
  await machine.kill()
  expect(await read(workspace, 'file')).toBe('kept\n')
  await machine.start()
})

test('a workspace leaves a machine that is cut off, and stays away when that returns', async () => {
  const workspace = await through(0).create({ name: 'cut' })
  await workspace.exec('echo before > file')
  await workspace.checkpoint('safe')
  const { machine } = await holderOf(workspace)
  await machine.cutOff()
  await expect.poll(async () => (await holderOf(workspace)).machine).not.toBe(machine)
  expect(await read(workspace, 'file')).toBe('before\n')
  await workspace.exec('echo after > file')
  await machine.reconnect()
  await expect.poll(() => readdirSync(join(machine.disk, 'workers')), { timeout: 120_000 }).toEqual([])
  expect(await read(workspace, 'file')).toBe('after\n')
})

test('an upgrade replaces one gateway at a time, and a drain then moves a workspace to the new version', async () => {
  const workspace = await through(1).create({ name: 'upgraded' })
  await workspace.exec('echo old > file')
  const next = join(cluster.root, 'next')
  for (const name of ['bin', 'dist', 'inside', 'package.json'])
    cpSync(join(CHECKOUT, name), join(next, name), { recursive: true })
  symlinkSync(join(CHECKOUT, 'node_modules'), join(next, 'node_modules'))
  for (const [at, gateway] of cluster.gateways.entries()) {
    await gateway.stop('SIGTERM')
    expect(await read(await through(1 - at).get('upgraded'), 'file')).toBe('old\n')
    gateway.command = gateway.command.map((word) => word.replace(join(CHECKOUT, 'bin'), join(next, 'bin')))
    await gateway.start()
  }
  const { machine, release } = await holderOf(workspace)
  expect(release).not.toContain(next)
  await machine.drain()
  expect(await read(workspace, 'file')).toBe('old\n')
  expect((await holderOf(workspace)).release).toContain(next)
})
