// Pausing, waking, limits and removal.
import { createHmac } from 'node:crypto'
import { readdirSync, readFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { isAlive, Playground, REPOSITORY } from '../support/playground.ts'
import { COUNTER, connected, gather, sh, shows } from '../support/sdk.ts'

const stateOf = async (ws) => (await ws.status()).state

test('an idle workspace pauses, and one with a command, a client, CPU use, traffic or no timeout does not', async () => {
  const box = new Playground(`${REPOSITORY}; echo 'idleTimeoutSeconds: 2' > pawl.yaml`)
  const pawl = await connected(box)
  const cases = {
    command: (ws) => ws.exec(['sleep', '600'], { background: true }),
    client: async (ws) => gather(await (await ws.terminals.open('shell', ['sh'])).attach()),
    cpu: (ws) => ws.terminals.open('busy', ['sh', '-c', 'while :; do :; done']),
    traffic: async (ws) => {
      await shows(await ws.terminals.open('web', ['node', '-e', COUNTER]), /up/)
      const { url } = await ws.previews.open(3000)
      box.start('sh', ['-c', `while curl -sk '${url}'; do sleep 0.3; done`])
    },
    never: (ws) => ws.terminals.open('shell', ['sh']),
    idle: (ws) => ws.terminals.open('shell', ['sh']),
  }
  const events = gather(pawl.events())
  const all = []
  for (const [name, begin] of Object.entries(cases)) {
    all.push(
      await pawl.workspaces.create({
        project: box.project,
        name,
        policy: name === 'never' ? { idleTimeoutSeconds: null } : undefined,
      }),
    )
    await begin(all.at(-1))
  }
  const paused = () => events.seen.filter(({ state }) => state === 'paused').map(({ workspace }) => workspace.name)
  await expect.poll(paused).toContain('idle')
  await all.at(-1).terminals.get('shell').send('echo $((6 * 7))')
  await shows(all.at(-1).terminals.get('shell'), /42/)
  await expect.poll(paused).toEqual(['idle', 'idle'])
})

test('a paused workspace gets no CPU time, and a process that was stopped stays so', async () => {
  const box = new Playground()
  const ws = await (await connected(box)).workspaces.open({ project: box.project })
  await sh(ws, 'sleep 600 & kill -STOP $!; echo $! > stopped; (while :; do echo >> ticks; sleep 0.01; done) &')
  await ws.pause()
  const size = async () => (await ws.diff({ paths: ['ticks'] })).length
  await expect.poll(async () => (await ws.processes()).length).toBeGreaterThan(1)
  const before = await size()
  await setTimeout(300)
  expect(await size()).toBe(before)
  await ws.resume()
  await expect.poll(size).toBeGreaterThan(before)
  expect(await sh(ws, 'grep State /proc/$(cat stopped)/status')).toContain('stopped')
})

test('a schedule wakes a workspace, records itself, and makes up for a time that no daemon saw', async () => {
  const box = new Playground()
  const triggered = () => box.json('log').filter(({ trigger, endedAt }) => trigger === 'cron' && endedAt)
  expect(box.fails(1, 'trigger', 'add', '--cron', 'often', '--', 'true')).toContain('is no schedule')
  box.fails(2, 'trigger', 'add', '--', 'true')
  const { id } = box.json('trigger', 'add', '--cron', '* * * * * *', '--', 'sh', '-c', 'echo >> ticks')
  await expect.poll(() => triggered().length).toBeGreaterThan(1)
  expect(triggered()[0]).toMatchObject({ triggerId: id, changes: [{ path: 'ticks' }] })
  box.ok('trigger', 'rm', String(id))

  const due = new Date(Date.now() + 4000)
  const rare = box.json('trigger', 'add', '--cron', `${due.getSeconds()} ${due.getMinutes()} * * * *`, '--', 'true')
  box.ok('daemon', 'stop')
  await setTimeout(due - Date.now() + 1000)
  await expect.poll(() => triggered().filter(({ triggerId }) => triggerId === rare.id)).toHaveLength(1)
})

test('only a signed webhook wakes a workspace, once for each delivery, with its body as input', async () => {
  const box = new Playground()
  const { url, secret, id } = box.json('trigger', 'add', '--webhook', '--', 'sh', '-c', 'cat >> received')
  const post = (headers, body = 'hello') =>
    box.host(
      `curl -s --cacert "$PAWL_HOME/previews-ca.pem" -w ' %{http_code}' ${headers.map((each) => `-H '${each}'`).join(' ')} -d '${body}' '${url}'`,
    )
  const standard = (delivery, time = Math.floor(Date.now() / 1000)) => {
    const signature = createHmac('sha256', Buffer.from(secret.slice(6), 'base64'))
      .update(`${delivery}.${time}.hello`)
      .digest('base64')
    return [`webhook-id: ${delivery}`, `webhook-timestamp: ${time}`, `webhook-signature: v1,${signature}`]
  }
  for (const refused of [
    post([]),
    post(standard('a'), 'other'),
    post(standard('a', 1000)),
    post(['x-hub-signature-256: sha256=00']),
  ])
    expect(refused).toMatch(/ 401$/)
  expect(box.json('status').state).toBe('stopped')
  expect([post(standard('a')), post(standard('a'))]).toEqual(['{"step":1} 202', '{"step":null} 202'])
  expect(box.json('wait', '1')).toMatchObject({ trigger: 'webhook', triggerId: id })
  box.ok('pause')
  await box.crash(box.json('daemon', 'status').pid)
  box.ok('daemon', 'start')
  expect(post([`x-hub-signature-256: sha256=${createHmac('sha256', secret).update('hello').digest('hex')}`])).toBe(
    '{"step":2} 202',
  )
  box.ok('wait', '2')
  expect(box.inside('cat received')).toBe('hellohello')
  expect(box.ok('trigger', 'ls', '--json')).not.toContain(secret)
})

test('resources are enforced where the host has control groups to give, and otherwise pawl says that they are not', () => {
  const box = new Playground(`${REPOSITORY}; echo 'resources: { memory: 64MiB }' > pawl.yaml`)
  const hog = () => box.pawl('run', 'node', '-e', 'Buffer.alloc(300 * 2 ** 20, 1)')
  const first = hog()
  box.inside('sleep 600 &')
  const { resources, notices } = box.json('resize', '--cpus', '0.5', '--memory', '1GiB')
  expect(resources).toMatchObject({ cpus: 0.5, memory: 2 ** 30 })
  const later = hog()
  expect(later.status).toBe(0)
  const { status } = box.json('doctor').find(({ check }) => check === 'limits')
  expect(status).toBe(resources.enforced ? 'ok' : 'warning')
  box.fails(2, 'resize', '--memory', 'lots')
  if (!resources.enforced) {
    for (const said of [first.stderr, later.stderr, notices[0].message])
      expect(said).toContain('`resources` are not enforced')
    return
  }
  expect(first.status).toBe(137)
  // In a cgroup namespace, a command could mount its groups and raise their limits.
  const mounts = ['-t cgroup2', '-t cgroup -o memory', '-t tmpfs'].map((how) => `mount ${how} none /mnt && echo ${how}`)
  expect(box.inside(`unshare -UrmC sh -c '${mounts.join('; ')}'`)).toBe('-t tmpfs\n')
  const record = `${box.env.PAWL_HOME}/workspaces/1/cgroups.json`
  const { parent } = JSON.parse(readFileSync(record, 'utf8')).cpu
  const name = /pawl-[\w-]+/.exec(box.inside(`grep 'cpu[,:]\\|^0::' /proc/${box.json('ps')[0].pid}/cgroup`))[0]
  expect(box.host(`cd '${parent}/${name}'; cat cpu.max 2> /dev/null || cat cpu.cfs_quota_us`)).toMatch(/^50000\b/)
  box.ok('stop')
  expect(readdirSync(parent)).not.toContain(name)
})

test.each([
  ['rm', 'default', '--force'],
  ['stop', '--force'],
])('`%s` with --force works when the supervisor hangs and a verb waits for it', async (...verb) => {
  const box = new Playground()
  box.inside('echo x > x; sleep 600 &')
  const [supervisor] = box.supervisors()
  process.kill(supervisor, 'SIGSTOP')
  const waiting = box.start(box.bin, ['status'])
  box.ok(...verb)
  await waiting.ended
  expect(isAlive(supervisor)).toBe(false)
  if (verb[0] === 'stop') expect(box.inside('cat x')).toBe('x\n')
})

test('a workspace is removed when its time is up, also across a restart, unless that is put off', async () => {
  const box = new Playground()
  const pawl = await connected(box)
  const [brief, kept] = await Promise.all(
    ['brief', 'kept'].map((name) => pawl.workspaces.create({ project: box.project, name, ttlSeconds: 3 })),
  )
  await kept.update({ ttlSeconds: null })
  await sh(brief, 'echo pending > x; sleep 600 &')
  await box.crash(box.json('daemon', 'status').pid)
  await expect.poll(() => box.json('ls').map(({ name }) => name)).toEqual(['kept'])
  expect(await stateOf(kept)).toBe('stopped')
  await expect.poll(() => box.supervisors()).toEqual([])
})

test('`daemon install` writes a service whose command is a daemon for this home', async () => {
  const box = new Playground()
  const { file } = box.json('daemon', 'install')
  expect(file).toMatch(new RegExp(`^${box.home}/.config/systemd/user/pawl-\\w+.service$`))
  const daemon = box.start('sh', ['-c', `exec ${/^ExecStart=(.*)/m.exec(readFileSync(file, 'utf8'))[1]}`])
  await daemon.until('ready')
  expect(box.json('daemon', 'status').pid).toBe(daemon.child.pid)
})

test("a new daemon pauses a workspace after the project's idle timeout, though nothing uses it", async () => {
  const box = new Playground(`${REPOSITORY}; echo 'idleTimeoutSeconds: 2' > pawl.yaml`)
  box.inside('sleep 600 > /dev/null 2>&1 &')
  await box.crash(box.json('daemon', 'status').pid)
  // With the default timeout, the first look for idleness would come after 30 seconds.
  await expect.poll(() => box.json('ls')[0].state, { timeout: 20_000 }).toBe('paused')
})
