// A Debian guest under QEMU, driven over SSH, so that its user has a real login session.
import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { image } from './image.js'
import { qemuCommand } from './qemu.js'

const READY = 'guest is ready'
const PATIENCE_MS = 900_000
const DEFAULTS = { suite: 'trixie', arch: 'amd64', cpus: 1, memory: '2G', disks: [], share: false, kernelArguments: '' }

export class Guest {
  /** Holds the disks, the SSH settings and the directory `share`. */
  directory = mkdtempSync(join(tmpdir(), 'pawl-guest-'))
  /** What the serial console has printed since the last boot began. */
  console = ''
  #qemu
  #closed

  /**
   * Boots a new guest. Besides `DEFAULTS` there is the option `packages`, for more Debian packages. Each name in `disks`
   * is an empty disk, /dev/disk/by-id/virtio-NAME. `share` offers the host's `DIRECTORY/share` as the 9p tag `share`.
   */
  static async start(options = {}) {
    const guest = new Guest({ ...DEFAULTS, ...options, image: await image(options) })
    await guest.boot().catch(async (error) => {
      await guest.dispose()
      throw error
    })
    return guest
  }

  constructor(options) {
    this.options = options
    const create = (...args) =>
      execFileSync('qemu-img', ['create', '-q', '-f', 'qcow2', ...args], { cwd: this.directory })
    create('-F', 'raw', '-b', join(options.image, 'disk'), 'root.qcow2')
    for (const name of options.disks) create(`${name}.qcow2`, '4G')
    mkdirSync(join(this.directory, 'share'))
  }

  /** Turns the power on, with the disks as they were left, and waits until the guest accepts logins. */
  async boot() {
    const port = await freePort()
    writeFileSync(join(this.directory, 'ssh'), sshSettings(this.directory, this.options.image, port))
    const command = ['--pdeathsig', 'KILL', ...qemuCommand({ ...this.options, port })]
    this.#qemu = spawn('setpriv', command, { cwd: this.directory })
    this.#closed = once(this.#qemu, 'close')
    for (const stream of [this.#qemu.stdout, this.#qemu.stderr]) stream.on('data', (data) => (this.console += data))
    await this.#ready()
  }

  /** Has systemd shut the guest down and start it again. Nobody is logged in afterwards. */
  async reboot() {
    const ready = this.#ready()
    await this.attempt('systemctl reboot', { user: 'root' })
    this.#hangUp()
    await ready
  }

  /** Cuts the power: whatever the guest has not written to its disks is lost. */
  async kill() {
    this.#qemu?.kill('SIGKILL')
    await this.#closed
    this.#hangUp()
  }

  async dispose() {
    await this.kill()
    rmSync(this.directory, { recursive: true, force: true })
  }

  /** Starts a script with `sh -e` in the user's home directory, and gives the `ssh` process. */
  spawn(script, { user = 'user', flags = [], ...options } = {}) {
    const args = [...this.#sshFlags(user), ...flags, 'guest', `exec sh -ec ${quote(script)}`]
    return spawn('ssh', args, { timeout: PATIENCE_MS, ...options })
  }

  /** Runs a script, and gives its `status`, `stdout` and `stderr`. */
  async attempt(script, { input, ...options } = {}) {
    const child = this.spawn(script, options)
    const seen = { stdout: '', stderr: '' }
    for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (seen[name] += text))
    child.stdin.on('error', () => {}).end(input)
    const [status] = await once(child, 'close')
    return { status, ...seen }
  }

  /** Runs a script that must succeed, and gives what it printed. */
  async run(script, options) {
    const { status, stdout, stderr } = await this.attempt(script, options)
    if (status !== 0) throw new Error(`exit ${status} from: ${script}\n${stdout}${stderr}`)
    return stdout
  }

  asRoot(script, options) {
    return this.run(script, { ...options, user: 'root' })
  }

  /** Copies the given entries of a host directory, or all of it, into a directory of the guest. */
  copyIn(from, to, { entries = ['.'], user } = {}) {
    const input = execFileSync('tar', ['-cC', from, ...entries], { maxBuffer: 2 ** 30 })
    return this.run(`mkdir -p ${quote(to)}; tar -xoC ${quote(to)}`, { input, user })
  }

  /** Gives a URL that leads to a Unix socket of the user's, until the user logs out. */
  async forward(socket) {
    const address = `127.0.0.1:${await freePort()}`
    execFileSync('ssh', [...this.#sshFlags('user'), '-O', 'forward', '-L', `${address}:${socket}`, 'guest'])
    return `http://${address}`
  }

  /** Ends the user's login session. The next script starts a new one. */
  logOut(user = 'user') {
    spawnSync('ssh', [...this.#sshFlags(user), '-O', 'exit', 'guest'])
  }

  #sshFlags(user) {
    return ['-F', join(this.directory, 'ssh'), '-l', user]
  }

  #hangUp() {
    for (const user of ['user', 'root']) this.logOut(user)
  }

  #ready() {
    this.console = ''
    const { stdout } = this.#qemu
    const fail = (why) => new Error(`the guest ${why}:\n${this.console.slice(-4000)}`)
    let timer
    let look
    return new Promise((resolve, reject) => {
      timer = setTimeout(() => reject(fail('did not boot in time')), PATIENCE_MS)
      look = () => {
        if (this.console.includes(READY)) resolve()
        if (/Kernel panic|emergency mode/.test(this.console)) reject(fail('could not boot'))
      }
      stdout.on('data', look)
      this.#closed.then(() => reject(fail('stopped')), reject)
    }).finally(() => {
      clearTimeout(timer)
      stdout.off('data', look)
    })
  }
}

export function quote(text) {
  return `'${text.replaceAll("'", "'\\''")}'`
}

/** Each user's scripts share one connection, because a login takes seconds under emulation. */
function sshSettings(directory, image, port) {
  return `HostName 127.0.0.1
    Port ${port}
    IdentityFile "${join(image, 'key')}"
    IdentityAgent none
    UserKnownHostsFile /dev/null
    StrictHostKeyChecking no
    BatchMode yes
    LogLevel error
    KexAlgorithms curve25519-sha256
    ControlMaster auto
    ControlPath "${directory}/%r.sock"
    ControlPersist yes\n`
}

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1')
  await once(server, 'listening')
  const { port } = server.address()
  await once(server.close(), 'close')
  return port
}
