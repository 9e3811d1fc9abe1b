import type { PolicySettings } from '../model/policy/settings.ts'
import type { Notice, WorkspaceInfo } from '../protocol/api.ts'
import type { Exported, Removal } from '../protocol/record.ts'
import type { Connection } from './connection.ts'
import { Handoff } from './handoff/handoff.ts'
import { Link } from './link.ts'
import { exportTo } from './transfer.ts'

/** The methods of a workspace that read and change its settings, export it and remove it. */
export class Lifecycle extends Handoff {
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo) {
    super(connection, info)
    this.#link = new Link(connection, info)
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
   * those for a new workspace, and the change is a step. A string is read as YAML.
   */
  setPolicy(policy: PolicySettings | string): Promise<{ step: number; notices: Notice[] }> {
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
