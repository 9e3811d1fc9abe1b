// Clients of a test cluster, and ways to see and disturb the homes that they use.
import pg from 'pg'
import { connect } from '../../../dist/index.js'
import { until } from './programs.ts'

export function clientsOf(cluster) {
  const opened = []
  const as = async (token, gateway = 0) => {
    opened.push(await connect({ url: cluster.gateways[gateway].url, token }))
    return opened.at(-1)
  }
  const homeOf = async ({ id }) => {
    const client = new pg.Client(cluster.postgres.url)
    await client.connect()
    const sql = 'SELECT epoch, worker FROM homes JOIN listings ON home = homes.id WHERE listings.id = $1'
    return (await client.query(sql, [id]).finally(() => client.end())).rows[0]
  }
  return {
    as,
    homeOf,
    /** Makes a tenant, and returns its admin's token with a client for each gateway. */
    async tenant(name) {
      const operator = await as(cluster.token)
      await operator.tenants.create(name)
      const { token } = await operator.tokens.create({ tenant: name, role: 'admin' })
      return { token, through: await Promise.all(cluster.gateways.map((_, at) => as(token, at))) }
    },
    /** Waits until a workspace's home sleeps. */
    asleep: (workspace) => until(() => homeOf(workspace).then((home) => home.worker === null && home)),
    async killWorkerOf(workspace) {
      const worker = await until(async () => {
        const { worker: job } = await homeOf(workspace)
        return cluster.workers().find((each) => each.job === job)
      })
      process.kill(worker.pid, 'SIGKILL')
    },
    close: () => Promise.all(opened.map((client) => client.close())),
  }
}
