import type {
  Applied,
  Blame,
  Change,
  ChangeStat,
  Committed,
  Hunk,
  HunkChoice,
  Moved,
  Named,
  Restored,
  Status,
  WorkspaceInfo,
} from '../protocol/api.ts'
import type { Preflight } from '../protocol/preflight.ts'
import type { Approval } from '../protocol/record.ts'
import type { Input } from '../protocol/requests.ts'
import { Conflicts } from './conflicts.ts'
import { type Connection, segment } from './connection.ts'
import { Evidence, type Reference } from './evidence.ts'
import { Link } from './link.ts'
import type { Workspace } from './workspace.ts'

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

/** What a diff compares, by default the pending changes. Paths are absolute, or relative to the project. */
export interface DiffOptions {
  /** A checkpoint, another workspace as it is now, or `WORKSPACE:CHECKPOINT`. */
  from?: Reference | Workspace | undefined
  to?: Reference | Workspace | undefined
  /** Shows what this one step changed. Use it instead of `from` and `to`. */
  step?: Reference | undefined
  paths?: string[] | undefined
}

/** The methods of a workspace that show its changes, take them back and deliver them. */
export class Changes extends Evidence {
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo) {
    super(connection, info)
    this.#link = new Link(connection, info)
  }

  get conflicts(): Conflicts {
    return new Conflicts(this.#link)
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

  sync(options: { markers?: boolean | undefined; branch?: string | undefined } = {}): Promise<Moved> {
    return this.#link.post('sync', options)
  }

  /** Says what an apply would run into: a rejection, conflicts and changes that are held back. */
  preflight(): Promise<Preflight> {
    return this.#link.get('preflight')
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
      /** As in `Ada Lovelace <ada@example.com>`. */
      author?: string | undefined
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
}

/** Leaves out the text of each hunk, which the daemon does not need. */
function choicesOf({ hunks }: Selection): HunkChoice[] | undefined {
  return hunks?.map(({ path, pathBase64, header, version, edited }) => ({ path, pathBase64, header, version, edited }))
}

/** @internal */
export function diffQuery({ from, to, step, paths }: DiffOptions): Input<'POST /workspaces/:workspace/diff'> {
  const name = (end: DiffOptions['from']): string | undefined =>
    end instanceof Changes ? `${end.name}:` : end?.toString()
  return { from: name(from), to: name(to), step: step?.toString(), paths }
}
