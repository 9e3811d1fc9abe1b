import { PawlError } from '../model/errors.ts'
import { randomName } from '../model/names.ts'
import { parseSize } from '../model/units.ts'
import type { Preserved } from '../protocol/api.ts'
import {
  type Applied,
  type Change,
  type Committed,
  type EngineName,
  type Forward,
  LATEST,
  type Moved,
  type Named,
  type Notice,
  type ProcessInfo,
  type Restored,
  type Source,
  type Status,
  type Step,
  type WorkspaceInfo,
} from '../protocol/api.ts'
import type { Branch, Created, Transition } from '../protocol/live.ts'
import type { Approval, Exported, Removal } from '../protocol/record.ts'
import { WorkspaceArtifacts } from './artifacts.ts'
import { Attachment } from './attachment.ts'
import { type Connection, segment } from './connection.ts'
import { Evidence, type Reference } from './evidence.ts'
import {
  type BackgroundOptions,
  type ExecOptions,
  type ExecResult,
  exec,
  type Process,
  startInBackground,
  stepPath,
  waitFor,
} from './exec.ts'
import { Previews, Triggers } from './exposure.ts'
import { Files } from './files.ts'
import { Link } from './link.ts'
import { Terminals } from './terminals.ts'
import { exportTo } from './transfer.ts'

/** What an apply or a commit can insist on. Either refuses while a rejection holds. */
export interface Conditions {
  /** Checks that must be fresh. */
  require?: string[] | undefined
  approved?: boolean | undefined
  /** That of the report which was read. */
  state?: string | undefined
}

/** What a new workspace can be given. A fork adds it to what its parent has. */
export interface WorkspaceOptions {
  /** By default a random one. */
  name?: string | undefined
  labels?: Record<string, string> | undefined
  /** Variables for every command. They are stored, so a secret belongs under `secrets` in `policy`. */
  env?: Record<string, string> | undefined
  /** It is removed after this long, whatever is pending. */
  ttlSeconds?: number | undefined
  /** In the shape of pawl.yaml, on top of the project's. Only an admin's may allow more. */
  policy?: Record<string, unknown> | undefined
  /** False: `setup:` and `services:` wait for its first use. */
  start?: boolean | undefined
  /** By default the policy's. A fork has its parent's. */
  engine?: EngineName | undefined
  /** For a virtual machine, which it implies. */
  image?: string | undefined
}

/** Paths are absolute, or relative to the project. */
export interface DiffOptions {
  /** A checkpoint, another workspace as it is now, or `WORKSPACE:CHECKPOINT`. */
  from?: Reference | Workspace | undefined
  to?: Reference | Workspace | undefined
  /** What one step did, instead. */
  step?: Reference | undefined
  paths?: string[] | undefined
}

/** A workspace. Each method is the verb of the same name. */
export class Workspace extends Evidence {
  /** Where commands start, and what paths are relative to. */
  readonly directory: string
  readonly engine: EngineName
  /** As they were when this object was made. */
  readonly labels: Record<string, string>
  readonly forkedFrom: Source | undefined
  /** From making it: what a fork has of its parent, and what went wrong in starting it. */
  readonly preserved: Preserved | undefined
  readonly notices: Notice[]
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo & Partial<Created>) {
    super(connection, info)
    this.directory = info.directory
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

  get previews(): Previews {
    return new Previews(this.#link)
  }

  get triggers(): Triggers {
    return new Triggers(this.#link)
  }

  /** Starts a command as one step, and returns at once. */
  exec(command: string[], options: BackgroundOptions): Promise<Process>
  /** Runs a command as one step. It resolves whatever the exit status, once the checkpoint is stored. */
  exec(command: string[], options?: ExecOptions & { background?: false }): Promise<ExecResult>
  exec(
    command: string[],
    options: BackgroundOptions | (ExecOptions & { background?: false }) = {},
  ): Promise<Process | ExecResult> {
    return options.background ? startInBackground(this.#link, command, options) : exec(this.#link, command, options)
  }

  /** By default the latest command that still runs. Without `offset` it begins with the screen, or the first byte. */
  attach(step: Reference = LATEST, options: { offset?: number | undefined } = {}): Promise<Attachment> {
    return Attachment.open(this.#link, stepPath(step), options.offset)
  }

  wait(step: Reference, options: { signal?: AbortSignal } = {}): Promise<Step> {
    return waitFor(this.#link, step, options.signal)
  }

  /** With `count` they are NAME-1, NAME-2 and so on. All are made, or none. With `agent` they get that agent's rules. */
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
    const made = await this.#link.post<Created[]>('forks', {
      ...rest,
      name,
      at: at?.toString(),
      ambient: connection.ambient,
    })
    return made.map((info) => new Workspace(connection, info)) as [Workspace, ...Workspace[]]
  }

  /** A conflict fails with its `paths` and changes nothing, unless a side is preferred or `markers` can be written. */
  merge(
    other: Workspace | string,
    options: { prefer?: 'ours' | 'theirs' | undefined; markers?: boolean | undefined } = {},
  ): Promise<Moved> {
    if (typeof other !== 'string' && other.project !== this.project)
      return Promise.reject(new PawlError('invalid', `${other.name} belongs to another project`))
    return this.#link.post('merge', { from: typeof other === 'string' ? other : other.name, ...options })
  }

  /** The steps of each workspace that it is related to, its own among them. */
  graph(): Promise<Branch[]> {
    return this.#link.get('graph')
  }

  info(): Promise<WorkspaceInfo> {
    return this.#link.get('')
  }

  /** `labels` replace those that it has. `ttlSeconds` counts from now, and null keeps it for good. */
  update(changes: { labels?: Record<string, string>; ttlSeconds?: number | null }): Promise<WorkspaceInfo> {
    return this.#link.connection.json('PATCH', this.#link.path(''), changes)
  }

  pause(): Promise<Transition> {
    return this.#link.post('pause')
  }

  resume(): Promise<Transition> {
    return this.#link.post('resume', { ambient: this.#link.connection.ambient })
  }

  /** `memory` is bytes, or like `2GiB`. Null takes a limit back to the policy's. */
  async resize({
    cpus,
    memory,
  }: {
    cpus?: number | null | undefined
    memory?: number | string | null | undefined
  }): Promise<Transition> {
    const bytes = typeof memory === 'string' ? parseSize(memory) : memory
    if (bytes === undefined && memory !== undefined)
      throw new PawlError('invalid', `${JSON.stringify(memory)} is no size`, { hint: 'write it like 512MiB or 2GiB' })
    return this.#link.post('resize', { cpus, memory: bytes })
  }

  /** Runs `setup:` again, whatever was done before. */
  setup(): Promise<{ notices: Notice[] }> {
    return this.#link.post('setup', { ambient: this.#link.connection.ambient })
  }

  status(): Promise<Status> {
    return this.#link.get('status')
  }

  /** A patch that `git apply` accepts. */
  async diff(options: DiffOptions = {}): Promise<Buffer> {
    return (await this.#link.connection.bytes('POST', this.#link.path('diff'), diffQuery(options))).bytes
  }

  /** What `diff` covers, as a list. */
  changes(options: DiffOptions = {}): Promise<Change[]> {
    return this.#link.post('diff', { ...diffQuery(options), format: 'changes' })
  }

  checkpoint(name: string, options: { delete?: boolean | undefined } = {}): Promise<Named> {
    if (!options.delete) return this.#link.post('checkpoints', { name })
    return this.#link.delete(`checkpoints/${segment('checkpoint', name)}`)
  }

  undo(step?: Reference): Promise<Moved> {
    return this.#link.post('undo', { step: step?.toString() })
  }

  /** A virtual machine gets the checkpoint's memory too, if it has any, unless there are `paths` or `filesOnly`. */
  restore(
    checkpoint: Reference,
    options: { paths?: string[]; filesOnly?: boolean | undefined } = {},
  ): Promise<Restored> {
    return this.#link.post('restore', { checkpoint: String(checkpoint), ...options })
  }

  discard(options: { paths?: string[] } = {}): Promise<Moved> {
    return this.#link.post('discard', options)
  }

  sync(options: { markers?: boolean | undefined } = {}): Promise<Moved> {
    return this.#link.post('sync', options)
  }

  apply(
    options: Conditions & { paths?: string[]; dryRun?: boolean | undefined; force?: boolean | undefined } = {},
  ): Promise<Applied> {
    return this.#link.post('apply', options)
  }

  commit(
    options: Conditions & {
      message?: string | undefined
      branch?: string | undefined
      push?: boolean | undefined
    } = {},
  ): Promise<Committed> {
    // Identity and signing come from the environment.
    return this.#link.post('commit', { ...options, env: this.#link.connection.ambient })
  }

  /** A reviewer's word on a checkpoint, by default the present one. It holds while the files are as they were then. */
  approve(
    options: Pick<Conditions, 'state'> & {
      checkpoint?: Reference | undefined
      reject?: boolean | undefined
      comment?: string | undefined
    } = {},
  ): Promise<Approval> {
    return this.#link.post('approvals', { ...options, checkpoint: options.checkpoint?.toString() })
  }

  /** To a file, or to `s3://BUCKET/PATH`. A virtual machine's memory goes too, unless `filesOnly`. */
  export(to: string, options: { filesOnly?: boolean | undefined } = {}): Promise<Exported> {
    return exportTo(this.#link, to, options.filesOnly)
  }

  processes(): Promise<ProcessInfo[]> {
    return this.#link.get('processes')
  }

  /** Makes a port of the host's loopback lead to one of the workspace's, until that stops. 0 takes any free port. */
  forward(port: number, options: { hostPort?: number | undefined } = {}): Promise<Forward> {
    return this.#link.post('forwards', { port, ...options })
  }

  async kill(step: Reference): Promise<void> {
    await this.#link.post(`${stepPath(step)}/kill`, {})
  }

  stop(options: { force?: boolean | undefined } = {}): Promise<Transition> {
    return this.#link.post('stop', options)
  }

  /**
   * `workspaces.undoRemoval` brings it back for 7 days. `forget` erases its files and evidence at once, and `temporary`
   * erases as much of those as the caller may. Without `collect`, space comes back at the next collection and not at once.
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

export function diffQuery({ from, to, step, paths }: DiffOptions): object {
  const name = (end: DiffOptions['from']): string | undefined =>
    end instanceof Workspace ? `${end.name}:` : end?.toString()
  return { from: name(from), to: name(to), step: step?.toString(), paths }
}
