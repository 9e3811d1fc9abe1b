// A site inside a guest. The SDK and the checks run on this machine, so what pawl has acknowledged outlasts a cut.
import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { createServer, connect as dial } from 'node:net'
import { join } from 'node:path'
import { pipeline } from 'node:stream'
import { connect } from '../../../dist/index.js'
import { Site } from '../../support/crashes/site.js'
import { quote } from '../support/guest.js'

const ROOT = '/home/user/site'
const ENVIRONMENT = `export HOME=${ROOT}/home PAWL_HOME=${ROOT}/data`

export class GuestSite extends Site {
  project = `${ROOT}/home/app`
  /** A client with a URL sends no variables unless they are named. */
  commandVariables = { HOME: `${ROOT}/home`, PATH: '/usr/bin' }
  #boots = 0
  /** This machine's end of the forwarded socket of the guest's daemon. */
  #socket
  /** Gives the SDK one URL for all boots. With a socket, it would start a daemon here when the guest is off. */
  #relay = createServer((client) => {
    const daemon = dial(this.#socket)
    pipeline(client, daemon, client, () => {})
  })

  constructor(guest) {
    super()
    this.guest = guest
  }

  async open() {
    await this.guest.run(`mkdir -p ${this.project}`)
    this.writeProject()
    this.host('sync')
    await this.#startDaemon()
    await once(this.#relay.listen(0, '127.0.0.1'), 'listening')
    this.pawl = await connect({ url: `http://127.0.0.1:${this.#relay.address().port}` })
    await this.pawl.rules.trust({ project: this.project })
    await this.createWorkspaces()
  }

  async powerOn() {
    await this.guest.boot()
    await this.#startDaemon()
  }

  host(script) {
    return this.#ssh('guest', `sh -ec ${quote(this.#inProject(script))}`)
  }

  /** Starts the CLI in the guest, and gives the `ssh` process. */
  cli(args) {
    return this.guest.spawn(this.#inProject(`exec pawl ${args}`), { stdio: ['ignore', 'pipe', 'pipe'] })
  }

  /** Flushes the user's own edits, as an editor does. `sync` with no paths would flush pawl's files too. */
  flush(directory) {
    this.host(`find ${directory} -exec sync {} +`)
  }

  async close() {
    await this.pawl?.close()
    this.#relay.close()
  }

  async #startDaemon() {
    await this.guest.run(this.#inProject('pawl daemon start'))
    this.#socket = join(this.guest.directory, `daemon-${this.#boots++}.sock`)
    this.#ssh('-O', 'forward', '-L', `${this.#socket}:${ROOT}/data/run/daemon.sock`, 'guest')
  }

  #inProject(script) {
    return `${ENVIRONMENT}; cd ${this.project}; ${script}`
  }

  #ssh(...args) {
    return execFileSync('ssh', ['-F', join(this.guest.directory, 'ssh'), '-l', 'user', ...args], { encoding: 'utf8' })
  }
}
