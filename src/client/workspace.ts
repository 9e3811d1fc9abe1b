import { posix } from 'node:path'
import { PawlError } from '../model/errors.ts'
import { MiB } from '../model/units.ts'
import {
  type Applied,
  type Change,
  type Committed,
  type Denial,
  type Forward,
  LATEST,
  type Moved,
  type Named,
  type Notice,
  type ProcessInfo,
  type Status,
  type Step,
  type StepDetail,
  type WorkspaceInfo,
} from '../protocol/api.ts'
import type { Connection } from './connection.ts'
import { definedOnly, openRun } from './run.ts'

/** A step's number, or a checkpoint's name. */
export type Reference = number | string

export interface ExecOptions {
  /** By default the project, to which it may be relative. */
  cwd?: string
  /** Added to this process's environment. Undefined removes a variable. These pass even if they look like secrets. */
  env?: NodeJS.ProcessEnv
  input?: string | Uint8Array
  timeoutSeconds?: number
  /** Apply the project's pending changes afterwards. */
  apply?: boolean
}

export interface ExecResult extends Step {
  exitCode: number
  stdout: string
  stderr: string
  denied: Denial[]
  /** What pawl itself has to say, such as that it could not follow the host or apply. */
  notices: Notice[]
}

/** Paths are absolute, or relative to the project. */
export interface DiffOptions {
  from?: Reference | undefined
  to?: Reference | undefined
  /** What one step did, instead. */
  step?: Reference | undefined
  paths?: string[] | undefined
}

/** A workspace. Each method is the verb of the same name. */
export class Workspace {
  readonly id: number
  readonly name: string
  readonly project: string
  readonly #connection: Connection

  constructor(connection: Connection, info: WorkspaceInfo) {
    this.id = info.id
    this.name = info.name
    this.project = info.project
    this.#connection = connection
  }

  /** Runs a command as one step. It resolves whatever the exit status, once the checkpoint is stored. */
  async exec(command: string[], options: ExecOptions = {}): Promise<ExecResult> {
    const output = { stdout: [] as Buffer[], stderr: [] as Buffer[] }
    const notices: Notice[] = []
    const feed = async (input: Buffer): Promise<void> => {
      for (let at = 0; at < input.length; at += MiB)
        await channel.tell('input', { bytes: input.subarray(at, at + MiB) })
      await channel.tell('input', { bytes: Buffer.alloc(0) })
    }
    const channel = await openRun(this.#connection, this.id, {
      started: (started) => {
        notices.push(...started.notices)
        if (options.input !== undefined) void feed(Buffer.from(options.input))
      },
      output: ({ stream, bytes }) => void output[stream].push(bytes),
      exited: () => undefined,
      suspended: () => undefined,
      questions: () => undefined,
    })
    try {
      const cwd = posix.resolve(this.project, options.cwd ?? '.')
      const { step, problem, ...result } = await channel.call('run', {
        command,
        cwd,
        env: definedOnly({ ...process.env, PWD: cwd, ...options.env }),
        umask: process.umask(),
        streams: { stdin: options.input === undefined ? 'none' : 'pipe', stdout: 'pipe', stderr: 'pipe' },
        timeoutSeconds: options.timeoutSeconds,
        apply: options.apply,
        pass: Object.keys(options.env ?? {}),
      })
      if (problem && step.exitCode === 125) throw new PawlError('invalid', problem)
      if (problem) output.stderr.push(Buffer.from(`pawl: ${problem}\n`))
      return {
        ...step,
        denied: result.denied,
        notices: [...notices, ...result.notices],
        stdout: Buffer.concat(output.stdout).toString(),
        stderr: Buffer.concat(output.stderr).toString(),
      }
    } finally {
      channel.close()
    }
  }

  status(): Promise<Status> {
    return this.#get('status')
  }

  log(
    options: { from?: number | undefined; session?: string | undefined; paths?: string[] | undefined } = {},
  ): Promise<Step[]> {
    return this.#post('log', options)
  }

  show(step: Reference = LATEST): Promise<StepDetail> {
    return this.#get(stepPath(step))
  }

  /** A step's stored output, with stdout and stderr in the order in which they came. */
  async output(step: Reference = LATEST): Promise<Buffer> {
    return (await this.#connection.bytes('GET', this.#path(`${stepPath(step)}/output`))).bytes
  }

  /** A patch that `git apply` accepts. */
  async diff(options: DiffOptions = {}): Promise<Buffer> {
    return (await this.#connection.bytes('POST', this.#path('diff'), diffQuery(options))).bytes
  }

  /** What `diff` covers, as a list. */
  changes(options: DiffOptions = {}): Promise<Change[]> {
    return this.#post('diff', { ...diffQuery(options), format: 'changes' })
  }

  checkpoint(name: string, options: { delete?: boolean | undefined } = {}): Promise<Named> {
    if (!options.delete) return this.#post('checkpoints', { name })
    return this.#connection.json('DELETE', this.#path(`checkpoints/${segment(name)}`))
  }

  undo(step?: Reference): Promise<Moved> {
    return this.#post('undo', { step: step?.toString() })
  }

  restore(checkpoint: Reference, options: { paths?: string[] } = {}): Promise<Moved> {
    return this.#post('restore', { checkpoint: String(checkpoint), ...options })
  }

  discard(options: { paths?: string[] } = {}): Promise<Moved> {
    return this.#post('discard', options)
  }

  sync(options: { markers?: boolean | undefined } = {}): Promise<Moved> {
    return this.#post('sync', options)
  }

  apply(
    options: { paths?: string[]; dryRun?: boolean | undefined; force?: boolean | undefined } = {},
  ): Promise<Applied> {
    return this.#post('apply', options)
  }

  commit(
    options: { message?: string | undefined; branch?: string | undefined; push?: boolean | undefined } = {},
  ): Promise<Committed> {
    // Identity and signing come from the caller's environment, which means nothing on another machine.
    return this.#post('commit', { ...options, env: this.#connection.url ? undefined : definedOnly(process.env) })
  }

  processes(): Promise<ProcessInfo[]> {
    return this.#get('processes')
  }

  /** Makes a port of the host's loopback lead to one of the workspace's, until that stops. 0 takes any free port. */
  forward(port: number, options: { hostPort?: number | undefined } = {}): Promise<Forward> {
    return this.#post('forwards', { port, ...options })
  }

  async kill(step: Reference): Promise<void> {
    await this.#post(`${stepPath(step)}/kill`, {})
  }

  async stop(options: { force?: boolean | undefined } = {}): Promise<void> {
    await this.#post('stop', options)
  }

  /** Without `collect`, its space comes back at the next collection and not at once. */
  async remove(options: { force?: boolean | undefined; collect?: boolean } = {}): Promise<void> {
    await this.#connection.json('DELETE', `/workspaces/${this.id}`, options)
  }

  #path(rest: string): string {
    return `/workspaces/${this.id}/${rest}`
  }

  #get<T>(rest: string): Promise<T> {
    return this.#connection.json('GET', this.#path(rest))
  }

  #post<T>(rest: string, body: object): Promise<T> {
    return this.#connection.json('POST', this.#path(rest), body)
  }
}

export function diffQuery({ from, to, step, paths }: DiffOptions): object {
  return { from: from?.toString(), to: to?.toString(), step: step?.toString(), paths }
}

function stepPath(step: Reference): string {
  return `steps/${segment(String(step))}`
}

function segment(name: string): string {
  if (/^\.{0,2}$/.test(name))
    throw new PawlError('not-found', `no checkpoint is named ${JSON.stringify(name)}`, {
      hint: 'list the steps with `pawl log`',
    })
  return encodeURIComponent(Buffer.from(name).toString())
}
