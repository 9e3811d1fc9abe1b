import { PawlError } from '../model/errors.ts'
import { randomName } from '../model/names.ts'
import type { Moved, WorkspaceInfo } from '../protocol/api.ts'
import type { Branch } from '../protocol/live.ts'
import type { Attempt } from '../protocol/record.ts'
import type { Connection } from './connection.ts'
import type { Reference } from './evidence.ts'
import { Lifecycle } from './lifecycle.ts'
import { Link } from './link.ts'
import type { Workspace, WorkspaceOptions } from './workspace.ts'

/** The methods of a workspace that fork it, compare its forks and merge them. */
export class Forks extends Lifecycle {
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo) {
    super(connection, info)
    this.#link = new Link(connection, info)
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
    // `Workspace` extends this class, so it cannot be imported here.
    const Made = this.constructor as typeof Workspace
    return made.map((info) => new Made(connection, info)) as [Workspace, ...Workspace[]]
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
}
