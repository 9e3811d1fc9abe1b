// Fetches a home, runs the daemon on it, and pushes it.
import { writeFileSync } from 'node:fs'
import type { Socket } from 'node:net'
import { join } from 'node:path'
import { behindGateway, entrances, LINKS_KEY } from '../../api/index.ts'
import type { BlobStore } from '../../blob/index.ts'
import type { ClusterKeys, PreviewSettings } from '../../cluster/index.ts'
import { type Assignment, type Database, postgresLiveStore, type WorkerStore } from '../../control/index.ts'
import { fetchHome, HomePusher, removeHome } from '../../homes/index.ts'
import { PawlError } from '../../model/errors.ts'
import type { Env } from '../../model/programs.ts'
import { logged, Store } from '../../store/index.ts'
import type { Replication } from '../../workspace/index.ts'
import { runDaemon } from '../daemon.ts'
import type { DaemonServices, Route } from '../route.ts'
import { ROUTES } from '../routes/all.ts'
import { useClusterKey } from '../signing.ts'
import { type Described, describeHome } from './directory.ts'
import type { Entrance } from './entrance.ts'
import { noteLoss, recordLoss } from './loss.ts'
import { pawlHomeIn } from './machine.ts'
import { PreviewsBehindGateways } from './previews.ts'
import { startRelays } from './relays/relays.ts'
import { untilDone } from './retry.ts'
import { rebuildIn, type TemplateStorage, TemplatesInS3 } from './templates.ts'
import { catchUpWithLimits, controlPlaneOf, followTenant } from './tenant.ts'
import { releasingAfterPush, waitingForPush } from './waiting.ts'

export interface Opening {
  assignment: Assignment
  /** The worker's directory, and the descriptor that locks its PAWL_HOME. */
  directory: string
  lock: number
  keys: ClusterKeys
  previews: PreviewSettings
  /** What stands for the host's environment in requests. */
  env: Env
  database: Database
  workers: WorkerStore
  blobs: BlobStore
  entrance: Entrance
  templateStorage: TemplateStorage
}

export interface OpenHome {
  parts: DaemonServices
  /** Resolves once the home's tenant is being removed, and the home is empty. */
  erased: Promise<void>
  /** Serves a gateway's connection. */
  admit(socket: Socket): void
  /** Keeps the daemon from starting any more work by itself. */
  beginLeaving(): void
  /** Stops the workspaces and pushes everything, however long that takes. A home with nothing left in it is deleted. */
  close(): Promise<unknown>
}

export async function openHome(opening: Opening): Promise<OpenHome> {
  const { assignment, lock, database, workers, blobs, entrance, templateStorage } = opening
  const { home, epoch, head } = assignment
  const pawlHome = pawlHomeIn(opening.directory)
  const start = head ?? (await templateStorage.templates.baseOf(home))
  const from = start ? await fetchHome(blobs, start, pawlHome, { cache: templateStorage.cache }) : undefined
  writeKeys(pawlHome, opening.keys)
  const store = new Store(pawlHome)
  useClusterKey(store.catalog, opening.keys.derive(LINKS_KEY))
  let flushRelays: (() => Promise<unknown>) | undefined
  let parts: DaemonServices | undefined
  const pusher = new HomePusher<Described | undefined>(store, {
    blobs,
    home,
    epoch,
    from,
    describe: () => parts && describeHome(parts),
    publish: (next, described, { bytes }) => workers.publish(assignment, next, described && { ...described, bytes }),
  })
  try {
    if (head === null) store.catalog.keepFact('host id', home)
    noteLoss(store.catalog, assignment)
    const replication = replicationBy(pusher)
    const daemon = await runDaemon(store, lock, {
      control: releasingAfterPush(controlPlaneOf(database, assignment), replication),
      replication,
      routes: ROUTES.map(inWorker),
      previews: (...given) => new PreviewsBehindGateways(opening.previews, ...given),
      async prepare(registry) {
        registry.templateHomes = new TemplatesInS3(templateStorage, store, home)
        flushRelays = startRelays(registry, postgresLiveStore(database), assignment)
        await recordLoss(registry)
        await catchUpWithLimits(registry, assignment.tenant)
      },
      admits: (exchange) => entrance.admit(exchange),
    })
    parts = daemon.parts
    const { registry } = parts
    // No row changes when a workspace pauses, but its listing does. The pusher logs a failure, and tries again.
    registry.eventBus.listen(({ type }) => type === 'state' && replication.pushed().catch(() => undefined))
    void rebuildIn(home, templateStorage, parts.templateBuilds, entrance)
    const served = behindGateway(opening.env)
    const finish = async (): Promise<void> => {
      await flushRelays?.()
      const isEmpty = registry.table.count() === 0 && registry.removed.all().length === 0
      await untilDone(() => (isEmpty ? pusher.pushed() : pusher.finish()))
      await untilDone(() => registry.registrations.reconcile())
      pusher.stop()
      if (!isEmpty) return
      const nothing = { workspaces: [], removed: [], routes: [], bytes: 0, wakeAt: null }
      if (await untilDone(() => workers.publish(assignment, null, nothing)))
        await untilDone(() => removeHome(blobs, home))
    }
    const { erased } = await followTenant(database, parts, assignment.tenant)
    return {
      parts,
      erased,
      admit(socket) {
        entrances.set(socket, { served })
        daemon.parts.daemon.admit(socket)
      },
      beginLeaving() {
        daemon.parts.templateBuilds.stop()
        daemon.beginLeaving()
      },
      async close() {
        await daemon.parts.quotas.measureAll().catch(logged('could not measure disk use'))
        return daemon.close(finish)
      },
    }
  } catch (error) {
    pusher.stop()
    throw error
  }
}

/** Every home has the cluster's keys, so that its log verifies on any machine. They are never pushed. */
function writeKeys(pawlHome: string, { signing, secrets }: ClusterKeys): void {
  writeFileSync(join(pawlHome, 'signing.key'), signing.export({ type: 'pkcs8', format: 'pem' }), { mode: 0o600 })
  writeFileSync(join(pawlHome, 'secrets.key'), `${secrets.toString('hex')}\n`, { mode: 0o600 })
}

function replicationBy(pusher: Pick<HomePusher, 'pushed'>): Replication {
  const replication = {
    isFailing: false,
    async pushed(): Promise<void> {
      try {
        await pusher.pushed()
        replication.isFailing = false
      } catch (error) {
        replication.isFailing = true
        throw error
      }
    },
  }
  return replication
}

function inWorker(route: Route): Route {
  if (route.at !== 'POST /daemon/stop' && route.at !== 'POST /daemon/restart') return waitingForPush(route)
  const handle = (): never => {
    throw new PawlError('unsupported', "only a cluster's scheduler stops a worker", {
      hint: 'send it SIGTERM to drain it',
    })
  }
  return { ...route, handle }
}
