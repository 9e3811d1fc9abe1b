// The commands of a workspace: starting them, starting them again, and keeping their output for late readers.
import { setTimeout } from 'node:timers/promises'
import { PawlError } from '../model/errors.ts'
import type { BytePath } from '../model/paths.ts'
import type { Ending, Launch, Observation, Output, RunRow, SupervisorCalls, Tag } from '../protocol/supervisor.ts'
import type { Command } from './keeper/command.ts'
import type { LateOutput } from './late-output.ts'
import { type AttachedClient, Run } from './run.ts'

const ENDED_KEPT = 8
/** The delay doubles with each failure, and starts afresh after a process that lasted. */
const RESTART_MS = { first: 250, most: 30_000, lasting: 10_000 }

export interface Starter {
  start(launch: Launch, command: Command): Promise<{ pid: number } | Ending>
  /** Kills the processes that a failed attempt left behind, and resolves when the next attempt may start. */
  clear(tag: Tag): Promise<void>
}

export class Runs {
  private readonly root: BytePath
  private readonly starter: Starter
  private readonly current = new Map<Tag, Run>()
  /** Runs that have ended and whose steps are stored, kept for late readers. */
  private readonly past = new Map<Tag, Run>()
  private readonly late = new Map<Tag, LateOutput>()
  private readonly restarting = new Map<Tag, AbortController>()

  constructor(root: BytePath, starter: Starter) {
    this.root = root
    this.starter = starter
    process.on('SIGCHLD', () => {
      for (const run of this.current.values()) run.poll()
    })
  }

  find(tag: Tag): Run | undefined {
    return this.current.get(tag) ?? this.past.get(tag)
  }

  get(tag: Tag): Run {
    const run = this.find(tag)
    if (!run) throw new PawlError('not-found', `step ${tag} is not running`)
    return run
  }

  rows(): RunRow[] {
    return [...[...this.past.values()].filter(({ row }) => row.terminal), ...this.current.values()].map(
      ({ row }) => row,
    )
  }

  /** Whether any running command is set to restart when it fails. */
  get isRestarting(): boolean {
    return this.restarting.size > 0
  }

  stepwise(): Tag[] {
    return [...this.current].flatMap(([tag, run]) => (run.isStepwise ? tag : []))
  }

  async launch(launch: Launch, client: AttachedClient): Promise<ReturnType<SupervisorCalls['launch']>> {
    const { tag, argv, env, cwd, umask } = launch
    const run = new Run(this.root, launch, launch.detached ? undefined : client)
    const start = (): ReturnType<Starter['start']> =>
      this.starter.start(launch, { argv, env, cwd, umask, ...run.wiring })
    this.current.set(tag, run)
    const first = await start()
    if (!('pid' in first)) {
      this.finish(run, first)
      return { problem: first.problem }
    }
    if (!launch.restart) run.closeWiring()
    void (launch.restart ? this.keepUp(run, first.pid, start) : run.follow(first.pid)).then((ending) =>
      this.finish(run, ending),
    )
    return { pid: run.row.pid, hasInput: launch.streams.stdinFile !== undefined }
  }

  /** The runs whose children have printed since they ended. */
  printingLate(): Observation['late'] {
    return [...this.late].flatMap(([tag, late]) => {
      const isOpen = late.catchUp()
      if (!isOpen && late.isEmpty) this.late.delete(tag)
      return late.isEmpty ? [] : { tag, isOpen }
    })
  }

  lateOutput(tag: Tag, wanted: { withEnv?: boolean }): Output {
    return this.late.get(tag)?.output(wanted) ?? { bytes: Buffer.alloc(0), total: 0, cut: 0 }
  }

  forgetLate(tag: Tag): void {
    this.late.delete(tag)
  }

  /** Stops these runs, or all, from restarting. Call it before ending one on purpose. */
  letEnd(tags: Tag[] | undefined): void {
    for (const tag of tags ?? this.restarting.keys()) this.restarting.get(tag)?.abort()
  }

  detachAll(): void {
    for (const run of this.current.values()) run.detach()
  }

  close(tag: Tag): void {
    const run = this.find(tag)
    if (run) run.row.terminal = undefined
    this.trim()
  }

  forget(tag: Tag): void {
    const run = this.current.get(tag)
    this.current.delete(tag)
    if (run && !run.isAttended) this.past.set(tag, run)
    this.trim()
  }

  private finish(run: Run, ending: Ending): void {
    const late = run.finish(ending)
    if (late) this.late.set(run.row.tag, late)
  }

  private trim(): void {
    for (const [old] of [...this.past].filter(([, { row }]) => !row.terminal).slice(0, -ENDED_KEPT))
      this.past.delete(old)
  }

  /** Restarts a command, with a growing delay, until it succeeds or `letEnd` is called. */
  private async keepUp(run: Run, pid: number, start: () => ReturnType<Starter['start']>): Promise<Ending> {
    const { tag } = run.row
    const controller = new AbortController()
    const { signal } = controller
    const aborted = new Promise((resolve) => signal.addEventListener('abort', resolve))
    this.restarting.set(tag, controller)
    let attempt: { pid: number } | Ending = { pid }
    for (let delay = RESTART_MS.first; ; delay = Math.min(2 * delay, RESTART_MS.most)) {
      const began = Date.now()
      const ending: Ending = 'pid' in attempt ? await run.follow(attempt.pid) : attempt
      if (Date.now() - began > RESTART_MS.lasting) delay = RESTART_MS.first
      if (ending.code !== 0 && !signal.aborted) {
        run.row.restarts++
        run.remark(`${ending.problem ?? `exit ${ending.code}`}; starting again in ${delay / 1000}s`)
        const cleared = setTimeout(delay, undefined, { signal }).then(() => this.starter.clear(tag))
        await Promise.race([cleared.catch(() => controller.abort()), aborted])
      }
      if (ending.code === 0 || signal.aborted) {
        this.restarting.delete(tag)
        return ending
      }
      attempt = await start()
    }
  }
}
