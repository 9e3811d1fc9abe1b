import { PawlError } from '../model/errors.ts'
import { randomName } from '../model/names.ts'
import type { PolicySettings } from '../model/policy/settings.ts'
import type { EngineName, Moved, Notice, Preserved, Source, WorkspaceInfo } from '../protocol/api.ts'
import type { Branch, Created } from '../protocol/live.ts'
import type { Attempt, Exported, Removal } from '../protocol/record.ts'
import { WorkspaceArtifacts } from './artifacts.ts'
import { Comments } from './comments.ts'
import type { Connection } from './connection.ts'
import type { Reference } from './evidence.ts'
import { Previews, Triggers } from './exposure.ts'
import { Files } from './files.ts'
import { Handoff } from './handoff/handoff.ts'
import { Link } from './link.ts'
import { Terminals } from './terminals.ts'
import { exportTo } from './transfer.ts'

/** Options for a new workspace. For a fork, they are added to what its parent has. */
export interface WorkspaceOptions {
  /** The workspace's name, by default a random one. */
  name?: string | undefined
  labels?: Record<string, string> | undefined
  /** Variables for every command. They are stored, so a secret belongs under `secrets` in `policy`. */
  env?: Record<string, string> | undefined
  /** The workspace is removed after this many seconds, even if it has pending changes. */
  ttlSeconds?: number | undefined
  /** Settings in the shape of pawl.yaml, laid on top of the project's. Only an admin may use them to allow more. */
  policy?: PolicySettings | undefined
  /** If false, `setup:` and `services:` do not run until the workspace is first used. */
  start?: boolean | undefined
  /** The engine that runs the workspace, by default the one in the policy. A fork has its parent's engine. */
  engine?: EngineName | undefined
  /** The image for a virtual machine. Setting it implies the `vm` engine. */
  image?: string | undefined
}

/** A workspace. Most methods do the same as the CLI verb of the same name. */
export class Workspace extends Handoff {
  /** Where commands start, and what paths are relative to. */
  readonly directory: string
  /** The repository that it comes from, if it was made from a Git URL. */
  readonly git: WorkspaceInfo['git']
  readonly engine: EngineName
  /** The workspace's labels when this object was created. `info` returns the current ones. */
  readonly labels: Record<string, string>
  readonly forkedFrom: Source | undefined
  /** For a fork that was just created, which parts of its parent it kept. */
  readonly preserved: Preserved | undefined
  /** Warnings from creating the workspace, such as what went wrong in starting it. */
  readonly notices: Notice[]
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo & Partial<Created>) {
    super(connection, info)
    this.directory = info.directory
    this.git = info.git
    this.engine = info.engine
    this.labels = info.labels
    this.forkedFrom = info.forkedFrom
    this.preserved = info.preserved
    this.notices = info.notices ?? []
    this.#link = new Link(connection, info)
  }

  /** @internal For the adapters. */
  get link(): Link {
    return this.#link
  }

  get files(): Files {
    return new Files(this.#link)
  }

  get terminals(): Terminals {
    return new Terminals(this.#link)
  }

  get artifacts(): WorkspaceArtifacts {
    return new WorkspaceArtifacts(this.#link)
  }

  get comments(): Comments {
    return new Comments(this.#link)
  }

  get previews(): Previews {
    return new Previews(this.#link)
  }

  get triggers(): Triggers {
    return new Triggers(this.#link)
  }

  /**
   * Forks the workspace, and returns a list of the forks. With `count` they are named NAME-1, NAME-2 and so on, and
   * either all are created or none. With `agent` they get that agent's rules. Without `at`, a workspace that follows
   * the host first takes the host's changes, as it does before a command.
   */
  async fork(
    options: WorkspaceOptions & {
      count?: number | undefined
      at?: Reference | undefined
      agent?: string | undefined
      filesOnly?: boolean | undefined
    } = {},
  ): Promise<[Workspace, ...Workspace[]]> {
    const { connection } = this.#link
    const { name = randomName('fork'), at, ...rest } = options
    const made = await this.#link.post('forks', {
      ...rest,
      name,
      at: at?.toString(),
      ambient: connection.ambient,
    })
    return made.map((info) => new Workspace(connection, info)) as [Workspace, ...Workspace[]]
  }

  /** Sums up this workspace's own work, for comparing forks: its command, its checks and the size of its change. */
  attempt(): Promise<Attempt> {
    return this.#link.get('attempt')
  }

  /**
   * Merges another workspace's work into this one. On a conflict it changes nothing, and fails with an error that lists
   * the `paths`, unless `prefer` picks a side or `markers` is set and conflict markers can be written. With the `state`
   * of the other's `attempt`, it fails if that workspace has changed since.
   */
  merge(
    other: Workspace | string,
    options: { prefer?: 'ours' | 'theirs' | undefined; markers?: boolean | undefined; state?: string | undefined } = {},
  ): Promise<Moved> {
    if (typeof other !== 'string' && other.project !== this.project)
      return Promise.reject(new PawlError('invalid', `${other.name} belongs to another project`))
    return this.#link.post('merge', { from: typeof other === 'string' ? other : other.name, ...options })
  }

  /** Returns the steps of this workspace and of every workspace that is related to it. */
  graph(): Promise<Branch[]> {
    return this.#link.get('graph')
  }

  info(): Promise<WorkspaceInfo> {
    return this.#link.get('')
  }

  /**
   * Changes the workspace's labels or lifetime. `labels` replaces all of its labels. `ttlSeconds` counts from now, and
   * null means that it never expires.
   */
  update(changes: { labels?: Record<string, string>; ttlSeconds?: number | null }): Promise<WorkspaceInfo> {
    return this.#link.connection.json(`PATCH ${this.#link.base}`, changes)
  }

  /**
   * Replaces the `policy` that the workspace was made with, and puts it in force for running processes. The checks are
   * those for a new workspace, and the change is a step.
   */
  setPolicy(policy: PolicySettings): Promise<{ step: number; notices: Notice[] }> {
    return this.#link.connection.json(`PUT ${this.#link.base}/policy`, { policy })
  }

  /**
   * Exports the workspace to a file or to `s3://BUCKET/PATH`, with a virtual machine's memory unless `filesOnly`.
   * Agents' prompts go along only with `prompts`.
   */
  export(
    to: string,
    options: { filesOnly?: boolean | undefined; prompts?: boolean | undefined } = {},
  ): Promise<Exported> {
    return exportTo(this.#link, to, options)
  }

  /**
   * Removes the workspace. `workspaces.undoRemoval` can bring it back for 7 days. `forget` erases its files and
   * evidence at once, and needs an admin. `temporary` erases its files at once, and its evidence too if the caller is
   * an admin. With `collect: false`, disk space is not freed until the next garbage collection.
   */
  remove(
    options: {
      force?: boolean | undefined
      forget?: boolean | undefined
      temporary?: boolean | undefined
      collect?: boolean
    } = {},
  ): Promise<Removal> {
    return this.#link.delete('', options)
  }
}
