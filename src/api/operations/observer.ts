import type { NewAuditEntry } from '../../control/index.ts'
import type { ErrorCode } from '../../model/errors.ts'
import { type RequestContext, type RequestNotes, requestContext } from '../../model/request-context.ts'
import { CLIENT_ID_HEADER } from '../../protocol/home.ts'
import type { Meter } from '../../workspace/index.ts'
import { clientAddress, entrances } from '../identity.ts'
import type { Exchange } from '../router.ts'
import { AccessLog } from './access-log.ts'
import type { AuditLog } from './audit-log.ts'
import { ChangeLimit } from './change-limit.ts'
import { Metrics, type Readings } from './metrics.ts'
import { Refusals } from './refusals.ts'
import { followTraffic } from './traffic.ts'

const REFUSALS: unknown[] = ['unauthorized', 'forbidden', 'rate-limited', 'limit'] satisfies ErrorCode[]
/** These connections last for as long as their clients like, so a restart does not wait for them. */
const ENDLESS = /\/(attach|ssh|serve|daemon\/restart)$/
/** The status that web servers log when the client left before the answer. */
const CLIENT_LEFT = 499

interface Sources {
  audit: AuditLog
  /** The PAWL_HOME that has the access log. */
  home: string
  /** Counts the bytes of tenants' requests. A gateway has none, since its workers count them. */
  meter?: Meter
  readings?: Readings
}

export class Observer {
  readonly audit: AuditLog
  readonly metrics: Metrics
  private readonly access: AccessLog
  private readonly meter: Meter | undefined
  private readonly refusals: Refusals
  private readonly changeLimit = new ChangeLimit()
  private readonly changes = new Set<Promise<void>>()
  private lastId = 0

  constructor({ audit, home, meter, readings }: Sources) {
    this.audit = audit
    this.refusals = new Refusals(audit)
    this.meter = meter
    this.access = new AccessLog(home)
    this.metrics = new Metrics((add) => {
      readings?.(add)
      add('audit_entries_lost_total', 'Entries that the audit log could not write.', () => audit.lost)
      add('access_lines_lost_total', 'Lines that the access log could not write.', () => this.access.lost)
    })
  }

  /** Settles when the requests that are now changing something have ended. */
  changesEnded(): Promise<unknown> {
    return Promise.all(this.changes)
  }

  /** Runs `respond`, which must not throw, in the request's context, and records how the request ended. */
  async follow({ request, response, upgraded }: Exchange, respond: () => Promise<void>): Promise<void> {
    const [at, began] = [new Date().toISOString(), performance.now()]
    const origin = entrances.get(request.socket) ?? {}
    const isOnTcp = !('own' in origin || 'inside' in origin)
    const address = isOnTcp ? clientAddress(request) : undefined
    const lifetime = upgraded ?? response
    const closed = new Promise<void>((resolve) => lifetime.once('close', () => resolve()))
    let entry: NewAuditEntry | undefined
    const describe = (outcome: string | null): NewAuditEntry => {
      const { caller, subject } = notes
      const action = `${request.method} ${context.request?.route ?? `(${notes.protocol})`}`
      // A stranger who is refused must not count as the workspace's tenant, or a flood would hide its refusals.
      const isAdmitted = entry !== undefined || !notes.failure
      const owner = isAdmitted ? context.workspace?.tenant : undefined
      const tenant = String(subject?.tenant ?? caller?.tenant ?? owner ?? '') || null
      const workspace = context.workspace?.id
      return { at, tenant, actor: caller?.actor ?? null, address, action, workspace, subject, outcome }
    }
    const record = (outcome: string | null): void => {
      entry = Object.assign(entry ?? {}, describe(outcome))
      this.audit.keep(entry)
    }
    const onChange = (outcome: 'ok' | null): void => {
      if (isOnTcp && !entry && notes.account) this.changeLimit.admit(notes.account)
      if (!ENDLESS.test(context.request?.route ?? '')) this.changes.add(closed)
      // A workspace's own log has what its agent and the daemon's user do in it.
      if (isOnTcp || ('own' in origin && !context.request?.route?.includes('/:workspace'))) record(outcome)
    }
    const notes: RequestNotes = { protocol: 'api', onChange }
    const client = request.headers[CLIENT_ID_HEADER]?.toString()
    const context: RequestContext = { client, request: { id: ++this.lastId, method: request.method }, notes }
    // A preview has no caller. Its bytes count where they enter the workspace.
    const endTraffic =
      isOnTcp && this.meter ? followTraffic(this.meter, request, () => notes.caller?.tenant) : undefined

    await requestContext.run(context, respond)
    if (entry) record(notes.failure ?? 'ok')
    else if (isRefusal(context)) this.refusals.add(describe(notes.failure ?? null))
    const { request: { route } = {}, workspace } = context
    // Timers and sockets that the request created keep its context, but what they do later is not its work.
    if (upgraded && !upgraded.destroyed) await closed
    context.request = context.workspace = context.notes = undefined
    if (!lifetime.destroyed) await closed
    this.changes.delete(closed)
    if (!isOnTcp) return
    endTraffic?.()

    const { protocol, caller, failure, port } = notes
    const status = response.headersSent ? response.statusCode : upgraded && !failure ? 101 : CLIENT_LEFT
    const [method, ms] = [request.method, Math.round(performance.now() - began)]
    const who = { tenant: caller?.tenant ?? workspace?.tenant, actor: caller?.actor, workspace: workspace?.id, port }
    this.access.add({ at, address, protocol, method, route, status, error: failure, ms, ...who })
    this.metrics.countRequest({ protocol, route: route ? `${method} ${route}` : '', status }, ms / 1000)
  }
}

/** A workspace that is out of a caller's reach is reported as missing, which is a refusal too. */
function isRefusal({ notes, request, workspace }: RequestContext): boolean {
  if (notes?.failure === 'not-found') return !workspace && /\/:(workspace|id)\b/.test(request?.route ?? '')
  return REFUSALS.includes(notes?.failure)
}
