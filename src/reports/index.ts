// Reading the evidence out: reports, SQL queries and OpenTelemetry traces.
export { query } from './query.ts'
export { type Asking, committedReport, lastReport, presentReport } from './report.ts'
export { Traces } from './traces/exporter.ts'
