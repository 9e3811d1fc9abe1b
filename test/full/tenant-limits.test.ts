// A tenant's limits, and the record of what it has used.
import { readFileSync } from 'node:fs'
import { constants } from 'node:os'
import { Sandbox } from 'e2b'
import { expect, onTestFinished, test } from 'vitest'
import { connect } from '../../dist/index.js'
import { SYSCALL } from '../../src/linux/syscalls.ts'
import { Playground } from '../support/playground.ts'
import { connected, served, sh } from '../support/sdk.ts'

const MiB = 2 ** 20
/** Takes a request with a body of 1 MB, and answers with 2 MB. */
const SERVER = String.raw`use IO::Socket::INET;
  $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1:3000', Listen => 1);
  open(UP, '>up');
  while ($client = $listener->accept) {
    while (<$client> =~ /\S/) {}
    read($client, $body, 1e6);
    print $client "HTTP/1.0 200 OK\r\n\r\n", 'x' x 2e6;
    close $client;
  }`
const over = (call, limit) =>
  expect(call).rejects.toMatchObject({ code: 'limit', message: expect.stringContaining(`limit of ${limit}`) })
const make = (pawl, name, more = {}) => pawl.workspaces.create({ project: null, name, ...more })

async function service(...flags) {
  const box = new Playground()
  const server = await served(box, ...flags)
  const { tenants } = await connected(box)
  const tenant = async (name, limits) => {
    await tenants.create(name, limits)
    return server.as('--tenant', name, '--role', 'admin')
  }
  return { ...server, box, tenants, tenant }
}

test('a tenant gets its own limits, else the stored defaults, else safe ones, and reads only its own', async () => {
  const { box, tenants, tenant, as } = await service('--disk', '1G')
  const acme = await tenant('acme', { awake: 3 })
  expect(await acme.tenants.limits()).toMatchObject({ workspaces: 30, awake: 3, disk: 1024 * MiB, requests: 200 })
  box.ok('tenant', 'defaults', '--max-workspaces', '4', '--max-awake', '2', '--disk', '2G')
  box.ok('tenant', 'set', 'acme', '--requests', 'none', '--max-awake', 'default')
  for (const call of [
    acme.tenants.limits('local'),
    acme.tenants.limits('nobody'),
    acme.tenants.usage({ tenant: 'nobody' }),
    acme.tenants.set('acme', { disk: null }),
    acme.tenants.setDefaults({ disk: null }),
  ].map((each) => each.catch(({ code }) => code)))
    expect(await call).toBe('forbidden')
  await expect((await as('--tenant', 'acme')).tenants.usage()).rejects.toMatchObject({ code: 'forbidden' })
  await expect(tenants.set('acme', { memory: 1 })).rejects.toMatchObject({ code: 'invalid' })
  await expect(tenants.set('nobody', { awake: 1 })).rejects.toMatchObject({ code: 'not-found' })
  await expect(tenants.set('local', { awake: 1 })).rejects.toMatchObject({ code: 'refused' })
  expect(box.pawl('tenant', 'set', 'acme', '--disk', 'much').stderr).toContain('It takes a size')
  box.ok('daemon', 'stop')
  const limits = JSON.parse(box.ok('tenant', 'limits', 'acme', '--json'))
  expect(limits).toMatchObject({ workspaces: 4, awake: 2, disk: 2048 * MiB, requests: null })
})

test('the limits on workspaces and awake ones hold for every way of making and waking one', async () => {
  const { tenants, tenant, url, token, as } = await service()
  const [acme, zeta] = [await tenant('acme', { workspaces: 3, awake: 1 }), await tenant('zeta')]
  const raced = await Promise.allSettled(Array.from({ length: 12 }, (_, at) => make(acme, `w${at}`)))
  const [one, two, three, ...more] = raced.flatMap(({ value }) => value ?? [])
  expect([three?.id > 0, more]).toEqual([true, []])
  await three.remove()
  await over(one.fork({ name: 'try', count: 2 }), '3 workspaces')
  expect(await acme.workspaces.list()).toHaveLength(2)
  await one.fork({ name: 'last' })
  const apiKey = token('--tenant', 'acme')
  await expect(Sandbox.create({ apiKey, apiUrl: url })).rejects.toThrow('3 workspaces')
  expect((await one.exec('echo kept > note; pawl fork inner')).stderr).toContain('3 workspaces')

  await over(two.exec(['true']), '1 awake workspace')
  await sh(await make(zeta, 'free'), 'true')
  await one.pause()
  await sh(two, 'true')
  await over(one.resume(), '1 awake workspace')
  await Promise.all([one.stop(), two.stop()])
  const woken = await Promise.allSettled([one, two].map((each) => each.exec(['true'])))
  expect(woken.map(({ status }) => status).sort()).toEqual(['fulfilled', 'rejected'])
  await tenants.set('acme', { awake: null })
  expect(await sh(one, 'cat note')).toBe('kept\n')

  await tenants.setDefaults({ workspaces: 1 })
  const own = await as('--own')
  const removed = await make(own, 'removed')
  await removed.remove()
  await make(own, 'next')
  await over(own.workspaces.undoRemoval(removed), '1 workspace')
})

test("a fork has its parent's expiry, and nothing outlives the tenant's time to live", async () => {
  const { tenants, tenant } = await service()
  const acme = await tenant('acme', { ttlSeconds: 3600 })
  const ends = async () => Object.fromEntries((await acme.workspaces.list()).map((each) => [each.name, each.expiresAt]))
  const [long, short] = [await make(acme, 'long', { ttlSeconds: 9000 }), await make(acme, 'short', { ttlSeconds: 600 })]
  await long.fork({ name: 'of-long', ttlSeconds: 9000 })
  await short.fork({ name: 'of-short' })
  const before = await ends()
  expect(Date.parse(before.long)).toBeLessThanOrEqual(Date.now() + 3_600_000)
  expect(before).toMatchObject({ 'of-long': before.long, 'of-short': before.short })
  for (const ttlSeconds of [null, 7200]) await over(long.update({ ttlSeconds }), "a workspace's time to live")
  await tenants.set('acme', { ttlSeconds: 0.2 })
  await make(acme, 'brief').catch(({ code }) => expect(code).toBe('not-found'))
  await expect.poll(() => ends(), { timeout: 20_000 }).toEqual(before)
  await tenants.set('acme', { ttlSeconds: null })
  await long.update({ ttlSeconds: null })
})

test("all of a tenant's tokens share its disk space and requests, and another tenant does not wait", async () => {
  const { tenants, tenant, as, url, token } = await service()
  const [acme, zeta] = [await tenant('acme', { disk: 4 * MiB }), await tenant('zeta')]
  const first = await make(acme, 'first')
  await first.files.write('big', Buffer.alloc(3 * MiB, 1))
  const second = await make(await as('--tenant', 'acme'), 'second')
  await over(second.files.write('big', Buffer.alloc(3 * MiB, 2)), '4 MiB')
  await first.files.remove('big')
  await second.files.write('big', Buffer.alloc(3 * MiB, 2))

  // Templates count too, beyond as much again as the limit.
  for (const name of ['a', 'b', 'c']) await acme.templates.save(name, { workspace: second }).catch(() => undefined)
  await over(make(acme, 'third'), '4 MiB')
  for (const { name } of await acme.templates.list()) await acme.templates.remove(name)
  await second.files.remove('big')
  const third = await make(acme, 'third')
  const { notices } = await third.exec('head -c 6M /dev/urandom > big; sleep 600')
  expect(notices).toMatchObject([{ code: 'limit', message: expect.stringContaining('disk limit of 4 MiB') }])
  expect(await third.files.stat('big')).toMatchObject({ size: expect.toSatisfy((size) => size > 0) })

  const secrets = [token('--tenant', 'acme'), token('--tenant', 'acme')]
  await tenants.set('acme', { requests: 1 })
  const leave = new AbortController()
  onTestFinished(() => leave.abort())
  const answers = []
  const flood = Array.from({ length: 20 }, (_, at) =>
    fetch(`${url}/v1/identity`, { headers: { authorization: `Bearer ${secrets[at % 2]}` }, signal: leave.signal }).then(
      (answer) => answers.push(answer),
      () => undefined,
    ),
  )
  await expect.poll(() => answers.some(({ status }) => status === 429)).toBe(true)
  await zeta.workspaces.list()
  expect(answers.length).toBeLessThan(flood.length)
  const { error } = await answers.find(({ status }) => status === 429).json()
  expect(error.message).toContain('the tenant is at its limit of 1 request a second')
})

test("CPU, memory and processes hold for a tenant's workspaces together, or cannot be set", async () => {
  const { tenants, tenant, url, token } = await service()
  const [acme, zeta] = [await tenant('acme'), await tenant('zeta')]
  const wanted = { cpus: 0.5, memory: 96 * MiB, processes: 16 }
  const defaults = await tenants.defaults()
  const missing = Object.keys(wanted).filter((name) => defaults[name] === null)
  for (const name of missing) {
    const refusal = { code: 'unsupported', message: expect.stringContaining('control group') }
    await expect(tenants.set('acme', { [name]: wanted[name] })).rejects.toMatchObject(refusal)
  }
  if (missing.length > 0) return expect(await tenants.limits('acme')).toEqual(defaults)

  const [one, two] = [await make(acme, 'one', { policy: { resources: { cpus: 2 } } }), await make(acme, 'two')]
  const sleepers = (count) => `for n in $(seq ${count}); do sleep 600 > /dev/null 2>&1 & done`
  await sh(one, sleepers(10))
  await tenants.set('acme', wanted)
  await over(one.resize({ memory: 200 * MiB }), '96 MiB of memory')
  expect((await one.resize({ memory: 90 * MiB })).resources).toEqual({ cpus: 0.5, memory: 90 * MiB, enforced: true })
  expect((await two.resize({})).resources).toEqual({ cpus: 0.5, memory: 96 * MiB, enforced: true })
  const sandbox = await Sandbox.create({ apiKey: token('--tenant', 'acme'), apiUrl: url })
  expect(await sandbox.getInfo()).toMatchObject({ cpuCount: 1, memoryMB: 96 })
  const messages = ({ notices }) => notices.map(({ message }) => message).join()
  expect(messages(await two.exec(sleepers(10)))).toContain('limit of 16 processes')
  await sh(await make(zeta, 'free'), sleepers(20))
  await Promise.all([one.stop(), two.stop()])

  // Each half would fit the limit by itself.
  const hold = (then) => `dd if=/dev/zero bs=60M count=1 2> /dev/null | { head -c 1 > /dev/null; ${then}; }`
  await sh(one, `(${hold('touch held; sleep 600')}) > /dev/null 2>&1 & until [ -e held ]; do sleep 0.05; done`)
  const told = messages(await two.exec(hold('true'))) + messages(await one.exec(['true']))
  expect(told).toContain("the tenant's limit of 96 MiB")
  expect(await sh(one, 'ls')).toBe('held\n')

  const used = async () => ({ ...(await acme.tenants.usage())[0], at: Date.now() })
  const before = await used()
  await Promise.all([one, two].map((each) => each.exec("timeout 1 sh -c 'while :; do :; done'")))
  const after = await used()
  expect(after.cpuSeconds - before.cpuSeconds).toBeLessThan((0.5 * (after.at - before.at)) / 1000 + 0.1)
})

test("a tenant's workspace finds its processors and limits in the kernel, and nothing of other tenants or the host", async () => {
  const { box, tenants, tenant } = await service()
  const [acme, zeta] = [await tenant('acme'), await tenant('zeta')]
  const [own, other] = [await make(acme, 'own'), await make(zeta, 'other')]
  const groups = async (workspace) => new Set((await sh(workspace, 'cat /proc/self/cgroup')).match(/pawl-[\w-]+/g))
  const [mine, theirs] = [await groups(own), await groups(other)]
  const listed = await sh(own, 'find /sys -maxdepth 3 ! -path "/sys/fs/cgroup/*"; find /sys/fs/cgroup')
  for (const name of theirs) if (!mine.has(name)) expect(listed).not.toContain(name)
  expect(listed).not.toMatch(/^\/sys\/(class|block|firmware|devices\/virtual)/m)
  const counters = listed.split('\n').filter((path) => /\/(cgroup\.procs|memory\.stat)$/.test(path))
  for (const path of counters) expect(mine).toContain(path.split('/').at(-2))
  const processors = 'getconf _NPROCESSORS_ONLN; cat /sys/devices/system/cpu/online'
  expect(await sh(own, processors)).toBe(box.host(processors))
  expect(await sh(own, 'cat /proc/timer_list /proc/slabinfo 2> /dev/null | wc -c')).toBe('0\n')
  // The calls ask for the id of the user's keyring, and for the size of the kernel's log.
  const calls = [`${SYSCALL.keyctl}, 0, -4, 0`, `${SYSCALL.syslog}, 10, 0, 0`].map(
    (each) => `syscall(${each}); print $! + 0;`,
  )
  expect(await sh(own, `perl -le '${calls.join(' ')}'`)).toBe(`${constants.errno.ENOSYS}\n`.repeat(2))

  if ((await tenants.defaults()).memory === null) return
  await tenants.set('acme', { memory: 400 * MiB })
  const limits = await sh(own, 'find /sys/fs/cgroup -name memory.max -o -name memory.limit_in_bytes | xargs cat')
  expect(limits.split('\n')).toContain(String(400 * MiB))
  await own.resize({ memory: 300 * MiB })
  expect(await sh(own, '/run/pawl/node -p "process.constrainedMemory()"')).toBe(`${300 * MiB}\n`)
})

test("a tenant's workspace cannot use up the inotify instances and namespaces of the daemon's user", async () => {
  // The daemon gets a user namespace with small quotas, so that the machine's own are never used up.
  const box = new Playground()
  const watchers = `perl -le '$made++ while $made < 100 && syscall(${process.arch === 'x64' ? 294 : 26}, 0) >= 0; print $made'`
  const script = `echo 40 | tee /proc/sys/user/max_inotify_instances > /proc/sys/user/max_net_namespaces
    mkfifo ../url; pawl serve --listen 127.0.0.1:0 > ../url 2> /dev/null & read url < ../url
    trap 'kill $!; pawl daemon stop > /dev/null' EXIT
    pawl tenant create acme; token=$(pawl token create --tenant acme)
    acme() { PAWL_URL=$url PAWL_TOKEN=$token pawl "$@"; }
    acme create job; acme run -w job -- sh -c "$1"`
  const inside = `${watchers}; cat /proc/sys/user/max_net_namespaces
    (echo 99 > /proc/sys/user/max_inotify_instances) 2> /dev/null; unshare -U ${watchers}`
  const { stdout, stderr } = box.exec('unshare', [
    '--map-current-user',
    '--keep-caps',
    'sh',
    '-ec',
    script,
    'sh',
    inside,
  ])
  expect(stdout, stderr).toBe('10\n10\n10\n')
})

test('usage matches known work, is counted once across a crash, and outlasts the tenant', async () => {
  const { box, tenants, tenant, url, token } = await service()
  const acme = await tenant('acme')
  const used = async () => (await tenants.usage({ tenant: 'acme' }))[0]
  expect(await used()).toMatchObject({ awakeSeconds: 0, cpuSeconds: 0, diskByteSeconds: 0 })
  const began = Date.now()
  const workspace = await make(acme, 'job')
  // This spins until it has had one second of CPU time.
  const burn = "perl -e '1 while (times)[0] + (times)[1] < 1'"
  await sh(workspace, `head -c 8M /dev/urandom > data; ${burn}`)
  const hold = 'dd if=/dev/zero bs=40M count=1 2> /dev/null | { head -c 1 > /dev/null; touch held; sleep 600; }'
  await sh(workspace, `(${hold}) > /dev/null 2>&1 & until [ -e held ]; do sleep 0.05; done`)
  const rate = (from, to, name, per) => (to[name] - from[name]) / per
  const first = await used()
  await sh(workspace, 'sleep 0.2')
  const second = await used()
  const memory = rate(first, second, 'memoryByteSeconds', second.awakeSeconds - first.awakeSeconds)
  expect(memory / MiB).toSatisfy((mib) => mib >= 40 && mib < 48)

  await workspace.files.write('server.pl', SERVER)
  await sh(workspace, 'perl server.pl > /dev/null 2>&1 & until [ -e up ]; do sleep 0.05; done')
  const link = (await workspace.previews.open(3000)).url
  const unvisited = await used()
  box.host(
    `head -c 1000000 /dev/zero | curl -sf --cacert "$PAWL_HOME/previews-ca.pem" --data-binary @- '${link}' | wc -c`,
  )
  const { bytesIn, bytesOut, cpuSeconds } = await used()
  expect([bytesIn - unvisited.bytesIn, bytesOut - unvisited.bytesOut].map((bytes) => Math.floor(bytes / 1e4))).toEqual([
    100, 200,
  ])
  expect(cpuSeconds).toBeGreaterThan(0.95)

  await sh(workspace, burn)
  await box.crash(box.json('daemon', 'status').pid)
  box.ok('daemon', 'start')
  const secret = token('--tenant', 'acme')
  const headers = { authorization: `Bearer ${secret}` }
  await expect.poll(() => fetch(`${url}/v1/identity`, { headers }), { timeout: 20_000 }).toMatchObject({ status: 200 })
  const again = await connect({ url, token: secret })
  onTestFinished(() => again.close())
  const adopted = await again.workspaces.open({ project: null, name: 'job' })
  await adopted.stop()
  const asleep = await used()
  expect(asleep.cpuSeconds - cpuSeconds).toSatisfy((seconds) => seconds > 0.95 && seconds < 1.5)
  expect(asleep.awakeSeconds).toSatisfy((seconds) => seconds > 2 && seconds < (Date.now() - began) / 1000)

  const diskNow = async () => {
    const from = await used()
    await new Promise((resolve) => setTimeout(resolve, 20))
    const to = await used()
    return rate(from, to, 'diskByteSeconds', (Date.parse(to.until) - Date.parse(from.until)) / 1000) / MiB
  }
  // The file is there twice: as a working file and in a checkpoint.
  await expect.poll(diskNow).toSatisfy((mib) => mib >= 16 && mib < 17)
  await adopted.remove({ force: true })
  await expect.poll(diskNow).toBe(0)
  await tenants.remove('acme')
  expect(await used()).toMatchObject({ awakeSeconds: asleep.awakeSeconds, cpuSeconds: asleep.cpuSeconds })
  expect(await (await tenant('acme')).tenants.usage()).toMatchObject([{ cpuSeconds: 0 }])
  expect(box.ok('tenant', 'usage').match(/^acme /gm)).toHaveLength(2)
  expect(box.pawl('tenant', 'usage', '--since', 'lately').stderr).toContain('must be a date')
})

test('the dates in the examples of `tenant usage` are accepted', () => {
  const box = new Playground()
  const manual = readFileSync(new URL('../../docs/tenant-limits.md', import.meta.url), 'utf8')
  box.ok(...manual.match(/^pawl (tenant usage --since .*)/m)[1].split(' '))
  const dates = box.ok('tenant', 'usage', '--help').match(/\d{4}-\d\d-[\dT:Z]+/g)
  expect(dates).toHaveLength(2)
  for (const date of dates) box.ok('tenant', 'usage', '--since', date)
})
