// What a virtual machine's fork, waking and checkpoint cost, for a guest of 512 MiB with a Python REPL in it.
import { execFileSync } from 'node:child_process'
import { on, once } from 'node:events'
import { createWriteStream, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createConnection, createServer } from 'node:net'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { pipeline } from 'node:stream/promises'
import { setTimeout } from 'node:timers/promises'
import { compare, median, TABLE_HEAD, tableRow } from './compare.js'
import { mebibytes, removeAll } from './crowd.js'

const GUEST = { engine: 'vm', policy: { resources: { memory: '512MiB' } } }
const verdict = (value, most) => `${value.toFixed(1)} MiB; ${most} ${value <= most ? 'met' : 'MISSED'}`

export async function measureVm({ bin, connect }, { root, project, cache, env }) {
  const data = join(root, 'data-vm')
  const qemu = execFileSync('sh', ['-c', 'command -v qemu-system-x86_64'], { encoding: 'utf8' }).trim()
  mkdirSync(join(root, 'bin'))
  const withMonitor = `#!/bin/sh\nexec ${qemu} "$@" -qmp unix:bench.sock,server=on,wait=off\n`
  writeFileSync(join(root, 'bin/qemu-system-x86_64'), withMonitor, { mode: 0o755 })
  const own = { ...env, PATH: `${root}/bin:${env.PATH}`, PAWL_HOME: data, XDG_CACHE_HOME: cache }
  execFileSync(bin, ['daemon', 'start'], { env: own, stdio: 'ignore' })
  const pawl = await connect({ home: data })
  const running = ({ id }) => join(data, `workspaces/${id}/vm/running`)
  const pss = (guests) =>
    mebibytes(guests.map((each) => readFileSync(join(running(each), 'qemu.pid'), 'latin1').trim())) / guests.length
  const answers = (workspace) => workspace.exec(['true'])

  const parent = await pawl.workspaces.create({ project, ...GUEST })
  const repl = await parent.terminals.open('repl', ['python3'])
  while (!(await repl.screen()).text.includes('>>>')) await setTimeout(200)
  const coldBoot = { work: () => bootCold(pawl, project, join(cache, 'pawl'), running) }
  const row = async (name, against, limit, rounds, sides) =>
    console.log(tableRow(name, against, limit, await compare(rounds, sides)))
  console.log(`\nA guest under ${(await parent.info()).accelerator}\n\n${TABLE_HEAD}`)

  const forks = []
  const forkAndRun = async () => answers(forks[forks.push(...(await parent.fork())) - 1])
  await row('a fork through its first command', 'a cold boot', 0.1, 5, {
    pawl: { prepare: () => removeAll(forks.splice(0)), work: forkAndRun },
    other: coldBoot,
  })
  await row('the same, while an earlier fork lives', 'a cold boot', 0.1, 5, {
    pawl: { prepare: () => removeAll(forks.splice(0, forks.length - 1)), work: forkAndRun },
    other: coldBoot,
  })
  const [sleeper] = forks.splice(-1)
  await removeAll(forks.splice(0))
  await row('waking through a first command', 'a cold boot', 0.1, 5, {
    pawl: { prepare: () => sleeper.pause(), work: () => answers(sleeper) },
    other: coldBoot,
  })
  await row("the parent's pause", 'a full `migrate` to a file', 0.33, 9, {
    pawl: { work: async () => ({ ms: (await parent.checkpoint('paused')).pausedMs }) },
    other: { work: () => migrate(running(sleeper), join(root, 'migrated')) },
  })
  await sleeper.remove({ force: true })

  const stored = () => {
    const files = ['catalog.db', 'catalog.db-wal', ...readdirSync(join(data, 'packs')).map((name) => `packs/${name}`)]
    return Number(execFileSync('sh', ['-c', 'cat "$@" | wc -c', 'sh', ...files], { cwd: data })) / 2 ** 20
  }
  const growth = []
  for (let round = 0; round < 5; round++) {
    // This also empties the catalog's write-ahead log, so all that is written there counts.
    await pawl.gc()
    const before = stored()
    await setTimeout(5000)
    await parent.checkpoint(`idle-${round}`)
    growth.push(stored() - before)
  }
  console.log(`\nan idle checkpoint adds ${verdict(median(growth), 8)}`)
  for (const count of [4, 2, 1]) {
    const children = await parent.fork({ count })
    const atFirst = pss(children)
    for (const child of children) await answers(child)
    console.log(
      `a child, of ${count}: at first ${verdict(atFirst, 96)}; after a command ${pss(children).toFixed(1)} MiB`,
    )
    await removeAll(children)
  }
  await parent.remove({ force: true })
}

/** pawl boots only to make a template, so this leaves out the time in which that is saved and copied. */
async function bootCold(pawl, project, cache, running) {
  rmSync(join(cache, 'templates'), { recursive: true })
  const drafts = join(cache, 'templates.drafts')
  const inDraft = (name) =>
    existsSync(drafts) && readdirSync(drafts).some((draft) => existsSync(join(drafts, draft, name)))
  const when = async (happened) => {
    while (!happened()) await setTimeout(2)
    return performance.now()
  }
  const making = pawl.workspaces.create({ project, ...GUEST, start: false })
  const [launched, booted] = [await when(() => inDraft('log')), await when(() => inDraft('saved/devices'))]
  const workspace = await making
  const command = workspace.exec(['true'])
  const resumed = await when(() => existsSync(join(running(workspace), 'log')))
  await command
  const ms = booted - launched + (performance.now() - resumed)
  await workspace.remove({ force: true, collect: false })
  return { ms }
}

/** From stopping the guest until it can go on, with no limit on the bandwidth, and with nothing flushed. */
async function migrate(directory, file) {
  const sink = createServer()
  const written = once(sink, 'connection').then(([socket]) => pipeline(socket, createWriteStream(file)))
  await once(sink.listen(join(directory, 'sink.sock')), 'listening')
  const monitor = createConnection(join(directory, 'bench.sock'))
  const lines = on(createInterface({ input: monitor }), 'line')
  const run = async (execute, parameters = {}) => {
    monitor.write(`${JSON.stringify({ execute, arguments: parameters })}\n`)
    for (;;) {
      const { error, return: answer } = JSON.parse((await lines.next()).value[0])
      if (error) throw new Error(error.desc)
      if (answer) return answer
    }
  }
  await run('qmp_capabilities')
  await run('migrate-set-parameters', { 'max-bandwidth': 2 ** 40 })
  const start = performance.now()
  await run('stop')
  await run('migrate', { uri: 'unix:sink.sock' })
  await written
  const ms = performance.now() - start
  while ((await run('query-status')).status !== 'postmigrate') await setTimeout(5)
  await run('cont')
  for (const each of [monitor.end(), sink.close()]) each.unref()
  rmSync(file)
  return { ms }
}
