// A throwaway home, project and PAWL_HOME, driven through the built CLI.
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, onTestFinished } from 'vitest'
import { NO_AWS } from './no-aws.js'

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url))
export const BIN = join(CHECKOUT, 'bin/pawl.cjs')
export const isRoot = process.getuid() === 0

export const REPOSITORY = `git init -qb main
  mkdir lib cache; echo alpha > lib/alpha; echo beta > lib/beta; seq 30 > numbers; echo cache/ > .gitignore
  git add .; git commit -qm first; echo warm > cache/entry`

/** A script that prints every name, type, mode, link target and content below here, apart from Git's own. */
export const FINGERPRINT = `find . -name .git -prune -o -printf '%m %y %p %l\\n' -type f -exec cksum {} + | LC_ALL=C sort`

/** Reasons for `refuses`: the texts of EACCES, ENOENT and EROFS, and pawl's answer to a verb that is not for agents. */
export const DENIED = 'Permission denied'
export const ABSENT = 'No such file or directory'
export const READ_ONLY = 'Read-only file system'
export const USER_ONLY = 'ask the user to run this, outside the workspace'

/** What a shell or a launcher such as `unshare` says of a missing program. In a pipeline, the status does not tell. */
const MISSING_PROGRAM = /: (command )?not found$|failed to (execute|run command)|^env: /m

export class Playground {
  root = realpathSync(mkdtempSync(join(tmpdir(), 'pawl-test-')))
  home = join(this.root, 'home')
  project = join(this.home, 'app')
  bin = BIN
  children = []
  /** What every program is started through. */
  prefix = []

  constructor(setup = REPOSITORY, env = (_root) => ({})) {
    this.env = {
      PATH: `${join(this.root, 'bin')}:${process.env.PATH}`,
      LANG: 'C.UTF-8',
      HOME: this.home,
      PAWL_HOME: join(this.root, 'data'),
      ...NO_AWS,
      ...env(this.root),
    }
    mkdirSync(this.project, { recursive: true })
    onTestFinished(() => this.dispose())
    this.host(`mkdir '${this.root}/bin'; ln -s '${BIN}' '${this.root}/bin/pawl'
      printf '[user]\\nname = Test\\nemail = test@example.invalid\\n[protocol "file"]\\nallow = always\\n' > ~/.gitconfig
      ${setup}`)
  }

  command(program, args) {
    const [first, ...rest] = [...this.prefix, program, ...args]
    return [first, rest]
  }

  exec(program, args, options = {}) {
    const defaults = { cwd: this.project, env: this.env, encoding: 'utf8', timeout: 300_000, maxBuffer: 2 ** 28 }
    const result = spawnSync(...this.command(program, args), { ...defaults, killSignal: 'SIGKILL', ...options })
    if (result.error && result.error.code !== 'EPIPE') throw result.error
    return result
  }

  /** A script that the user runs, outside any workspace. */
  host(script, options = {}) {
    return succeeded(this.exec('sh', ['-ec', script], options), script)
  }

  /** A script in a workspace. */
  inside(script, ...flags) {
    return this.ok('run', ...flags, '--', 'sh', '-ec', script)
  }

  /** Shows commands these parts of the home directory, or all of it. */
  showing(...paths) {
    for (const path of paths) this.ok('rule', 'allow', path)
    return this
  }

  /**
   * Insists that a command in a workspace fails, prints nothing, and gives `reason` (a text or a pattern) on stderr.
   * Several commands run in one step, and each must be refused. A missing program or a failure of pawl is no refusal.
   */
  refuses(commands, reason, ...flags) {
    if (!reason) throw new Error('refuses needs the reason that the command must give')
    const all = [commands].flat()
    const attempt = (command) =>
      `status=0; { said=$( (${command}) 2>&1 >&3 3>&-) || status=$?; } 3>&1; printf '\\0%s\\0%s\\0' $status "$said"`
    const fields = this.inside(all.map(attempt).join('\n'), ...flags).split('\0')
    for (const command of all) {
      const [stdout, status, stderr] = fields.splice(0, 3)
      const context = `${command}\n${stderr}`
      expect(stdout, context).toBe('')
      expect(['0', '127'], context).not.toContain(status)
      expect(stderr, context).not.toMatch(MISSING_PROGRAM)
      expect(stderr, context).toMatch(reason)
    }
  }

  pawl(...args) {
    return this.exec(this.bin, args)
  }

  ok(...args) {
    return succeeded(this.pawl(...args), args.join(' '))
  }

  json(verb, ...args) {
    return JSON.parse(
      ['daemon', 'rule', 'question', 'term', 'token', 'trigger', 'task', 'memory', 'image', 'artifact'].includes(verb)
        ? this.ok(verb, args[0], '--json', ...args.slice(1))
        : this.ok(verb, '--json', ...args),
    )
  }

  /** Gives the error, having checked that it is one clear error and no stack trace. */
  fails(status, ...args) {
    const result = this.pawl(...args)
    expect(result.status, result.stderr).toBe(status)
    expect(result.stderr).toMatch(/^pawl: /m)
    expect(result.stderr).not.toMatch(/^\s+at /m)
    return result.stderr
  }

  pending(...flags) {
    return describe(this.json('status', ...flags).changes)
  }

  /** As `pending`, with scratch too. Everything of a playground lies below the directories that this names. */
  pendingWithScratch() {
    return describe(this.json('diff', '--', ...new Set(['/tmp', tmpdir()])))
  }

  kinds() {
    return this.json('log').map((step) => step.kind)
  }

  start(program, args) {
    const child = spawn(...this.command(program, args), { cwd: this.project, env: this.env })
    const seen = { stdout: '', stderr: '' }
    for (const name of ['stdout', 'stderr'])
      child[name].on('data', (data) => Object.assign(seen, { [name]: seen[name] + data }))
    child.stdin.on('error', () => {})
    this.children.push(child)
    const ended = once(child, 'close').then(([status]) => ({ status, ...seen }))
    return { child, ended, until: (text) => expect.poll(() => seen.stdout).toContain(text) }
  }

  /** Runs `before` in a step, which then waits. `finish` lets it run `after`, and end. */
  async pausedStep(before, after = ':', ...flags) {
    const step = this.start(this.bin, ['run', ...flags, '--', 'sh', '-ec', `${before}; echo paused; read go; ${after}`])
    await step.until('paused\n')
    const finish = async () => {
      step.child.stdin.end('\n')
      return succeeded(await step.ended, after).replace(/^[\s\S]*paused\n/, '')
    }
    return { ...step, finish }
  }

  /** Kills a process of this playground's, and waits until it is gone. */
  async crash(pid) {
    expect(readFileSync(`/proc/${pid}/cmdline`, 'utf8')).toContain(this.root)
    process.kill(pid, 'SIGKILL')
    await expect.poll(() => isAlive(pid)).toBe(false)
  }

  /** For a virtual machine, its QEMU. */
  supervisors() {
    const lines = this.host('grep -laE "^pawl supervisor|qemu.pid" /proc/[0-9]*/cmdline 2> /dev/null || true', {
      cwd: '/',
    }).split('\n')
    const isOurs = (file) => file && commandLine(file).includes(`${this.env.PAWL_HOME}/workspaces/`)
    return lines.filter(isOurs).map((file) => Number(file.split('/')[2]))
  }

  /** The supervisors that have no workspace yet. */
  spares() {
    const isSpare = (pid) => commandLine(`/proc/${pid}/cmdline`).endsWith(`/supervisor.cjs\0${this.env.PAWL_HOME}\0`)
    return readdirSync('/proc').filter(isSpare).map(Number)
  }

  dispose() {
    this.prefix = []
    for (const child of this.children) child.kill('SIGKILL')
    this.exec(BIN, ['daemon', 'stop'], { cwd: '/' })
    this.exec('sh', ['-c', 'chmod -R u+rwX "$1"; rm -rf "$1"', 'sh', this.root], { cwd: '/' })
  }
}

export function describe(changes) {
  return changes.map(({ kind, path, from }) => `${kind} ${from ? `${from} ` : ''}${path}`).sort()
}

export function isAlive(pid) {
  return existsSync(`/proc/${pid}`) && commandLine(`/proc/${pid}/cmdline`) !== ''
}

function commandLine(file) {
  try {
    return readFileSync(file, 'utf8')
  } catch {
    return ''
  }
}

function succeeded(result, what) {
  expect(result.status, `${what}\n${result.stdout}${result.stderr}`).toBe(0)
  return result.stdout
}
