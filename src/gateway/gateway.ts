// Runs a gateway: it serves the API on TCP, and keeps nothing that another gateway would lack.

import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import { AuditLog, Observer, parse, SignIn, serveApi, untilAborted } from '../api/index.ts'
import { openScheduler, readClusterFile } from '../cluster/index.ts'
import { VERSION } from '../model/version.ts'
import { ENDPOINTS } from '../protocol/endpoints/all.ts'
import { pawlHome } from '../protocol/home.ts'
import type { GatewayProgram } from '../protocol/requests.ts'
import { logged } from '../system/index.ts'
import { edgeServices } from './edge/services.ts'
import { Health } from './health.ts'
import { RequestLimits } from './request-limits.ts'
import { gatewayServer } from './router.ts'
import type { GatewayServices } from './services.ts'
import { openStores } from './stores.ts'
import { followBuilds } from './templates/homes.ts'
import { TenantRemoval } from './tenant-removal.ts'
import { Waker } from './waking/index.ts'
import { Workers } from './workers.ts'

export const runGateway: GatewayProgram['serve'] = async (file, given, tell, interrupted) => {
  process.on('unhandledRejection', logged('a failure was not handled'))
  const options = parse(ENDPOINTS['POST /serve'].input, given)
  const cluster = readClusterFile(file)
  const stores = await openStores(cluster)
  const { homes, keys, tokens } = stores
  const { spares, package: program } = cluster.workers
  const waker = new Waker({ homes, scheduler: openScheduler(cluster), release: `${VERSION} ${program}`, spares })
  const workers = new Workers(waker, homes, keys)
  const removal = new TenantRemoval(stores.accounts.control.tenants, homes, waker)
  const accounts = { ...stores.accounts, removeTenant: (name: string) => removal.remove(name) }
  const audit = new AuditLog(accounts.control.audit)
  const stopBuilds = followBuilds(stores.templateHomes)
  try {
    accounts.limits.useWhileServing(options)
    const home = pawlHome()
    mkdirSync(join(home, 'run'), { recursive: true, mode: 0o700 })
    const observer = new Observer({ audit, home })
    const services: GatewayServices = {
      ...stores,
      accounts,
      ...edgeServices(cluster, stores),
      cluster,
      workers,
      observer,
      health: new Health(accounts.control.tenants),
      requestLimits: new RequestLimits(accounts.limits, tokens),
    }
    const server = gatewayServer(services)
    const signIn = options.oidc && new SignIn(options.oidc, accounts, tokens)
    const { url, close } = await serveApi(
      { ...options, signIn },
      (socket) => void server.emit('connection', socket),
      (name) => services.previewCertificates.contextFor(name),
    )
    waker.start()
    removal.start()
    tell({ url })
    // Tokens must go on working while the provider is down, so that is only reported.
    signIn?.provider.discover().catch(({ message }: Error) => tell({ url, warning: message }))
    await untilAborted(interrupted)
    close()
  } finally {
    removal.stop()
    stopBuilds()
    workers.stop()
    await waker.stop()
    await audit.flush()
    await stores.close()
  }
}
