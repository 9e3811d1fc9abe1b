import { definedOnly } from '../model/programs.ts'
import type { NewTask, TaskEnding, TaskInfo } from '../protocol/handoff.ts'
import type { DaemonLink } from './daemon-link.ts'
import { claimWhenFree } from './task-graph.ts'

export interface ClaimOptions {
  /** The task to claim, by default the first that is free. */
  id?: string | undefined
  /** How long the claim lasts: by default half an hour or, in a session, as long as the session. */
  leaseSeconds?: number | undefined
  /** If no task is free, wait for as long as someone else holds a claim whose end could free one. */
  wait?: boolean | undefined
}

export interface Claiming {
  id?: string | undefined
  owner?: string | undefined
  leaseSeconds?: number | undefined
}

/** Where tasks and claims are kept. A call that fails changes nothing. */
export interface Board {
  list(): Promise<TaskInfo[]>
  add(task: NewTask): Promise<TaskInfo>
  /** Claims a task atomically: however many callers race, only one gets each task. */
  claim(claiming: Claiming): Promise<TaskInfo | undefined>
  renew(claiming: Claiming & { id: string }): Promise<TaskInfo>
  end(id: string, ending: TaskEnding, owner: string | undefined): Promise<TaskInfo>
}

export function daemonBoard(daemon: DaemonLink): Board {
  return {
    list: () => daemon.get('tasks'),
    add: (task) => daemon.post('tasks', task),
    claim: async (claiming) => (await daemon.post('claims', { ...claiming, env: definedOnly(process.env) })).task,
    renew: (claiming) => daemon.post('claims/renew', claiming),
    end: (id, ending, owner) => daemon.post('tasks/end', { id, ending, owner, env: definedOnly(process.env) }),
  }
}

/** The task graph in `progress.json`. */
export class Tasks {
  readonly #board: Board
  readonly #owner: string | undefined

  /** @internal */
  constructor(board: Board, owner: string | undefined) {
    this.#board = board
    this.#owner = owner
  }

  list(): Promise<TaskInfo[]> {
    return this.#board.list()
  }

  /**
   * Adds a task. `check` is a shell command that must pass for the task to be done. Adding an identical task again
   * changes nothing.
   */
  add(id: string, options: Omit<NewTask, 'id'> = {}): Promise<TaskInfo> {
    return this.#board.add({ ...options, id })
  }

  /** Claims a task, or returns undefined if none is free. If the task `id` is not free, fails with the reason. */
  claim({ id, leaseSeconds, wait = false }: ClaimOptions = {}): Promise<TaskInfo | undefined> {
    const attempt = (): Promise<TaskInfo | undefined> => this.#board.claim({ id, leaseSeconds, owner: this.#owner })
    return wait ? claimWhenFree(attempt, () => this.list(), id) : attempt()
  }

  /** Extends your claim on a task. Fails if the claim has lapsed, because someone else may have the task by now. */
  renew(id: string, options: Pick<ClaimOptions, 'leaseSeconds'> = {}): Promise<TaskInfo> {
    return this.#board.renew({ ...options, id, owner: this.#owner })
  }

  /** Runs the task's check, and marks the task as done if it passes. Otherwise fails with `check-failed`. */
  done(id: string): Promise<TaskInfo> {
    return this.#board.end(id, 'done', this.#owner)
  }

  /** Gives up the claim on a task, and makes it pending again. */
  release(id: string): Promise<TaskInfo> {
    return this.#board.end(id, 'release', this.#owner)
  }

  fail(id: string): Promise<TaskInfo> {
    return this.#board.end(id, 'fail', this.#owner)
  }

  cancel(id: string): Promise<TaskInfo> {
    return this.#board.end(id, 'cancel', this.#owner)
  }
}
