import type { NewTask, TaskEnding, TaskInfo } from '../protocol/handoff.ts'
import type { DaemonLink } from './daemon-link.ts'
import { claimWhenFree } from './task-graph.ts'

export interface ClaimOptions {
  /** By default the first task that is free. */
  id?: string | undefined
  /** By default half an hour. In a session, for as long as that lasts. */
  leaseSeconds?: number | undefined
  /** Wait for as long as another's claim may yet free a task. */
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
  /** Of any number of callers, one gets each task. */
  claim(claiming: Claiming): Promise<TaskInfo | undefined>
  renew(claiming: Claiming & { id: string }): Promise<TaskInfo>
  end(id: string, ending: TaskEnding, owner: string | undefined): Promise<TaskInfo>
}

export function daemonBoard(daemon: DaemonLink): Board {
  return {
    list: () => daemon.call('tasks'),
    add: (task) => daemon.call('tasks', task),
    claim: async (claiming) =>
      (await daemon.call<{ task?: TaskInfo }>('claims', { ...claiming, env: process.env })).task,
    renew: (claiming) => daemon.call('claims/renew', claiming),
    end: (id, ending, owner) => daemon.call('tasks/end', { id, ending, owner, env: process.env }),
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

  /** `check` is a line for the shell. Adding the very same task again changes nothing. */
  add(id: string, options: Omit<NewTask, 'id'> = {}): Promise<TaskInfo> {
    return this.#board.add({ ...options, id })
  }

  /** Undefined if no task is free. A task that was named and is not free fails with the reason. */
  claim({ id, leaseSeconds, wait = false }: ClaimOptions = {}): Promise<TaskInfo | undefined> {
    const attempt = (): Promise<TaskInfo | undefined> => this.#board.claim({ id, leaseSeconds, owner: this.#owner })
    return wait ? claimWhenFree(attempt, () => this.list(), id) : attempt()
  }

  /** Fails if the claim has lapsed, after which another may have the task. */
  renew(id: string, options: Pick<ClaimOptions, 'leaseSeconds'> = {}): Promise<TaskInfo> {
    return this.#board.renew({ ...options, id, owner: this.#owner })
  }

  /** Runs its check first, and fails with `check-failed` unless that passes. */
  done(id: string): Promise<TaskInfo> {
    return this.#board.end(id, 'done', this.#owner)
  }

  /** Makes it pending again. */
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
