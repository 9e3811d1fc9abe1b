import type { Moved } from '../../protocol/api.ts'
import type { NewTask, TaskEnding, TaskInfo } from '../../protocol/handoff.ts'
import type { Link } from '../link.ts'

export interface Lease {
  /** The name on the claim. By default the session, or the caller. */
  owner?: string | undefined
  /** By default half an hour, or for as long as the session lasts. */
  leaseSeconds?: number | undefined
}

/** The task graph in `.agent/progress.json`. */
export class Tasks {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  list(): Promise<TaskInfo[]> {
    return this.#link.get('tasks')
  }

  /** Adds a task. Its `check` is a shell line or the name of a check, and `after` lists the tasks that come first. */
  add(task: NewTask): Promise<TaskInfo> {
    return this.#link.post('tasks', task)
  }

  /**
   * Claims the task `id`, by default the next that is free. Resolves to undefined if none is. With `wait`, it waits for
   * as long as another's claim may yet free one.
   */
  async claim(
    options: Lease & { id?: string | undefined; wait?: boolean | undefined } = {},
  ): Promise<TaskInfo | undefined> {
    return (await this.#link.post('claims', { ...options, ...this.#link.checking() })).task
  }

  /** Makes your claim last longer. */
  renew(id: string, options: Lease = {}): Promise<TaskInfo> {
    return this.#link.post('claims/renew', { id, ...options })
  }

  /** Ends work on a task. `done` runs its check first, and fails with the code `check-failed` unless that passes. */
  end(id: string, ending: TaskEnding, options: Pick<Lease, 'owner'> = {}): Promise<TaskInfo> {
    return this.#link.post('tasks/end', { id, ending, ...options, ...this.#link.checking() })
  }

  /** Replaces a damaged progress.json with its last good version. */
  recover(): Promise<Moved> {
    return this.#link.post('tasks/recover')
  }
}
