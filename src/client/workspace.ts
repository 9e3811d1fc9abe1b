import { PawlError } from '../model/errors.ts'
import { randomName } from '../model/names.ts'
import { parseSize } from '../model/units.ts'
import type { Preserved } from '../protocol/api.ts'
import {
  type Applied,
  type Blame,
  type Change,
  type ChangeStat,
  type Committed,
  type EngineName,
  type Forward,
  type Hunk,
  type HunkChoice,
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
import type { Approval, Attempt, Exported, Removal } from '../protocol/record.ts'
import type { Input } from '../protocol/requests.ts'
import { WorkspaceArtifacts } from './artifacts.ts'
import { Attachment } from './attachment.ts'
import { Comments } from './comments.ts'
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

/** Conditions that an apply or a commit must meet. Both also refuse while a reviewer's rejection is in force. */
export interface Conditions {
  /** Checks that must be fresh. */
  require?: string[] | undefined
  approved?: boolean | undefined
  /** The `state` of the report that you read. The call is refused if the files have changed since. */
  state?: string | undefined
}

/** Which pending changes to apply or discard, by default all. */
export interface Selection {
  paths?: string[]
  /** Only these, from `hunks()`. An empty list selects nothing. */
  hunks?: HunkChoice[] | undefined
}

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
  policy?: Record<string, unknown> | undefined
  /** If false, `setup:` and `services:` do not run until the workspace is first used. */
  start?: boolean | undefined
  /** The engine that runs the workspace, by default the one in the policy. A fork has its parent's engine. */
  engine?: EngineName | undefined
  /** The image for a virtual machine. Setting it implies the `vm` engine. */
  image?: string | undefined
}

/** What a diff compares, by default the pending changes. Paths are absolute, or relative to the project. */
export interface DiffOptions {
  /** A checkpoint, another workspace as it is now, or `WORKSPACE:CHECKPOINT`. */
  from?: Reference | Workspace | undefined
  to?: Reference | Workspace | undefined
  /** Shows what this one step changed. Use it instead of `from` and `to`. */
  step?: Reference | undefined
  paths?: string[] | undefined
}

/** A workspace. Most methods do the same as the CLI verb of the same name. */
export class Workspace extends Evidence {
  /** Where commands start, and what paths are relative to. */
  readonly directory: string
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

  /**
   * Attaches to a step's command, by default the latest that is still running. Without `offset`, the output begins with
   * the terminal's current screen, or with the first byte if there is no terminal.
   */
  attach(step: Reference = LATEST, options: { offset?: number | undefined } = {}): Promise<Attachment> {
    return Attachment.open(this.#link, stepPath(step), options.offset)
  }

  wait(step: Reference, options: { signal?: AbortSignal } = {}): Promise<Step> {
    return waitFor(this.#link, step, options.signal)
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

  pause(): Promise<Transition> {
    return this.#link.post('pause')
  }

  resume(): Promise<Transition> {
    return this.#link.post('resume', { ambient: this.#link.connection.ambient })
  }

  /**
   * Sets the workspace's CPU and memory limits. `memory` is a number of bytes, or a size such as `2GiB`. Null resets a
   * limit to the one in the policy.
   */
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

  /** Runs `setup:` from pawl.yaml again, even if it has already run. */
  setup(): Promise<{ notices: Notice[] }> {
    return this.#link.post('setup', { ambient: this.#link.connection.ambient })
  }

  status(): Promise<Status> {
    return this.#link.get('status')
  }

  /** Returns the changes as a patch that `git apply` accepts. */
  async diff(options: DiffOptions = {}): Promise<Buffer> {
    return (await this.#link.connection.bytes(`POST ${this.#link.base}/diff`, diffQuery(options))).bytes
  }

  /** Returns the same changes as `diff`, as a list. */
  changes(options: DiffOptions = {}): Promise<Change[]> {
    return this.#link.post('diff', { ...diffQuery(options), format: 'changes' }) as Promise<Change[]>
  }

  /** Returns the files of the same patch as `diff`, with how many lines each gained and lost. */
  diffStat(options: DiffOptions = {}): Promise<ChangeStat[]> {
    return this.#link.post('diff', { ...diffQuery(options), format: 'stat' }) as Promise<ChangeStat[]>
  }

  /** Lists the pending changes as hunks. Give some of them to `apply` or `discard`, with the same `paths`. */
  hunks(options: { paths?: string[] } = {}): Promise<Hunk[]> {
    return this.#link.post('hunks', options)
  }

  /** Finds the steps and prompts that made a file's pending change, and each of its hunks. */
  blame(path: string): Promise<Blame> {
    return this.#link.post('blame', { path })
  }

  checkpoint(name: string, options: { delete?: boolean | undefined } = {}): Promise<Named> {
    if (!options.delete) return this.#link.post('checkpoints', { name })
    return this.#link.delete(`checkpoints/${segment('checkpoint', name)}`)
  }

  /** Takes back a step, by default the latest change. `{ turn: true }` takes back an agent's latest turn. */
  undo(step?: Reference | { turn: true }): Promise<Moved> {
    return this.#link.post('undo', typeof step === 'object' ? step : { step: step?.toString() })
  }

  /**
   * Restores the workspace, or only `paths`, to a checkpoint. A virtual machine also gets back the checkpoint's memory,
   * if it has any, unless `paths` or `filesOnly` is given.
   */
  restore(
    checkpoint: Reference,
    options: { paths?: string[]; filesOnly?: boolean | undefined } = {},
  ): Promise<Restored> {
    return this.#link.post('restore', { checkpoint: String(checkpoint), ...options })
  }

  discard(options: Selection = {}): Promise<Moved> {
    return this.#link.post('discard', { ...options, hunks: choicesOf(options) })
  }

  sync(options: { markers?: boolean | undefined } = {}): Promise<Moved> {
    return this.#link.post('sync', options)
  }

  apply(
    options: Conditions & Selection & { dryRun?: boolean | undefined; force?: boolean | undefined } = {},
  ): Promise<Applied> {
    return this.#link.post('apply', { ...options, hunks: choicesOf(options) })
  }

  commit(
    options: Conditions & {
      message?: string | undefined
      branch?: string | undefined
      push?: boolean | undefined
    } = {},
  ): Promise<Committed> {
    // Send the environment, because Git's identity and signing settings depend on it.
    return this.#link.post('commit', { ...options, env: this.#link.connection.ambient })
  }

  /**
   * Records a reviewer's approval or rejection of a checkpoint, by default the current one. The verdict holds as long
   * as the files are the same as at that checkpoint.
   */
  approve(
    options: Pick<Conditions, 'state'> & {
      checkpoint?: Reference | undefined
      reject?: boolean | undefined
      comment?: string | undefined
    } = {},
  ): Promise<Approval> {
    return this.#link.post('approvals', { ...options, checkpoint: options.checkpoint?.toString() })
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

  processes(): Promise<ProcessInfo[]> {
    return this.#link.get('processes')
  }

  /**
   * Forwards a port on the host's loopback to `port` in the workspace, until the workspace stops. A `hostPort` of 0
   * takes any free port.
   */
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

/** Leaves out the text of each hunk, which the daemon does not need. */
function choicesOf({ hunks }: Selection): HunkChoice[] | undefined {
  return hunks?.map(({ path, pathBase64, header, version, edited }) => ({ path, pathBase64, header, version, edited }))
}

/** @internal */
export function diffQuery({ from, to, step, paths }: DiffOptions): Input<'POST /workspaces/:workspace/diff'> {
  const name = (end: DiffOptions['from']): string | undefined =>
    end instanceof Workspace ? `${end.name}:` : end?.toString()
  return { from: name(from), to: name(to), step: step?.toString(), paths }
}
