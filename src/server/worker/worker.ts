// A worker's life: it waits as a spare, serves the one home that it is given, pushes it, and ends.
import { once } from 'node:events'
import { mkdirSync, realpathSync } from 'node:fs'
import type { AddressInfo } from 'node:net'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import {
  type ClusterFile,
  createLinkServer,
  type JobPlace,
  readClusterKeys,
  s3Environment,
} from '../../cluster/index.ts'
import { Database, postgresClusterStore, postgresTemplateHomes } from '../../control/index.ts'
import { startSpareSupervisor } from '../../engines/index.ts'
import { s3Shelf } from '../../exec/index.ts'
import { errorToJson, PawlError } from '../../model/errors.ts'
import { formatEndpoint } from '../../policy/hosts.ts'
import { logError, logged } from '../../store/index.ts'
import { lockHome } from '../operations/restart.ts'
import { keepClusterFromWorkspaces } from './confinement.ts'
import { Entrance } from './entrance.ts'
import { type OpenHome, openHome } from './home.ts'
import { untilIdle } from './idle.ts'
import { LeaseKeeper } from './lease.ts'
import { clearAbandoned, clearDirectory, pawlHomeIn } from './machine.ts'
import { untilDone } from './retry.ts'
import { collectTemplates } from './templates.ts'
import { Watchdog } from './watchdog.ts'

/** The share of a drain's time in which running commands may end by themselves. The rest is for the last push. */
const DRAIN_GRACE = 0.25
/** How long the requests that came in during that time may take. */
const LAST_REQUESTS_MS = 2000
const LAST_ANSWERS_MS = 20
/** It is beside the workers' directories, whose names have no dot. */
const TEMPLATE_CACHE = 'templates.cache'
/** No request to S3 is called off: a worker that gives up exits. */
const NEVER = new AbortController().signal

/** Resolves when the process should exit. `draining` resolves when the scheduler wants its machine back. */
export async function runWorker(cluster: ClusterFile, place: JobPlace, draining: Promise<void>): Promise<void> {
  const { job: id, machine, host } = place
  const keys = readClusterKeys(cluster)
  const blobs = s3Shelf(cluster.s3.bucket, cluster.s3.prefix, s3Environment(cluster, { ...process.env }), NEVER)
  mkdirSync(pawlHomeIn(place.directory), { recursive: true, mode: 0o700 })
  const directory = realpathSync(place.directory)
  const lock = lockHome(pawlHomeIn(directory))
  if (lock === undefined) throw new PawlError('conflict', `another worker uses ${directory}`)
  const watchdog = new Watchdog(directory)
  const env = keepClusterFromWorkspaces(cluster, directory)
  const database = await Database.open({ url: cluster.postgres })
  const { workers } = postgresClusterStore(database)

  let home: OpenHome | undefined
  const link = createLinkServer(keys, id, (socket) => (home ? home.admit(socket) : socket.destroy()))
  await once(link.listen(place.port, host), 'listening')
  const address = formatEndpoint({ host, port: (link.address() as AddressInfo).port })
  const leaseMs = cluster.workers.leaseSeconds * 1000
  if (!(await untilDone(() => workers.join(id, { address, machine }, leaseMs)))) return
  const lease = new LeaseKeeper(workers, id, leaseMs, watchdog)
  lease.start()
  startSpareSupervisor(pawlHomeIn(directory))
  clearAbandoned(directory).catch(logged('could not clear the directories of dead workers'))
  const cache = join(cluster.workers.directory, TEMPLATE_CACHE)
  const templateStorage = { templates: postgresTemplateHomes(database), blobs, worker: id, cache }
  void collectTemplates(templateStorage, lease.assigned)

  const release = (failure?: unknown): Promise<void> => {
    lease.stop()
    return untilDone(() => workers.release(id, failure === undefined ? undefined : errorToJson(failure)))
  }
  const live = async (): Promise<void> => {
    const assignment = await Promise.race([lease.assigned, draining, watchdog.ended])
    if (!assignment) return release()
    let isLeaving = false
    const entrance = new Entrance(() =>
      !lease.isHeld
        ? "the workspace's machine cannot reach PostgreSQL"
        : isLeaving
          ? 'the workspace is leaving its machine'
          : undefined,
    )
    try {
      home = await openHome({
        assignment,
        directory,
        lock,
        keys,
        previews: cluster.previews,
        env,
        database,
        workers,
        blobs,
        entrance,
        templateStorage,
      })
    } catch (error) {
      logError('could not open the home', error)
      return release(error)
    }
    const { parts } = home
    await untilDone(() => workers.serve(id))
    const changesEnded = (ms: number): Promise<unknown> => Promise.race([parts.observer.changesEnded(), sleep(ms)])
    await Promise.race([
      untilIdle(parts, entrance, cluster.workers.idleSeconds * 1000),
      draining.then(() => changesEnded(cluster.workers.drainSeconds * 1000 * DRAIN_GRACE)),
      home.erased,
      lease.lapsed,
      watchdog.ended,
    ])
    isLeaving = true
    home.beginLeaving()
    // What is not pushed is only here, so the worker waits for PostgreSQL for as long as that takes.
    await lease.untilHeld()
    await untilDone(() => workers.leave(id))
    await changesEnded(LAST_REQUESTS_MS)
    await home.close()
    await release()
    await sleep(LAST_ANSWERS_MS)
  }
  const fenced = lease.ended.then(
    () => home && logError('the lease has ended, so what was not pushed is lost', undefined),
  )
  // After the loss of its lease the worker only exits, and its watchdog does the rest.
  await Promise.race([live().then(() => clearDirectory(directory)), fenced])
}
