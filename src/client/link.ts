import { posix } from 'node:path'
import { definedOnly } from '../model/programs.ts'
import type { WorkspaceInfo } from '../protocol/api.ts'
import { type InWorkspace, type JsonCall, toWire } from '../protocol/requests.ts'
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

  /** A removed workspace keeps a few of these endpoints under another path, with the same inputs and answers. */
  get base(): `/workspaces/${number}` {
    return `/${this.info.removedAt ? 'removed' : 'workspaces'}/${this.info.id}` as `/workspaces/${number}`
  }

  /** @internal */
  readonly get = this.caller('GET')
  /** @internal */
  readonly post = this.caller('POST')
  /** @internal */
  readonly delete = this.caller('DELETE')

  private caller<Method extends string>(method: Method): JsonCall<InWorkspace<Method>> {
    return (rest, ...[input, signal]) =>
      this.connection.parsed(toWire(`${method} ${this.base}${rest && `/${rest}`}`, input), signal)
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

  /** Returns the environment for a check that the daemon may have to run for a request. */
  checking(): Pick<RunRequest, 'env' | 'umask'> {
    const { env, umask } = this.launching({})
    return { env, umask }
  }
}
