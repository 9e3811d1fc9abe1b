import type { Readable } from 'node:stream'
import { PawlError } from '../model/errors.ts'
import { randomName } from '../model/names.ts'
import type { Finding, WorkspaceInfo, WorkspaceListing } from '../protocol/api.ts'
import type { WorkspaceEvent } from '../protocol/live.ts'
import type { Imported, QueryResult, RemovedWorkspace, Report } from '../protocol/record.ts'
import type { Checked, Collected } from '../protocol/upkeep.ts'
import { Artifacts } from './artifacts.ts'
import { type Connection, query, segment } from './connection.ts'
import { Evidence, fetchReport, type Reference, type ReportOptions } from './evidence.ts'
import { Images } from './images.ts'
import { Questions, Rules } from './rules.ts'
import { Tokens } from './tokens.ts'
import { importFrom } from './transfer.ts'
import { Workspace, type WorkspaceOptions } from './workspace.ts'

export interface InProject {
  /**
   * Any directory in the project, or null for no project. By default it is the current directory. With a `url` there is
   * no default: a new workspace has no project, and the others are all that the token reaches.
   */
  project?: string | null | undefined
}

export interface CreateOptions extends InProject, WorkspaceOptions {
  /** Bring in the host's changes before each command, as `default` does. */
  follow?: boolean | undefined
  /** Start from a workspace, as it is or at a checkpoint. As text it is `WORKSPACE` or `WORKSPACE:CHECKPOINT`. */
  from?: Workspace | string | { workspace: Workspace | string; checkpoint?: Reference } | undefined
}

export class Workspaces {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** A new workspace, from the host's project as it is now, or from a checkpoint. */
  async create(options: CreateOptions = {}): Promise<Workspace> {
    const { project, name = randomName('ws'), from, follow, ...rest } = options
    const { ambient } = this.#connection
    if (from === undefined)
      return this.#request('/workspaces', { ...rest, project: this.#connection.where(project), name, follow, ambient })
    if (follow) throw new PawlError('invalid', 'a workspace that starts from a checkpoint does not follow the host')
    const [source, at] =
      typeof from === 'string'
        ? from.split(':')
        : from instanceof Workspace
          ? [from]
          : [from.workspace, from.checkpoint]
    const parent = source instanceof Workspace ? source : await this.open({ project, name: source, existing: true })
    return (await parent.fork({ ...rest, name, at: at === '' ? undefined : at }))[0]
  }

  /** By its id, or by its name in a project. */
  async get(which: number | string, options: InProject = {}): Promise<Workspace> {
    if (typeof which === 'string') return this.open({ ...options, name: which, existing: true })
    return new Workspace(this.#connection, await this.#connection.json('GET', `/workspaces/${which}`))
  }

  /** Without a name it is the one that the token is for, or `default`. That is made on first use, unless `existing`. */
  open(options: InProject & { name?: string | undefined; existing?: boolean } = {}): Promise<Workspace> {
    return this.#request('/workspaces/open', { ...options, project: this.#connection.where(options.project) })
  }

  /** Those of a project, or `all`, that have every one of `labels`. */
  list(
    options: InProject & { all?: boolean | undefined; labels?: Record<string, string> | undefined } = {},
  ): Promise<WorkspaceListing[]> {
    const project = options.all ? undefined : this.#connection.where(options.project)
    const label = Object.entries(options.labels ?? {}).map((pair) => pair.join('='))
    return this.#connection.json('GET', `/workspaces${query({ project, label })}`)
  }

  /** From a file, a stream or `s3://BUCKET/PATH`. Nothing in it runs, and its checks and approvals do not count here. */
  import(from: string | Readable, options: InProject & { name?: string | undefined } = {}): Promise<Imported> {
    return importFrom(this.#connection, from, { project: this.#connection.where(options.project), name: options.name })
  }

  /** Those whose evidence is kept, oldest first. */
  removed(options: InProject & { all?: boolean | undefined } = {}): Promise<RemovedWorkspace[]> {
    const project = options.all ? undefined : this.#connection.where(options.project)
    return this.#connection.json('GET', `/removed${query({ project })}`)
  }

  /** That of the workspace with this name, or else of the last that had it. `NAME@ID` is one that was removed. */
  async evidence(name: string, options: InProject = {}): Promise<Evidence> {
    const asking = { name, project: this.#connection.where(options.project), orRemoved: true }
    const info = await this.#connection.json<WorkspaceInfo>('POST', '/workspaces/open', asking)
    return new ('removedAt' in info ? Evidence : Workspace)(this.#connection, info)
  }

  /** Brings back one that was removed, or the last that had a name. If its name is in use, it becomes `NAME-ID`. */
  async undoRemoval(which: { id: number } | string, options: InProject = {}): Promise<Workspace> {
    const removed = typeof which === 'string' ? await this.evidence(which, options) : which
    if (typeof which === 'string' && removed instanceof Workspace)
      throw new PawlError('conflict', `the workspace ${which} exists`, {
        hint: 'name a removed one as NAME@ID; `pawl ls --removed` lists them',
      })
    return this.#request(`/removed/${removed.id}/undo`, {})
  }

  /** Erases the files and evidence of one that was removed. */
  async forget({ id }: { id: number }): Promise<void> {
    await this.#connection.json('DELETE', `/removed/${id}`)
  }

  async #request(path: string, body: object): Promise<Workspace> {
    return new Workspace(this.#connection, await this.#connection.json<WorkspaceInfo>('POST', path, body))
  }
}

export class Pawl {
  readonly workspaces: Workspaces
  readonly rules: Rules
  readonly questions: Questions
  readonly tokens: Tokens
  readonly images: Images
  readonly artifacts: Artifacts
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
    this.workspaces = new Workspaces(connection)
    this.rules = new Rules(connection)
    this.questions = new Questions(connection)
    this.tokens = new Tokens(connection)
    this.images = new Images(connection)
    this.artifacts = new Artifacts(connection)
  }

  /** What happens in the workspaces, after a first `ready`. To go on after a break, give the last `id` as `after`. */
  events(
    options: { workspace?: { id: number }; after?: string; signal?: AbortSignal } = {},
  ): AsyncGenerator<WorkspaceEvent> {
    return this.#connection.lines(
      `/events${query({ workspace: options.workspace?.id, after: options.after })}`,
      options.signal,
    )
  }

  /** As it stood at a commit, by the id in that commit's `Pawl-Evidence` trailer. */
  report(evidence: string): Promise<Report>
  report(evidence: string, options: ReportOptions): Promise<string>
  report(evidence: string, options?: ReportOptions): Promise<Report | string> {
    return fetchReport(this.#connection, `/reports/${segment('evidence', evidence)}`, options)
  }

  /** One SELECT over the logs of a project's workspaces, those that were removed among them, or of one. */
  sql(text: string, options: InProject & { workspace?: string | undefined } = {}): Promise<QueryResult> {
    return this.#connection.json('POST', '/sql', {
      ...options,
      project: this.#connection.where(options.project),
      query: text,
    })
  }

  /** With `removed` it also frees the files of removed workspaces, which then cannot come back. */
  gc(options: { removed?: boolean | undefined } = {}): Promise<Collected> {
    return this.#connection.json('POST', '/gc', options)
  }

  /** With `repair` it mends what has a good copy anywhere, and `problems` lists the rest. */
  async fsck(options: { repair?: boolean | undefined } = {}): Promise<Checked> {
    if (options.repair) await this.#connection.startForRepair()
    return this.#connection.json('POST', '/fsck', options)
  }

  doctor(): Promise<Finding[]> {
    return this.#connection.json('GET', '/doctor')
  }

  /** Drops any requests under way. The daemon, its workspaces and their commands go on. */
  async close(): Promise<void> {
    this.#connection.close()
  }
}
