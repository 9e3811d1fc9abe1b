import type { Step, StepDetail, WorkspaceInfo } from '../protocol/api.ts'
import { LATEST } from '../protocol/api.ts'
import type { Report } from '../protocol/record.ts'
import type { Connection } from './connection.ts'
import { stepPath } from './exec.ts'
import { Link } from './link.ts'

/** A step's number, or a checkpoint's name. */
export type Reference = number | string

export interface ReportOptions {
  format: 'markdown' | 'html'
  /** Include agents' prompts, and the recordings of their sessions. */
  prompts?: boolean | undefined
}

/** A workspace's log, output and reports, which can still be read after the workspace is removed. */
export class Evidence {
  readonly id: number
  readonly name: string
  /** Null for a workspace with no project. */
  readonly project: string | null
  readonly removedAt: string | undefined
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo & { removedAt?: string }) {
    this.id = info.id
    this.name = info.name
    this.project = info.project
    this.removedAt = info.removedAt
    this.#link = new Link(connection, info)
  }

  log(
    options: {
      from?: number | undefined
      session?: string | undefined
      paths?: string[] | undefined
      /** Only this many of the steps that match: those that ended last. */
      last?: number | undefined
    } = {},
  ): Promise<Step[]> {
    return this.#link.post('log', options)
  }

  show(step: Reference = LATEST): Promise<StepDetail> {
    return this.#link.get(stepPath(step))
  }

  /** Returns a step's stored output, with stdout and stderr interleaved in the order in which they arrived. */
  async output(step: Reference = LATEST): Promise<Buffer> {
    return (await this.#link.connection.bytes(`GET ${this.#link.base}/${stepPath(step)}/output`)).bytes
  }

  /** Returns the recording of a step's terminal, as asciicast v2. */
  async recording(step: Reference = LATEST): Promise<string> {
    return (await this.#link.connection.bytes(`GET ${this.#link.base}/${stepPath(step)}/recording`)).bytes.toString()
  }

  report(options: ReportOptions): Promise<string>
  report(options?: Omit<ReportOptions, 'format'>): Promise<Report>
  report(options?: Partial<ReportOptions>): Promise<Report | string> {
    return fetchReport(this.#link.connection, `${this.#link.base}/report`, options)
  }
}

export async function fetchReport(
  connection: Connection,
  path: `/workspaces/${number}/report` | `/reports/${string}`,
  { format, prompts }: Partial<ReportOptions> = {},
): Promise<Report | string> {
  if (!format) return connection.json(`GET ${path}`, { prompts })
  return (await connection.bytes(`GET ${path}`, { format, prompts })).bytes.toString()
}
