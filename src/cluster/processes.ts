// A scheduler for one machine, which runs each worker as a process. Gateways share the jobs through a directory.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, readlinkSync, rmSync, symlinkSync } from 'node:fs'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { PawlError, tolerate, VANISHED } from '../model/errors.ts'
import { withoutNodeSettings } from '../model/programs.ts'
import type { ClusterFile } from './file.ts'
import { workerCommand, workerVariables } from './job.ts'
import type { Job, Scheduler } from './scheduler.ts'

const POLL_MS = 250

export class ProcessScheduler implements Scheduler {
  private readonly cluster: ClusterFile
  /** Holds a symbolic link for each job, whose target is the worker's process id. */
  private readonly jobs: string

  constructor(cluster: ClusterFile) {
    this.cluster = cluster
    this.jobs = join(cluster.workers.directory, 'jobs')
  }

  async start(id: string): Promise<void> {
    if (this.pidOf(id) !== undefined) return
    const { directory } = this.cluster.workers
    const { program, args } = workerCommand(this.cluster)
    const place = { job: id, machine: hostname(), host: '127.0.0.1', port: '0', directory: join(directory, id) }
    try {
      mkdirSync(this.jobs, { recursive: true, mode: 0o700 })
      const log = openSync(join(directory, 'workers.log'), 'a', 0o600)
      const env = { ...withoutNodeSettings(process.env), ...workerVariables(place) }
      // The last argument lets `isRunning` tell the worker from a later process with its id.
      const child = spawn(program, [...args, id], { cwd: '/', env, detached: true, stdio: ['ignore', log, log] })
      closeSync(log)
      child.unref()
      if (child.pid) symlinkSync(String(child.pid), join(this.jobs, id))
      await once(child, 'spawn')
    } catch (cause) {
      throw new PawlError('unavailable', `cannot start a worker: ${(cause as Error).message}`, { cause })
    }
  }

  async stop(id: string): Promise<void> {
    const pid = this.pidOf(id)
    if (pid !== undefined && isRunning(pid, id)) tolerate(['ESRCH'], () => process.kill(pid, 'SIGTERM'))
    rmSync(join(this.jobs, id), { force: true })
  }

  async list(): Promise<Job[]> {
    return (tolerate(VANISHED, () => readdirSync(this.jobs)) ?? []).flatMap((id): Job[] => {
      const pid = this.pidOf(id)
      return pid === undefined ? [] : [{ id, state: isRunning(pid, id) ? 'running' : 'ended' }]
    })
  }

  watch(report: (jobs: Job[]) => void, signal: AbortSignal): void {
    let reported: string | undefined
    const look = async (): Promise<void> => {
      // A failure to read the directory is tried again at the next look.
      const jobs = await this.list().catch(() => undefined)
      if (signal.aborted) return
      setTimeout(look, POLL_MS).unref()
      if (!jobs || JSON.stringify(jobs) === reported) return
      reported = JSON.stringify(jobs)
      report(jobs)
    }
    void look()
  }

  private pidOf(id: string): number | undefined {
    return tolerate(VANISHED, () => Number(readlinkSync(join(this.jobs, id))))
  }
}

function isRunning(pid: number, id: string): boolean {
  const commandLine = tolerate([...VANISHED, 'EACCES'], () => readFileSync(`/proc/${pid}/cmdline`, 'utf8'))
  return commandLine?.split('\0').includes(id) ?? false
}
