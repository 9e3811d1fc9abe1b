// Finds or installs the programs of a local cluster, and keeps them running.
import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { closeSync, existsSync, openSync, readdirSync, readFileSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { condaTool } from '../pinned-tools.js'

export const PATH = `${process.env.PATH}:/usr/sbin:/sbin`
const POSTGRES = '/usr/lib/postgresql'
const PATIENCE_MS = 120_000

function postgresDirectory() {
  const versions = existsSync(POSTGRES) ? readdirSync(POSTGRES).sort((a, b) => b - a) : []
  return versions.map((version) => `${POSTGRES}/${version}/bin`).find((bin) => existsSync(`${bin}/initdb`))
}

export function installPrograms() {
  const has = (name) => spawnSync('sh', ['-c', `command -v ${name}`], { env: { PATH } }).status === 0
  const packages = { ip: 'iproute2', curl: 'curl' }
  const missing = Object.entries(packages).flatMap(([program, name]) => (has(program) ? [] : [name]))
  if (!postgresDirectory()) missing.push('postgresql')
  if (missing.length > 0) {
    if (!has('apt-get')) throw new Error(`a local cluster needs these, by their Debian names: ${missing.join(' ')}`)
    const script =
      'apt-get update -qq; DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"'
    const [program, ...args] = [...(process.getuid() === 0 ? [] : ['sudo']), 'sh', '-ec', script, 'sh', ...missing]
    execFileSync(program, args, { stdio: [0, 2, 2] })
  }
  return { postgres: postgresDirectory(), minio: condaTool('minio'), nomad: condaTool('nomad') }
}

/** Repeats `check` until it gives neither false nor undefined. A failure also means "not yet". */
export async function until(what, check) {
  for (const end = Date.now() + PATIENCE_MS; ; await sleep(100)) {
    const [{ value, reason }] = await Promise.allSettled([(async () => check())()])
    if (value !== undefined && value !== false) return value
    if (Date.now() > end) throw new Error(`gave up waiting for ${what}${reason ? `: ${reason.message}` : ''}`)
  }
}

/** A program that can be stopped and started again. All its output goes to the file `log`. */
export class Service {
  child = undefined

  constructor({ name, command, env, log, isReady, prepare }) {
    Object.assign(this, { name, command, env, log, isReady, prepare })
  }

  get isRunning() {
    return this.child?.exitCode === null && this.child.signalCode === null
  }

  async start() {
    const [[program, ...args], log] = [this.command, openSync(this.log, 'a')]
    // Detached, so that Ctrl-C reaches only the launcher, which stops the programs in order.
    this.child = spawn(program, args, { cwd: '/', env: this.env, detached: true, stdio: ['pipe', log, log] })
    closeSync(log)
    await this.prepare?.(this.child)
    await until(this.name, () => !this.isRunning || this.isReady())
    if (!this.isRunning) throw new Error(`${this.name} has ended:\n${readFileSync(this.log, 'utf8').slice(-2000)}`)
  }

  async stop(signal = 'SIGINT') {
    if (this.isRunning) await Promise.all([once(this.child, 'exit'), this.child.kill(signal)])
  }

  kill() {
    return this.stop('SIGKILL')
  }
}
