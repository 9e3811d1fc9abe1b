// Reading the evidence out: reports, SQL queries and OpenTelemetry traces.
export { query } from './query.ts'
export { committedReport, lastReport, presentReport, type ReportRequest } from './report.ts'
export { Traces } from './traces/exporter.ts'
