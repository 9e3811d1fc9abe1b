// A server's metrics, for Prometheus. No label holds a name or a client's text, so the number of series is bounded.
import { createRequire } from 'node:module'
import type * as Prometheus from 'prom-client'
import { VERSION } from '../../model/version.ts'

const SECONDS = [0.005, 0.025, 0.1, 0.25, 1, 5, 30]
/** prom-client has these gauges under the names of counters, which Prometheus's own checker refuses. */
const MISNAMED = ['handles', 'requests', 'resources'].map((kind) => `pawl_nodejs_active_${kind}_total`)

/** Adds a metric that is read when it is scraped. With a `label`, `read` gives a value for each of its values. */
type AddReading = (name: string, help: string, read: () => number | Record<string, number>, label?: string) => void
export type Readings = (add: AddReading) => void

interface Instruments {
  client: typeof Prometheus
  requests: Prometheus.Counter
  durations: Prometheus.Histogram
}

export class Metrics {
  private readonly readings: Readings
  private loaded: Instruments | undefined
  private wasScraped = false

  constructor(readings: Readings) {
    this.readings = readings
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
    const add: AddReading = (name, help, read, label) => {
      const collect = (): void => {
        const value = read()
        metric.reset()
        if (typeof value === 'number') metric.inc(value)
        else for (const [key, each] of Object.entries(value)) metric.labels(key).inc(each)
      }
      const options = { name: `pawl_${name}`, help, labelNames: label ? [label] : [], collect }
      const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options)
    }
    add('build_info', "The daemon's version.", () => ({ [VERSION]: 1 }), 'version')
    this.readings(add)
  }
}
