// Starts a worker's watchdog. Supervisors and virtual machines outlive their daemon, but in a cluster they must not
// outlive its lease. So a process of its own kills them when the lease runs out, even if the worker is dead or hangs.
import { spawn } from 'node:child_process'
import type { Writable } from 'node:stream'
import { programPath, withoutNodeSettings } from '../../model/programs.ts'

export class Watchdog {
  /** Resolves if the watchdog has ended. Nothing would then stop the commands, so the worker must leave. */
  readonly ended: Promise<void>
  private readonly input: Writable

  constructor(directory: string) {
    const child = spawn(process.execPath, [programPath('watchdog'), directory], {
      cwd: '/',
      // A signal to the worker's process group must not reach it.
      detached: true,
      stdio: ['pipe', 'ignore', 'inherit'],
      env: withoutNodeSettings({ PATH: process.env.PATH, LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH }),
    })
    // A write fails only if the watchdog has ended, which `ended` reports.
    this.input = child.stdin.on('error', () => undefined)
    this.ended = new Promise((resolve) => child.once('exit', () => resolve()).once('error', () => resolve()))
  }

  /** Lets the home's processes run for so long from now. The deadline is sent by the machine's monotonic clock. */
  allow(ms: number): void {
    this.input.write(`${monotonicMs() + ms}\n`)
  }
}

export function monotonicMs(): number {
  return Number(process.hrtime.bigint() / 1_000_000n)
}
