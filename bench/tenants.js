// A server with 1,000 tenants and 10,000 sleeping workspaces, against one with a single tenant and ten.
import { spawn } from 'node:child_process'
import { once } from 'node:events'

const [MANY, FEW] = [1000, 1]
const WORKSPACES_EACH = 10
const DAY_SECONDS = 86_400

/** For each PAWL_HOME that has been filled, a token of its first tenant. */
const filled = new Map()

/** Serves the PAWL_HOME that has this many tenants, and fills it on first use. */
async function serverWith(tenants, { bin, data, run, connect }, { root, env }) {
  const home = `${data}-${tenants}-tenants`
  const options = { env: { ...env, PAWL_HOME: home }, stdio: ['ignore', 'pipe', 'inherit'] }
  const server = spawn(bin, ['serve', '--listen', '127.0.0.1:0', '--requests', 'none'], options)
  const url = String(await once(server.stdout, 'data')).trim()
  if (!filled.has(home)) {
    const operator = await connect({ home })
    for (let n = 0; n < tenants; n++) {
      const { name: tenant } = await operator.tenants.create(`tenant-${n}`)
      const { token } = await operator.tokens.create({ tenant })
      if (n === 0) filled.set(home, token)
      // One call makes all the forks, and none of them is started.
      const client = await connect({ url, token })
      const first = await client.workspaces.create({ start: false, ttlSeconds: DAY_SECONDS })
      await first.fork({ count: WORKSPACES_EACH - 1, start: false })
      await client.close()
    }
    await operator.close()
  }
  const pawl = (...args) => run(root, args, home)
  const stop = () => {
    pawl('daemon', 'stop')
    return once(server, 'close')
  }
  return { pawl, stop, client: await connect({ url, token: filled.get(home) }) }
}

/** Makes a case from a function that gives one server's side. */
const onBothServers = (sideOf) => async (build, place) => {
  const servers = [await serverWith(MANY, build, place), await serverWith(FEW, build, place)]
  const [pawl, other] = [await sideOf(servers[0]), await sideOf(servers[1])]
  const done = async () => {
    for (const side of [pawl, other]) await side.done()
  }
  return { pawl, other, done }
}

/** The first request counts too, so that nothing is gained by putting work off until the socket is open. */
export const daemonStart = onBothServers(async ({ pawl, stop }) => {
  await stop()
  const work = () => {
    pawl('daemon', 'start')
    pawl('secret', 'ls')
  }
  const halt = () => pawl('daemon', 'stop')
  return { prepare: halt, work, done: halt }
})

export const tenantCreate = onBothServers(({ client, stop }) => {
  let made
  const prepare = () => made?.remove({ force: true })
  const work = async () => {
    made = await client.workspaces.create({ ttlSeconds: DAY_SECONDS })
  }
  return { prepare, work, done: () => prepare().then(stop) }
})

export const tenantList = onBothServers(({ client, stop }) => ({ work: () => client.workspaces.list(), done: stop }))
