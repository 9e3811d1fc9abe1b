import { resolve } from 'node:path'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import type { Checked, Collected, Finding, WorkspaceInfo, WorkspaceListing } from '../protocol/api.ts'
import type { Connection } from './connection.ts'
import { Questions, Rules } from './rules.ts'
import { Workspace } from './workspace.ts'

/** `project` is any directory in the project, by default the current one. */
export class Workspaces {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** A new workspace, from the host's project as it is now. Without a name it gets a random one. */
  create(
    options: { project?: string | undefined; name?: string | undefined; follow?: boolean | undefined } = {},
  ): Promise<Workspace> {
    const { project = '.', name = `ws-${Math.random().toString(36).slice(2, 10)}`, ...rest } = options
    return this.#request('/workspaces', { ...rest, project: resolve(project), name })
  }

  /** `default` is made on first use, unless `existing`. */
  open(
    options: { project?: string | undefined; name?: string | undefined; existing?: boolean } = {},
  ): Promise<Workspace> {
    const { project = '.', name = this.#connection.inside ?? DEFAULT_WORKSPACE, ...rest } = options
    return this.#request('/workspaces/open', { ...rest, project: resolve(project), name })
  }

  list(options: { project?: string | undefined; all?: boolean | undefined } = {}): Promise<WorkspaceListing[]> {
    const query = options.all ? '' : `?${new URLSearchParams({ project: resolve(options.project ?? '.') })}`
    return this.#connection.json('GET', `/workspaces${query}`)
  }

  async #request(path: string, body: object): Promise<Workspace> {
    return new Workspace(this.#connection, await this.#connection.json<WorkspaceInfo>('POST', path, body))
  }
}

export class Pawl {
  readonly workspaces: Workspaces
  readonly rules: Rules
  readonly questions: Questions
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
    this.workspaces = new Workspaces(connection)
    this.rules = new Rules(connection)
    this.questions = new Questions(connection)
  }

  gc(): Promise<Collected> {
    return this.#connection.json('POST', '/gc')
  }

  fsck(): Promise<Checked> {
    return this.#connection.json('POST', '/fsck')
  }

  doctor(): Promise<Finding[]> {
    return this.#connection.json('GET', '/doctor')
  }

  /** Drops any requests under way. The daemon, its workspaces and their commands go on. */
  async close(): Promise<void> {
    this.#connection.close()
  }
}
