import { once } from 'node:events'
import { existsSync, readdirSync, rmSync } from 'node:fs'
import { createServer } from 'node:net'
import { setTimeout as sleep } from 'node:timers/promises'
import { AuditLog, type Exchange, entrances, Observer, Tokens, untilAborted } from '../api/index.ts'
import { type ControlPlane, sqliteControlPlane } from '../control/index.ts'
import { builtInEngines, killSupervisor } from '../engines/index.ts'
import { followSaves, Triggers, withWatchdog } from '../exec/index.ts'
import { removeTree } from '../linux/directories.ts'
import { CollectionSchedule, checkCatalogIsLatest, watchExpiry } from '../maintenance/index.ts'
import { PawlError } from '../model/errors.ts'
import { JSON_BODY_BYTES } from '../model/limits.ts'
import { native } from '../model/paths.ts'
import { noteChange, outsideRequest } from '../model/request-context.ts'
import { HOUR_MS } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import { daemonSocket, socketAddress } from '../protocol/home.ts'
import { Traces } from '../reports/index.ts'
import { type AgentServer, captureChanges, endSupervisor, services, shutDown } from '../runtime/index.ts'
import { adoptSessions, createSessionContext, launcher, reviewSummaryOf } from '../sessions/index.ts'
import { layoutOnHost, recoverJournals } from '../sources/index.ts'
import { flushLayers, keepReserve, logError, logged, recoverLayers, Store, unshareLargeFiles } from '../store/index.ts'
import { TemplateBuilds } from '../templates/index.ts'
import { type Locked, migrateLinks, Registry, type Replication } from '../workspace/index.ts'
import { accountsOf } from './accounts.ts'
import { originInside } from './inside.ts'
import { Health } from './operations/health.ts'
import { readingsOf } from './operations/readings.ts'
import { becomeSuccessor, checkSuccessor, lockHome, type Successor } from './operations/restart.ts'
import { reviveServices } from './operations/revive.ts'
import { Previews } from './previews/previews.ts'
import { Quotas } from './quotas/quotas.ts'
import type { DaemonServices, Route } from './route.ts'
import { apiServer } from './router.ts'
import { ROUTES } from './routes/all.ts'
import { TenantRemoval } from './tenant-removal.ts'

const ORPHAN_CHECK_MS = 5000
/** Housekeeping comes this long after work, and every hour. */
const AFTER_WORK_MS = 15_000
const LAST_TRACES_MS = 3000
/** How long the daemon waits before exiting, so that its last responses are sent. */
const EXIT_DELAY_MS = 20
/** How long a restart waits for the verbs that are running. New ones queue behind it meanwhile. */
const RESTART_PATIENCE_MS = 10_000

/** What a cluster's worker puts in the place of one machine's parts. */
export interface WorkerParts {
  control: ControlPlane
  replication: Replication
  routes: Route[]
  previews(...parts: ConstructorParameters<typeof Previews>): Previews
  /** Called before any verb runs. */
  prepare(registry: Registry): Promise<void>
  /** Sees each request from a gateway first. Returns false if it has refused it. */
  admits(exchange: Exchange): boolean
}

export interface RunningDaemon {
  parts: DaemonServices
  /** Keeps schedules and services from starting any more commands. */
  beginLeaving(): void
  /** Stops every workspace, calls `finish` while no verb can run, and closes the store. The caller must then exit. */
  close(finish: () => Promise<void>): Promise<unknown>
}

/**
 * Starts the daemon. Returns false if another daemon already serves this home. With `repair`, it accepts a catalog that
 * is older than the store.
 */
export async function startDaemon(home: string, repair: boolean): Promise<boolean> {
  const lock = lockHome(home)
  if (lock === undefined) return false
  const store = new Store(home)
  await checkCatalogIsLatest(store, repair)
  // The system sends SIGTERM at shutdown. Workspaces recover as after a crash, but catalog.db is closed cleanly.
  process.once('SIGTERM', () => {
    store.close()
    process.kill(process.pid, 'SIGTERM')
  })
  await runDaemon(store, lock)
  return true
}

/** Recovers a store and serves it. `lock` is the descriptor that locks its PAWL_HOME. */
export async function runDaemon(store: Store, lock: number, worker?: WorkerParts): Promise<RunningDaemon> {
  const { home } = store
  keepReserve(home)
  await recoverJournals(store)
  await recoverLayers(store, (id) => layoutOnHost(store, id)).catch(logged('could not recover the unflushed layers'))
  migrateLinks(store)
  for (const name of readdirSync(native(store.path('tmp')))) await removeTree(store.path('tmp', name))
  await unshareLargeFiles(store).catch(logged('could not copy the large files of snapshots'))
  const serveAgent: AgentServer = (stream, inside, step, service) => {
    entrances.set(stream, originInside(inside, step, service))
    server.emit('connection', stream)
  }
  const registry: Registry = new Registry(
    store,
    services(serveAgent),
    async (workspace, caller, start) =>
      reviewSummaryOf(registry, workspace, { caller, start, previews: await previews.list(workspace) }),
    captureChanges,
    builtInEngines,
    worker?.control ?? sqliteControlPlane(store.catalog),
    worker?.replication,
  )
  await registry.registrations.reconcile()
  await registry.meter.start()
  await worker?.prepare(registry)
  const tokens = new Tokens(registry.control.tokens)
  const sessionContext = createSessionContext(registry)
  const launch = launcher(sessionContext)
  const quotas = new Quotas(registry, tokens, (): boolean => daemon.isStopping)
  const triggers = new Triggers(registry, (token) => tokens.isValid(token), quotas.limited(launch))
  const observer = new Observer({
    audit: new AuditLog(registry.control.audit),
    home,
    meter: registry.meter,
    readings: readingsOf(registry),
  })
  const health = new Health(store, () => daemon.isLeaving)
  const previews: Previews =
    worker?.previews(registry, tokens, triggers, observer) ?? new Previews(registry, tokens, triggers, observer)
  const templateBuilds = new TemplateBuilds(registry)
  const daemon = new Daemon(registry, triggers, observer)
  const control: DaemonServices['daemon'] = {
    stop: async () => {
      templateBuilds.stop()
      await tokens.takeBackAll()
      const stopped = await daemon.stop()
      setTimeout(() => process.exit(), EXIT_DELAY_MS)
      return stopped
    },
    restart: (successor, gone) => daemon.restart(successor, lock, gone),
    isStopping: () => daemon.isStopping,
    afterWork: () => daemon.afterWork(),
    expiryChanged: watchExpiry(registry, () => daemon.afterWork()),
    admit: (connection) => void served.emit('connection', connection),
  }
  const tenantRemoval = new TenantRemoval(registry, tokens, quotas)
  const parts = {
    registry,
    tokens,
    accounts: accountsOf({ registry, quotas, tenantRemoval, daemon: control }),
    tenantRemoval,
    quotas,
    triggers,
    templateBuilds,
    previews,
    sessionContext,
    launch,
    observer,
    health,
    daemon: control,
  }
  const routes = worker?.routes ?? ROUTES
  // A local client's header can hold all its variables, so its limit is higher. Clients on TCP get Node's usual limit.
  const server = apiServer(routes, parts, { maxHeaderSize: JSON_BODY_BYTES })
  const served = apiServer(routes, parts, { admits: worker?.admits })
  await previews.start()
  const socket = daemonSocket(home)
  rmSync(socket, { force: true })
  const listener = createServer({ allowHalfOpen: true }, (connection) => {
    entrances.set(connection, { own: true })
    server.emit('connection', connection)
  })
  await once(listener.listen(socketAddress(socket).address), 'listening')
  setInterval(() => existsSync(socket) || daemon.isStopping || process.exit(), ORPHAN_CHECK_MS)

  followSaves(
    registry,
    () => daemon.isStopping,
    () => daemon.afterWork(),
  )
  // Reconnect to commands that outlived the last daemon: their steps must be ended, their timeouts enforced, and their
  // children need the network.
  for (const workspace of registry
    .unfinished()
    .filter(({ workingState }) => workingState.open.length > 0 || workingState.disk?.condition === 'ahead')) {
    const resume = async (locked: Locked): Promise<void> => {
      if (
        workspace.workingState.open.length > 0 ||
        (!workspace.workingCopy && (await workspace.engine.isRunning(workspace)))
      )
        await captureChanges(locked)
    }
    outsideRequest(() => workspace.withLock('none', resume), workspace).catch(
      logged('could not reconnect after a restart', workspace),
    )
  }
  adoptSessions(sessionContext, registry)
  quotas.start()
  triggers.start()
  await tenantRemoval.resume()
  // Templates belong to the whole cluster, so no home's worker keeps them up to date.
  if (!worker) await templateBuilds.start()
  reviveServices(registry, () => daemon.isLeaving)
  return { parts, beginLeaving: () => daemon.beginLeaving(), close: (finish) => daemon.stop(finish) }
}

class Daemon {
  /** It has begun to stop. It answers requests until `isStopping` is set too. */
  isLeaving = false
  isStopping = false
  private readonly observer: Observer
  private readonly registry: Registry
  private readonly triggers: Triggers
  private readonly traces: Traces
  private scheduled: NodeJS.Timeout | undefined
  private readonly collections: CollectionSchedule

  constructor(registry: Registry, triggers: Triggers, observer: Observer) {
    this.observer = observer
    this.triggers = triggers
    this.traces = new Traces(registry)
    this.collections = new CollectionSchedule(registry)
    this.registry = registry
    this.afterWork()
    setInterval(() => this.afterWork(), HOUR_MS)
  }

  afterWork(): void {
    this.scheduled ??= setTimeout(() => outsideRequest(() => this.runMaintenance()), AFTER_WORK_MS)
  }

  beginLeaving(): void {
    this.isLeaving = true
    this.triggers.stop()
  }

  async stop(finish?: () => Promise<void>): Promise<{ notices: Notice[] }> {
    const notices: Notice[] = []
    const end = async (workspace: Locked): Promise<unknown> => notices.push(...(await shutDown(workspace)))
    const { registry } = this
    this.beginLeaving()
    for (const workspace of registry.inUse()) {
      await withWatchdog(
        workspace,
        workspace.withLock('none', (locked) => end(locked)),
      ).catch(logged('could not shut the workspace down', workspace))
    }
    await Promise.race([this.traces.flush(true), new Promise((resolve) => setTimeout(resolve, LAST_TRACES_MS))])
    await new Promise<void>((stopped) => {
      void registry.withExclusiveLock(async (exclusive) => {
        // A request may have woken a workspace in the meantime.
        for (const workspace of exclusive
          .inUse()
          .filter(({ engine, workingCopy }) => !engine.hibernates || workingCopy))
          await (workspace.engine.hibernates ? end : endSupervisor)(workspace).catch(
            logged('could not shut the workspace down', workspace),
          )
        // A crash while a supervisor starts leaves no trace of it in the catalog, and a damaged row hides it too.
        for (const id of registry.table.ids())
          await killSupervisor(registry.store.path('workspaces', id)).catch(
            logged('could not end a supervisor', { id }),
          )
        await registry.meter.stop()
        this.isStopping = true
        rmSync(daemonSocket(registry.store.home), { force: true })
        noteChange('ok')
        await this.observer.audit.flush()
        await finish?.()
        registry.store.close()
        stopped()
        // The lock is held until the process exits.
        await new Promise(() => undefined)
      })
    })
    return { notices }
  }

  /** Lets the requests that are under way end, for a while, and hands over at a moment when no verb runs. */
  async restart(successor: Successor, lock: number, gone: AbortSignal): Promise<void> {
    const { registry, observer } = this
    checkSuccessor(registry, successor)
    await Promise.race([observer.changesEnded(), untilAborted(gone), sleep(successor.waitSeconds * 1000)])
    await Promise.race([this.traces.flush(true), sleep(LAST_TRACES_MS)])
    await new Promise<void>((answer, refuse) => {
      const handOver = async (): Promise<void> => {
        if (gone.aborted || this.isLeaving) throw new PawlError('aborted', 'the restart was called off')
        checkSuccessor(registry, successor)
        this.isLeaving = this.isStopping = true
        answer()
        await sleep(EXIT_DELAY_MS)
        try {
          await registry.meter.stop()
          await observer.audit.flush()
          registry.store.close()
          becomeSuccessor(successor, registry.store.home, lock)
        } catch (error) {
          // The socket's file stays, as after a crash, so `pawl serve` or systemd starts the next daemon.
          logError('could not start the next daemon', error)
          process.exit(1)
        }
      }
      const busy = (): PawlError =>
        new PawlError('unavailable', 'the daemon is busy with a long verb, such as a backup. Nothing was stopped.', {
          hint: 'try again when that has ended',
        })
      registry.lock.tryExclusive(RESTART_PATIENCE_MS, handOver).then(() => refuse(busy()), refuse)
    })
  }

  private runMaintenance(): void {
    const { registry } = this
    this.scheduled = undefined
    const work = async (): Promise<void> => {
      flushLayers(registry.store).catch(logged('could not flush the layers'))
      await this.collections.collectIfDue()
    }
    if (!this.isStopping) work().catch(logged('maintenance failed'))
  }
}
