// Long-running programs of a test cluster. They outlive single tests, so whoever starts one stops it.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { vi } from 'vitest'

/** As `expect.poll`, which a hook cannot use. */
export const until = (check) => vi.waitUntil(check, { timeout: 60_000, interval: 20 })

/** A program that can be killed and started again. `isReady` gets what it has printed since it started. */
export class Restartable {
  child = undefined
  /** All that it has written to stderr, over all its starts. */
  log = ''

  constructor(command, env, isReady) {
    Object.assign(this, { command, env, isReady })
  }

  get isRunning() {
    return this.child?.exitCode === null && this.child.signalCode === null
  }

  async start() {
    const [program, ...args] = this.command
    let printed = ''
    this.child = spawn(program, args, { cwd: '/', env: this.env, stdio: ['ignore', 'pipe', 'pipe'] })
    this.child.stdout.on('data', (data) => (printed += data))
    this.child.stderr.on('data', (data) => (this.log += data))
    await until(async () => !this.isRunning || (await this.isReady(printed)))
    if (!this.isRunning) throw new Error(`${this.command.join(' ')} has ended:\n${printed}${this.log}`)
  }

  async stop(signal = 'SIGTERM') {
    if (this.isRunning) await Promise.all([once(this.child, 'exit'), this.child.kill(signal)])
  }

  kill() {
    return this.stop('SIGKILL')
  }
}
