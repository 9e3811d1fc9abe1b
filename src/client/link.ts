import { posix } from 'node:path'
import { definedOnly } from '../model/programs.ts'
import type { WorkspaceInfo } from '../protocol/api.ts'
import type { RunRequest } from '../protocol/run.ts'
import type { Connection } from './connection.ts'

export interface LaunchOptions {
  /** The directory to run in: absolute, or relative to the workspace's directory, which is the default. */
  cwd?: string | undefined
  /**
   * Variables to add to this process's environment, or to the server's if you connected with a `url`. They reach the
   * command even if they look like secrets. A value of undefined removes one of this process's variables.
   */
  env?: NodeJS.ProcessEnv | undefined
  /** Starts the command without first running `setup:` and `services:` from pawl.yaml. */
  bare?: boolean | undefined
}

/** Sends requests to the routes of one workspace. `Workspace` and its parts, such as `Files`, share it. */
export class Link {
  readonly connection: Connection
  readonly info: Pick<WorkspaceInfo, 'id' | 'directory'> &
    Partial<Pick<WorkspaceInfo, 'createdAt'>> & { removedAt?: string | undefined }

  constructor(connection: Connection, info: Link['info']) {
    this.connection = connection
    this.info = info
  }

  path(rest: string): string {
    return `/${this.info.removedAt ? 'removed' : 'workspaces'}/${this.info.id}${rest && `/${rest}`}`
  }

  get<T>(rest: string, signal?: AbortSignal): Promise<T> {
    return this.connection.json('GET', this.path(rest), undefined, signal)
  }

  async bytes(rest: string): Promise<Buffer> {
    return (await this.connection.bytes('GET', this.path(rest))).bytes
  }

  post<T>(rest: string, body: object = {}): Promise<T> {
    return this.connection.json('POST', this.path(rest), body)
  }

  delete<T>(rest: string, body: object = {}): Promise<T> {
    return this.connection.json('DELETE', this.path(rest), body)
  }

  /** Returns the fields of a request that set a command's directory, environment and umask. */
  launching({
    cwd: given = '.',
    env = {},
    bare,
  }: LaunchOptions): Pick<RunRequest, 'cwd' | 'env' | 'pass' | 'umask' | 'bare'> {
    const cwd = posix.resolve(this.info.directory, given)
    if (this.connection.url) return { cwd, env: definedOnly(env), bare }
    return {
      cwd,
      env: definedOnly({ ...process.env, PWD: cwd, ...env }),
      pass: Object.keys(env),
      umask: process.umask(),
      bare,
    }
  }
}
