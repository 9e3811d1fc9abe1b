// The faults of a run. Each returns when what it broke is back, or is left to the cluster to replace.
import { readdirSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { vi } from 'vitest'
import { tolerate, VANISHED } from '../../../../src/model/errors.ts'

export const LEASE_SECONDS = 3

const signal = (pid, name) => tolerate(['ESRCH'], () => process.kill(pid, name))
const read = (path) => tolerate(VANISHED, () => readFileSync(path, 'utf8')) ?? ''
/** Some absences end within the lease, and some after it. */
const absence = (draw) => sleep(200 + draw(LEASE_SECONDS * 1600))

function withDescendants(pid) {
  const threads = tolerate(VANISHED, () => readdirSync(`/proc/${pid}/task`)) ?? []
  const children = threads.flatMap((thread) => read(`/proc/${pid}/task/${thread}/children`).match(/\d+/g) ?? [])
  return [pid, ...children.map(Number).flatMap(withDescendants)]
}

/** Each gets the run's parts, a `worker` that holds a home, and a `draw` of its own. */
export const FAULTS = {
  'daemon killed': ({ worker }) => signal(worker.pid, 'SIGKILL'),
  'machine killed'({ cluster, worker }) {
    const own = cluster.processes().filter(({ args }) => args.some((arg) => arg.includes(worker.directory)))
    for (const pid of [worker, ...own].flatMap((each) => withDescendants(each.pid))) signal(pid, 'SIGKILL')
  },
  async 'machine cut off'({ relay, worker, draw }) {
    await absence(draw).finally(relay.cut(worker.pid))
  },
  async 'daemon suspended'({ worker, draw }) {
    signal(worker.pid, 'SIGSTOP')
    await absence(draw)
    signal(worker.pid, 'SIGCONT')
  },
  drain: ({ worker }) => signal(worker.pid, 'SIGTERM'),
  async 'gateway killed'({ cluster, draw }) {
    const gateway = cluster.gateways[draw(cluster.gateways.length)]
    await gateway.kill()
    // It exits if PostgreSQL is away, and a scheduler would then start it again.
    await vi.waitFor(() => gateway.start(), { timeout: 120_000, interval: 500 })
  },
  async 'PostgreSQL restarted'({ cluster, draw }) {
    await cluster.postgres.stop()
    await absence(draw)
    await cluster.postgres.start()
  },
  async 'S3 restarted'({ cluster, draw }) {
    await cluster.s3.kill()
    await absence(draw)
    await cluster.s3.start()
  },
}
