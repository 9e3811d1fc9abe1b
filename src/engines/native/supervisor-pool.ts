// Starts supervisor processes, and keeps a spare one. Most of a supervisor's start-up time is Node's, which the spare
// has already spent.
import { type ChildProcess, spawn } from 'node:child_process'
import { closeSync, existsSync, openSync, readFileSync, renameSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { statusOf } from '../../linux/processes/processes.ts'
import type { Assignment, Startup } from '../../protocol/supervisor.ts'
import { supervisorCommand } from './user-namespace.ts'

/** The delay before starting a spare, so that it does not compete for CPU with the new workspace's first command. */
const SPARE_AFTER_MS = 250
const SPARE_KEPT_MS = 10 * 60_000

class SupervisorProcess {
  private readonly child: ChildProcess
  private readonly startup: Promise<Startup>
  private logFile: string

  constructor(home: string, logFile: string) {
    this.logFile = logFile
    const [program, ...words] = supervisorCommand(home)
    const log = openSync(logFile, 'w')
    const child = spawn(program, words, {
      cwd: '/',
      detached: true,
      stdio: ['pipe', 'pipe', log],
      // Pass on almost no variables, to keep the caller's secrets away from the workspace.
      env: { PATH: process.env.PATH, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH },
    })
    closeSync(log)
    child.unref()
    // A supervisor that has died is reported through `startup`.
    child.stdin?.on('error', () => undefined)
    this.child = child
    this.startup = new Promise((resolve) => {
      child.stdout?.once('data', (line: Buffer) => {
        resolve(parseStartup(line.toString()))
        child.stdout?.destroy()
      })
      child.once('error', (error) => resolve({ ready: false, message: error.message }))
      child.once('close', () => resolve({ ready: false, message: this.lastWords() || 'the supervisor ended' }))
    })
  }

  /** Moves the log file to `to`. False if the process has ended or was stopped, or if the move fails. */
  moveLog(to: string): boolean {
    if (this.child.exitCode !== null || this.child.signalCode !== null) return false
    if (statusOf(`/proc/${this.child.pid}`)?.stopped) return false
    try {
      renameSync(this.logFile, to)
    } catch {
      return false
    }
    this.logFile = to
    return true
  }

  assign(assignment: Assignment): Promise<Startup> {
    this.child.stdin?.end(JSON.stringify(assignment))
    return this.startup
  }

  /** Kills an unused spare. A spare also ends by itself when the daemon does. */
  dismiss(): void {
    this.child.kill('SIGKILL')
    rmSync(this.logFile, { force: true })
  }

  private lastWords(): string | undefined {
    return existsSync(this.logFile) ? readFileSync(this.logFile, 'utf8').trim().split('\n')[0] : undefined
  }
}

function parseStartup(line: string): Startup {
  try {
    return JSON.parse(line) as Startup
  } catch {
    return { ready: false, message: `the supervisor said ${JSON.stringify(line.slice(0, 200))}` }
  }
}

function logOf({ directory }: Assignment): string {
  return join(directory, 'supervisor.log')
}

export function startAfresh(home: string, assignment: Assignment): Promise<Startup> {
  return new SupervisorProcess(home, logOf(assignment)).assign(assignment)
}

/** Keeps one spare once the daemon has started two supervisors lately, so a user with one workspace pays for none. */
export class SupervisorPool {
  private spare: SupervisorProcess | undefined
  private lastStart = Number.NEGATIVE_INFINITY
  private timer: NodeJS.Timeout | undefined

  async start(home: string, assignment: Assignment): Promise<Startup> {
    const spare = this.spare?.moveLog(logOf(assignment)) ? this.spare : this.spare?.dismiss()
    this.spare = undefined
    const isBusy = performance.now() - this.lastStart < SPARE_KEPT_MS
    this.lastStart = performance.now()
    let startup = await spare?.assign(assignment)
    // A spare may have broken while it waited, so its failure says nothing about this workspace. Try a new process.
    if (!startup?.ready) startup = await startAfresh(home, assignment)
    if (isBusy && startup.ready) this.after(SPARE_AFTER_MS, () => this.keepSpare(home))
    return startup
  }

  /** Starts a spare, which waits until it is used. */
  startSpare(home: string): void {
    try {
      this.spare ??= new SupervisorProcess(home, join(home, 'run/spare.log'))
    } catch {
      // The next start runs into the same error, and reports it.
    }
  }

  private keepSpare(home: string): void {
    this.startSpare(home)
    this.after(SPARE_KEPT_MS, () => {
      this.spare?.dismiss()
      this.spare = undefined
    })
  }

  private after(ms: number, action: () => void): void {
    clearTimeout(this.timer)
    this.timer = setTimeout(action, ms).unref()
  }
}
