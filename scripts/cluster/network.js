// The network of a local cluster: a bridge in namespaces of its own, with no route to anywhere else.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createServer } from 'node:net'
import { fileURLToPath } from 'node:url'
import { promisify } from 'node:util'

const SUBNET = '10.77.0'
/** The bridge's address, where PostgreSQL, S3 and Nomad's server listen. */
export const HUB = `${SUBNET}.1`
export const addressOf = (machine) => `${SUBNET}.${10 + machine}`

/** Runs a program as a user other than root. PostgreSQL refuses root, and as root Nomad would rearrange the host's cgroups. */
export const AS_USER = ['unshare', `--map-user=${process.getuid() || 1}`, `--map-group=${process.getgid() || 1}`]
/** Ends a program when the launcher ends, however that happens. */
export const TIED = ['setpriv', '--pdeathsig', 'KILL']

const SET_UP = `ip link set lo up; ip link add name hub type bridge
  ip address add ${HUB}/24 dev hub; ip link set hub up; exec "$@"`

export class Network {
  listeners = []

  constructor(env) {
    this.env = env
  }

  async start() {
    const relay = fileURLToPath(new URL('relay.js', import.meta.url))
    const args = ['--map-root-user', '--net', 'sh', '-ec', SET_UP, 'sh', process.execPath, relay]
    this.relay = spawn('unshare', args, { cwd: '/', env: this.env, detached: true, stdio: ['ignore', 2, 2, 'ipc'] })
    const [said] = await Promise.race([once(this.relay, 'message'), once(this.relay, 'exit')])
    if (said !== 'ready') throw new Error('cannot make a network namespace with a bridge; `pawl doctor` may say why')
    /** What a command starts with to run inside, as the namespace's root. */
    this.enter = ['nsenter', `--target=${this.relay.pid}`, '--user', '--net', '--preserve-credentials']
  }

  /** Runs a command inside, and gives its output. */
  async run(command, env = {}) {
    const [program, ...args] = [...this.enter, ...command]
    const running = promisify(execFile)(program, args, { cwd: '/', env: { ...this.env, ...env } })
    running.child.stdin.end()
    return (await running).stdout
  }

  /** Takes a free port of the host's loopback, and leads it to the same port inside. */
  async expose() {
    const server = createServer({ pauseOnConnect: true }, (socket) =>
      this.relay.send(server.address().port, socket, (error) => error && socket.destroy()),
    )
    this.listeners.push(server)
    await once(server.listen(0, '127.0.0.1'), 'listening')
    return server.address().port
  }

  stop() {
    for (const server of this.listeners) server.close()
    this.relay?.kill('SIGKILL')
  }
}
