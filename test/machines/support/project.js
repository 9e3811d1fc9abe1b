// A project and a PAWL_HOME in a guest. Node takes seconds to start there, so most calls come from the SDK on this side,
// through the daemon's socket, which SSH forwards.
import { afterAll, beforeAll, expect } from 'vitest'
import { connect } from '../../../dist/index.js'
import { REPOSITORY } from '../../support/playground.ts'
import { quote } from './guest.js'

export const USUAL_HOME = '/home/user/.local/share/pawl'

export class Project {
  /** The SDK's client, and the workspace `default`. `open` sets them. */
  pawl
  workspace

  constructor(guest, { path = '/home/user/app', pawlHome = USUAL_HOME } = {}) {
    this.guest = guest
    this.path = path
    this.pawlHome = pawlHome
  }

  /** A script that the user runs in the project, outside any workspace. */
  host(script) {
    return this.guest.run(`export PAWL_HOME=${quote(this.pawlHome)}; cd ${quote(this.path)}\n${script}`)
  }

  /** A script that must succeed in a workspace. Gives what it printed. */
  async inside(script, workspace = this.workspace) {
    const { exitCode, stdout, stderr } = await this.attempt(script, { workspace })
    expect(exitCode, `${script}\n${stderr}`).toBe(0)
    return stdout
  }

  /** Runs a script in a workspace, with the variables of the user's login and the options of the SDK's `exec`. */
  attempt(script, { workspace = this.workspace, ...options } = {}) {
    return workspace.exec(['sh', '-ec', script], { env: this.env, ...options })
  }

  async pending(workspace = this.workspace) {
    return (await workspace.changes()).map(({ kind, path }) => `${kind} ${path}`).sort()
  }

  async create() {
    await this.guest.run(`mkdir -p ${quote(this.path)}`)
    await this.host(REPOSITORY)
  }

  /** Connects to the daemon, which must be running. */
  async open() {
    const variables = (await this.host('env -0')).split('\0').filter(Boolean)
    this.env = Object.fromEntries(variables.map((variable) => variable.split(/=(.*)/s, 2)))
    this.pawl = await connect({ url: await this.guest.forward(`${this.pawlHome}/run/daemon.sock`) })
    this.workspace = await this.pawl.workspaces.open({ project: this.path })
  }
}

/**
 * Gives the tests of a `describe` a new repository, with a daemon that the installed CLI started. The result's `project`
 * is set by then. `prepare` runs first, and `populate` once the repository exists.
 */
export function withProject(machine, { prepare, populate = ':', ...places } = {}) {
  const current = { project: undefined }
  const usual = machine.filesystem
  beforeAll(async () => {
    await prepare?.(machine.guest)
    const project = new Project(machine.guest, places)
    await project.create()
    await project.host(`${populate}\npawl daemon start`)
    current.project = project
    await project.open()
    const types = await project.host('findmnt -no FSTYPE -T .; findmnt -no FSTYPE -T "$PAWL_HOME"')
    const [own, store] = types.split('\n')
    machine.filesystem = own === store ? own : `${own}, PAWL_HOME on ${store}`
  })
  afterAll(async () => {
    machine.filesystem = usual
    await current.project?.pawl?.close()
    await current.project?.host('pawl daemon stop')
  })
  return current
}
