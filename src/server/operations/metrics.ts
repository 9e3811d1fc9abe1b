// The daemon's metrics, for Prometheus. No label holds a name or a client's text, so the number of series is bounded.
import { createRequire } from 'node:module'
import type * as Prometheus from 'prom-client'
import { freeBytes } from '../../linux/space.ts'
import { VERSION } from '../../model/version.ts'
import type { Registry } from '../../workspace/index.ts'

const SECONDS = [0.005, 0.025, 0.1, 0.25, 1, 5, 30]
/** prom-client has these gauges under the names of counters, which Prometheus's own checker refuses. */
const MISNAMED = ['handles', 'requests', 'resources'].map((kind) => `pawl_nodejs_active_${kind}_total`)

/** What the logs could not keep. */
interface Missing {
  auditEntries: number
  accessLines: number
}

interface Instruments {
  client: typeof Prometheus
  requests: Prometheus.Counter
  durations: Prometheus.Histogram
}

export class Metrics {
  private readonly registry: Registry
  private readonly missing: () => Missing
  /** The state of each workspace that has processes. It follows the events, so that a scrape reads no workspace. */
  private readonly states = new Map<number, string>()
  private readonly events = { created: 0, removed: 0, 'step-started': 0, 'step-ended': 0 }
  private loaded: Instruments | undefined
  private wasScraped = false

  constructor(registry: Registry, missing: () => Missing) {
    this.registry = registry
    this.missing = missing
    registry.eventBus.listen((event, { id }) => {
      if (event.type in this.events) this.events[event.type as keyof Metrics['events']]++
      if (event.type === 'state' && event.state !== 'stopped') this.states.set(id, event.state)
      else if (event.type === 'state' || event.type === 'removed') this.states.delete(id)
    })
  }

  countRequest(labels: { protocol: string; route: string; status: number }, seconds: number): void {
    const { requests, durations } = this.instruments
    // A workspace's own server chooses the status of a preview, so only its class is a label.
    requests.inc({ ...labels, status: `${Math.floor(labels.status / 100)}xx` })
    if (labels.status !== 101) durations.observe({ protocol: labels.protocol }, seconds)
  }

  async scrape(): Promise<{ contentType: string; text: string }> {
    const { register, collectDefaultMetrics } = this.instruments.client
    if (!this.wasScraped) {
      this.wasScraped = true
      // These keep a timer running, which a daemon that nobody scrapes can do without.
      collectDefaultMetrics({ prefix: 'pawl_' })
      for (const name of MISNAMED) register.removeSingleMetric(name)
    }
    return { contentType: register.contentType, text: await register.metrics() }
  }

  /** prom-client is loaded only now, because most daemons serve nothing on TCP. */
  private get instruments(): Instruments {
    if (this.loaded) return this.loaded
    const client = createRequire(import.meta.url)('./prom-client.cjs') as typeof Prometheus
    const requests = new client.Counter({
      name: 'pawl_http_requests_total',
      help: 'Requests on TCP that have ended.',
      labelNames: ['protocol', 'route', 'status'],
    })
    const durations = new client.Histogram({
      name: 'pawl_http_request_duration_seconds',
      help: 'How long requests on TCP took, apart from upgraded connections.',
      labelNames: ['protocol'],
      buckets: SECONDS,
    })
    this.addReadings(client)
    this.loaded = { client, requests, durations }
    return this.loaded
  }

  /** Adds the metrics that are read when they are scraped. */
  private addReadings({ Counter, Gauge }: typeof Prometheus): void {
    const { store, table } = this.registry
    const add = (name: string, help: string, read: () => number | Record<string, number>, label?: string): void => {
      const collect = (): void => {
        const value = read()
        metric.reset()
        if (typeof value === 'number') metric.inc(value)
        else for (const [key, each] of Object.entries(value)) metric.labels(key).inc(each)
      }
      const options = { name: `pawl_${name}`, help, labelNames: label ? [label] : [], collect }
      const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options)
    }
    const byState = (): Record<string, number> => {
      const running = [...this.states.values()].filter((state) => state === 'running').length
      return { running, paused: this.states.size - running, stopped: table.count() - this.states.size }
    }
    add('build_info', "The daemon's version.", () => ({ [VERSION]: 1 }), 'version')
    add('workspaces', 'Workspaces by their state.', byState, 'state')
    add('workspaces_created_total', 'Workspaces that were made.', () => this.events.created)
    add('workspaces_removed_total', 'Workspaces that were removed.', () => this.events.removed)
    add('steps_started_total', 'Steps that have started.', () => this.events['step-started'])
    add('steps_ended_total', 'Steps that have ended.', () => this.events['step-ended'])
    add('catalog_bytes', "The catalog's size.", () => store.catalog.bytes)
    add('disk_free_bytes', 'The free space on the disk of PAWL_HOME.', () => freeBytes(store.home))
    add('audit_entries_lost_total', 'Entries that the audit log could not write.', () => this.missing().auditEntries)
    add('access_lines_lost_total', 'Lines that the access log could not write.', () => this.missing().accessLines)
  }
}
