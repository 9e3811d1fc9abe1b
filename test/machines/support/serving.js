// A server as docs/operating.md sets it up under systemd: its tenants' limits, their usage, and an upgrade.
import { readFileSync } from 'node:fs'
import { afterAll, expect, test } from 'vitest'
import { connect } from '../../../dist/index.js'
import { INSTALLED, unpack } from './install.js'

const sh = async (workspace, script) => expect(await workspace.exec(script), script).toMatchObject({ exitCode: 0 })
const MiB = 2 ** 20
const MANUAL = readFileSync(new URL('../../../docs/operating.md', import.meta.url), 'utf8')
const SERVE_UNIT = /```ini\n(.*?)```/s.exec(MANUAL)[1].replace('/usr/local/bin/', '/home/user/.local/bin/')
const SERVER = 'http://127.0.0.1:7411'

/** `current.project` must have a daemon that runs as the installed service. */
export function servingTests(current) {
  const clients = []
  let url
  const untilHealthy = () =>
    expect.poll(async () => (await current.project.guest.attempt(`curl -s ${SERVER}/healthz`)).stdout).toBe('ok\n')
  const tenant = async (name, limits) => {
    const { guest, pawl } = current.project
    if (!url) {
      await guest.run('cat > .config/systemd/user/pawl-serve.service', { input: SERVE_UNIT })
      await guest.run('systemctl --user daemon-reload; systemctl --user start pawl-serve')
      await untilHealthy()
      url = await guest.forward(new URL(SERVER).host)
    }
    await pawl.tenants.create(name, limits)
    const client = await connect({ url, token: (await pawl.tokens.create({ tenant: name, role: 'admin' })).token })
    clients.push(client)
    return client
  }

  afterAll(async () => {
    for (const client of clients) await client.close()
    if (url) await current.project.guest.run('systemctl --user stop pawl-serve')
  })

  test("a tenant's workspaces share its limits on CPU, memory and processes, and their usage is counted", async () => {
    const { guest } = current.project
    const acme = await tenant('acme', { cpus: 0.25, memory: 96 * MiB, processes: 16 })
    const [one, two] = [await acme.workspaces.create({ name: 'one' }), await acme.workspaces.create({ name: 'two' })]
    const messages = ({ notices }) => notices.map(({ message }) => message).join()
    const used = async () => ({ ...(await acme.tenants.usage())[0], at: Date.now() })
    const sleepers = 'for n in $(seq 10); do sleep 86402 > /dev/null 2>&1 & done'
    await sh(one, sleepers)
    // systemd then sets up its control groups afresh, and must leave the tenant's alone.
    await guest.run('systemctl --user daemon-reload')
    expect(messages(await two.exec(sleepers))).toContain('limit of 16 processes')
    await Promise.all([one.stop(), two.stop()])

    // Each half would fit the limit by itself.
    const hold = (then) => `dd if=/dev/zero bs=60M count=1 2> /dev/null | { head -c 1 > /dev/null; ${then}; }`
    await sh(one, `(${hold('touch held; sleep 86402')}) > /dev/null 2>&1 & until [ -e held ]; do sleep 1; done`)
    const first = await used()
    await sh(one, 'sleep 1')
    const second = await used()
    const memory = (second.memoryByteSeconds - first.memoryByteSeconds) / (second.awakeSeconds - first.awakeSeconds)
    expect(memory / MiB).toSatisfy((mib) => mib >= 60 && mib < 70)
    const told = messages(await two.exec(hold('true'))) + messages(await one.exec(['true']))
    expect(told).toContain("the tenant's limit of 96 MiB")

    const before = await used()
    await Promise.all([one, two].map((each) => sh(each, "perl -e '1 while (times)[0] + (times)[1] < 2'")))
    const after = await used()
    expect(after.cpuSeconds - before.cpuSeconds).toSatisfy((seconds) => seconds > 3.9 && seconds < 6)
    expect(after.cpuSeconds - before.cpuSeconds).toBeLessThan((0.25 * (after.at - before.at)) / 1000 + 0.1)
    await current.project.pawl.tenants.remove('acme')
    expect(await guest.run("find /sys/fs/cgroup -name 'pawl-tenant-*'")).toBe('')
  })

  test('an upgrade with a reload keeps a command and a service running, and a restart brings the service back', async () => {
    const { guest } = current.project
    const zeta = await tenant('zeta', { memory: 200 * MiB })
    const policy = { idleTimeoutSeconds: null, services: { web: { run: 'exec sleep 86403' } } }
    const workspace = await zeta.workspaces.create({ name: 'site', policy })
    const command = await workspace.exec('until [ -e go ]; do sleep 1; done; echo done > result', { background: true })
    const service = async () => (await guest.attempt("pgrep -xf 'sleep 86403'")).stdout
    const units = () => guest.run('systemctl --user show pawl pawl-serve -p MainPID -p NRestarts')
    await expect.poll(service).toMatch(/^\d+\n$/)
    const before = [await service(), await units()]

    await unpack(guest)
    // This tells the new build from the old one. The code cache belongs to the unchanged build.
    const { version } = JSON.parse(await guest.run(`cat ${INSTALLED}/package.json`))
    await guest.run(`cd ${INSTALLED}/dist; rm -f server.cache; sed -i 's/"${version}"/"99.0.0"/' cli.cjs server.cjs`)
    await guest.run('systemctl --user reload pawl || { journalctl --user -n 40 >&2; exit 1; }')
    await untilHealthy()
    expect(JSON.parse(await guest.run('pawl daemon status --json')).version).toBe('99.0.0')
    expect([await service(), await units()]).toEqual(before)
    await sh(workspace, 'touch go; until [ -s result ]; do sleep 1; done')
    expect(await command.wait()).toMatchObject({ exitCode: 0 })

    await guest.run('pawl daemon stop')
    expect(await service()).toBe('')
    await guest.run('systemctl --user restart pawl')
    await expect.poll(service).toMatch(/^\d+\n$/)
    const group = `/sys/fs/cgroup$(cut -d: -f3 /proc/${(await service()).trim()}/cgroup)`
    expect(await guest.run(`cat ${group}/../memory.max`)).toBe(`${200 * MiB}\n`)
  })
}
