import type { Readable } from 'node:stream'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { randomName } from '../model/names.ts'
import type { Finding, WorkspaceInfo, WorkspaceListing } from '../protocol/api.ts'
import type { WorkspaceEvent } from '../protocol/live.ts'
import type { Imported, QueryResult, RemovedWorkspace, Report } from '../protocol/record.ts'
import type { Checked, Collected } from '../protocol/upkeep.ts'
import { Artifacts } from './artifacts.ts'
import { type Connection, segment } from './connection.ts'
import { Evidence, fetchReport, type Reference, type ReportOptions } from './evidence.ts'
import { Images } from './images.ts'
import { Questions, Rules } from './rules.ts'
import { Secrets } from './secrets.ts'
import { Templates } from './templates.ts'
import { Tenants } from './tenants.ts'
import { Tokens } from './tokens.ts'
import { importFrom } from './transfer.ts'
import { Workspace, type WorkspaceOptions } from './workspace.ts'

export interface InProject {
  /**
   * Any directory in the project, or null for no project. The default is the current directory. With a `url` there is
   * no default: `create` makes a workspace with no project, and other calls cover every workspace that the token
   * reaches.
   */
  project?: string | null | undefined
}

export interface CreateOptions extends InProject, WorkspaceOptions {
  /** Syncs the host's changes into the workspace before each command, as the `default` workspace does. */
  follow?: boolean | undefined
  /** A repository to fetch, in place of a project. */
  git?: GitSource | undefined
  /** The name of a template to start from, in place of a project. */
  template?: string | undefined
  /** For a template from a Git URL, the name of the stored secret to sync and push with. */
  secret?: string | undefined
  /** A workspace to fork, as it is now or at a checkpoint. As a string: `WORKSPACE` or `WORKSPACE:CHECKPOINT`. */
  from?: Workspace | string | { workspace: Workspace | string; checkpoint?: Reference } | undefined
}

export interface GitSource {
  /** An HTTP, HTTPS or SSH URL. Only the operator can name a local path. */
  url: string
  /** A branch, a tag or a commit. The default is the repository's default branch. */
  ref?: string | undefined
  /** The name of a stored secret that has a token, a password or a private key. */
  secret?: string | undefined
  /** The fingerprint of an SSH server's key, as in `SHA256:…`. Without one, the first key that is seen is trusted. */
  hostKey?: string | undefined
}

export class Workspaces {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** Creates a workspace from the host's project as it is now, or from the checkpoint in `from`. */
  async create(options: CreateOptions = {}): Promise<Workspace> {
    const { project, name = randomName('ws'), from, follow, git, template, secret, ...rest } = options
    const { ambient } = this.#connection
    if (from === undefined)
      return this.#wrap(
        await this.#connection.json('POST /workspaces', {
          ...rest,
          project: git || template !== undefined ? project : this.#connection.where(project),
          name,
          follow,
          git,
          template,
          secret,
          ambient,
        }),
      )
    if (git || template !== undefined)
      throw new PawlError('invalid', 'a workspace starts from only one of a checkpoint, a Git URL and a template')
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

  /** Returns an existing workspace, by its id or by its name in a project. */
  async get(which: number | string, options: InProject = {}): Promise<Workspace> {
    if (typeof which === 'string') return this.open({ ...options, name: which, existing: true })
    return this.#wrap(await this.#connection.json(`GET /workspaces/${which}`))
  }

  /**
   * Opens a workspace by name. Without a name, opens the workspace that the token is tied to, or else `default`.
   * `default` is created on first use, unless `existing` is set.
   */
  async open(options: InProject & { name?: string | undefined; existing?: boolean } = {}): Promise<Workspace> {
    const asking = { ...options, project: this.#connection.where(options.project) }
    return this.#wrap(await this.#connection.json('POST /workspaces/open', asking))
  }

  /** Lists the workspaces of one project, or of `all` projects. With `labels`, only those that have every label. */
  list(
    options: InProject & { all?: boolean | undefined; labels?: Record<string, string> | undefined } = {},
  ): Promise<WorkspaceListing[]> {
    const project = options.all ? undefined : this.#connection.where(options.project)
    const label = Object.entries(options.labels ?? {}).map((pair) => pair.join('='))
    return this.#connection.json('GET /workspaces', { project, label })
  }

  /**
   * Creates a workspace from an export in a file, a stream or `s3://BUCKET/PATH`. Nothing in the export is run, and its
   * checks and approvals do not count here. With `git`, it syncs with that repository and pushes to it.
   */
  import(from: string | Readable, options: InProject & Pick<CreateOptions, 'name' | 'git'> = {}): Promise<Imported> {
    const { name, git } = options
    const project = git ? options.project : this.#connection.where(options.project)
    const { url, ...login } = git ?? {}
    return importFrom(this.#connection, from, { project, name, git: url, ...login })
  }

  /** Lists the removed workspaces whose evidence is still kept, oldest first. */
  removed(options: InProject & { all?: boolean | undefined } = {}): Promise<RemovedWorkspace[]> {
    const project = options.all ? undefined : this.#connection.where(options.project)
    return this.#connection.json('GET /removed', { project })
  }

  /**
   * Returns the evidence of the workspace with this name, or else of the last removed workspace that had the name.
   * Write `NAME@ID` to pick a particular removed workspace.
   */
  async evidence(name: string, options: InProject = {}): Promise<Evidence> {
    const asking = { name, project: this.#connection.where(options.project), orRemoved: true }
    const info = await this.#connection.json('POST /workspaces/open', asking)
    return new ('removedAt' in info ? Evidence : Workspace)(this.#connection, info)
  }

  /**
   * Brings back a removed workspace. Given a name, it picks the last one that had that name. If the name is now in use,
   * the workspace comes back as `NAME-ID`.
   */
  async undoRemoval(which: { id: number } | string, options: InProject = {}): Promise<Workspace> {
    const removed = typeof which === 'string' ? await this.evidence(which, options) : which
    if (typeof which === 'string' && removed instanceof Workspace)
      throw new PawlError('conflict', `the workspace ${which} exists`, {
        hint: prose`name a removed one as NAME@ID; ${cli`ls --removed`} lists them`,
      })
    return this.#wrap(await this.#connection.json(`POST /removed/${removed.id}/undo`))
  }

  /** Erases the files and evidence of a removed workspace. */
  async forget({ id }: { id: number }): Promise<void> {
    await this.#connection.json(`DELETE /removed/${id}`)
  }

  #wrap(info: WorkspaceInfo): Workspace {
    return new Workspace(this.#connection, info)
  }
}

/** The client that `connect` returns. */
export class Pawl {
  readonly workspaces: Workspaces
  readonly rules: Rules
  readonly questions: Questions
  readonly templates: Templates
  readonly tenants: Tenants
  readonly secrets: Secrets
  readonly tokens: Tokens
  readonly images: Images
  readonly artifacts: Artifacts
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
    this.workspaces = new Workspaces(connection)
    this.rules = new Rules(connection)
    this.questions = new Questions(connection)
    this.secrets = new Secrets(connection)
    this.templates = new Templates(connection)
    this.tenants = new Tenants(connection)
    this.tokens = new Tokens(connection)
    this.images = new Images(connection)
    this.artifacts = new Artifacts(connection)
  }

  /**
   * Yields the workspaces' events, starting with a `ready` event. To resume after a lost connection, pass the last
   * event's `id` as `after`.
   */
  events(
    options: { workspace?: { id: number }; after?: string; signal?: AbortSignal } = {},
  ): AsyncGenerator<WorkspaceEvent> {
    const asking = { workspace: options.workspace?.id, after: options.after }
    // Only a request with `attend` gets the other events of the stream.
    return this.#connection.lines('GET /events', asking, options.signal) as AsyncGenerator<WorkspaceEvent>
  }

  /** Returns the report as it stood at a commit. `evidence` is the id in that commit's `Pawl-Evidence` trailer. */
  report(evidence: string, options: ReportOptions): Promise<string>
  report(evidence: string, options?: Omit<ReportOptions, 'format'>): Promise<Report>
  report(evidence: string, options?: Partial<ReportOptions>): Promise<Report | string> {
    return fetchReport(this.#connection, `/reports/${segment('evidence', evidence)}`, options)
  }

  /** Runs one SELECT over the logs of a project's workspaces, including removed ones, or over one `workspace`. */
  sql(text: string, options: InProject & { workspace?: string | undefined } = {}): Promise<QueryResult> {
    return this.#connection.json('POST /sql', {
      ...options,
      project: this.#connection.where(options.project),
      query: text,
    })
  }

  /** Collects garbage. With `removed`, also frees the files of removed workspaces, which then cannot come back. */
  gc(options: { removed?: boolean | undefined } = {}): Promise<Collected> {
    return this.#connection.json('POST /gc', options)
  }

  /**
   * Checks the store for damage. With `repair`, mends whatever has a good copy anywhere, and lists the rest in
   * `problems`.
   */
  async fsck(options: { repair?: boolean | undefined } = {}): Promise<Checked> {
    if (options.repair) await this.#connection.startForRepair()
    return this.#connection.json('POST /fsck', options)
  }

  doctor(): Promise<Finding[]> {
    return this.#connection.json('GET /doctor')
  }

  /** Aborts any requests in progress. The daemon, its workspaces and their commands keep running. */
  async close(): Promise<void> {
    this.#connection.close()
  }
}
