// What a gateway needs of the system that places workers on machines.

export interface Job {
  /** The id that `start` was given. */
  id: string
  /** A job is `pending` while no machine has room for it, and `ended` once its worker has exited or is lost. */
  state: 'pending' | 'running' | 'ended'
}

/**
 * Runs one worker for each job. Every gateway of a cluster sees the same jobs. A call fails with `unavailable` while the
 * scheduler is away, and can be repeated.
 */
export interface Scheduler {
  /**
   * Asks for a worker, and does not wait for it. `id` is new, and has only letters, digits and hyphens. A worker that
   * exits is not restarted, but a job whose machine is drained or lost may run once more on another.
   */
  start(id: string): Promise<void>
  /** Sends the worker SIGTERM, and forgets the job. It does not wait for the exit, and an unknown job is no error. */
  stop(id: string): Promise<void>
  /** The jobs that were started and not stopped. */
  list(): Promise<Job[]>
  /** Reports the jobs now and after each change, until `signal` aborts. It outlasts the scheduler's absence. */
  watch(report: (jobs: Job[]) => void, signal: AbortSignal): void
}
