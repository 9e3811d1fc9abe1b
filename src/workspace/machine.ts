// The daemon's handle on a workspace's supervisor, and its records of the commands that run there.
import type { Duplex } from 'node:stream'
import type { Lease } from '../egress/index.ts'
import { type Dial, Guest, type Instance, type Root, type SupervisorChannel, type Unstored } from '../engines/index.ts'
import type { Ended } from '../evidence/index.ts'
import type { Env } from '../model/programs.ts'
import type { Gate } from '../model/rules.ts'
import type { Endpoint } from '../policy/hosts.ts'
import type { Notice, Step } from '../protocol/api.ts'
import type { Handlers } from '../protocol/channel.ts'
import type { EffectRow } from '../protocol/effects.ts'
import type { HomePlan } from '../protocol/home-directory.ts'
import type { Stream } from '../protocol/run.ts'
import type { Ending, Observation, OpenCall, SupervisorEvents, Tag } from '../protocol/supervisor.ts'
import { Tunnels } from '../protocol/tunnels.ts'
import type { FileEntry, Key, Tree } from '../tree/tree.ts'

/** Whoever is attached to a running command. */
export interface Client {
  /** Called once the step has started, before any output. */
  started(step: number, notices: Notice[]): void
  isGone(): boolean
  output(stream: Stream, bytes: Buffer): Promise<unknown>
  suspended(): void
  listening?(port: number): void
  browse?(url: string): void
}

export type MachineServices = Pick<Handlers<SupervisorEvents>, 'ask' | 'withdraw' | 'dial' | 'visit' | 'quiet'>

/**
 * The variables of a command that was started from outside the workspace. When one of its descendants asks for a
 * declared check, the check runs with these.
 */
export interface Starter {
  /** The environment that the command received. */
  env: Record<string, string>
  /** The variables of whoever started the command, without those that pawl added. */
  variables: Record<string, string>
}

/** The context in which a step was started, kept for deciding on its processes' requests. */
export interface Origin {
  /**
   * The environment on the host, before any variable was dropped. It names the proxy, the certificates and the SSH
   * agent to use.
   */
  env: Env
  /** The servers that the user's own settings name. Computed on first use. */
  own?: Endpoint[]
  /** The package registries that the user's settings name. Computed on first use. */
  registries?: Endpoint[]
  starter?: Starter | undefined
  /** The environment that the step's command got inside the workspace. */
  inside?: Record<string, string>
  /** The placeholder that the command got for each secret, by the secret's name. */
  placeholders?: Record<string, string> | undefined
  lease?: Lease | undefined
  /** Host patterns of the agent's model provider. They are allowed unless a rule names them. */
  provider?: string[] | undefined
}

/** A command that the supervisor is running, or has run and still holds the output of. */
export interface Running {
  client?: Client | undefined
  ending?: Ending | undefined
  cutOff?: Step['cutOff']
  denied: EffectRow[]
  /** Messages that explain failed connections and reads to the user, since the program sees only an error code. */
  troubles?: Set<string>
  /** The databases and other specially allowed hosts to which the command sent data. */
  sentTo?: Set<string>
  /** The command is a terminal or a service, so the workspace can count as idle while it runs. */
  isLongLived?: boolean | undefined
  /** The command's output is a file's content, and is not stored. */
  isRaw?: boolean | undefined
  hasTerminal?: boolean | undefined
  /** The command is a session, or its work was split into child steps. Its own step then sums up its children. */
  hasParts?: boolean | undefined
  wasSignalled?: boolean | undefined
}

/** A tool call whose step is open. */
export interface Calling extends OpenCall {
  /** The step of the agent's command, in which the call was made. */
  run: Tag
  /** The agent's own id for the call. `by` is its id for the subagent that made the call. */
  id: string
  by: string | undefined
  denied: EffectRow[]
  /** Set once the call is over. The next capture ends the call's step with these details. */
  ending?: Pick<Ended, 'exitCode' | 'cutOff' | 'output'> | undefined
}

/** The daemon's connection to a supervisor, and what it knows of the work there. */
export class Machine {
  readonly instance: Instance
  readonly channel: SupervisorChannel
  /** The same as `instance`, for a virtual machine. */
  readonly guest: Guest | undefined
  readonly roots: Root[]
  /** The tree in the lower layers of the snapshot's overlays, which shows wherever no command has written. */
  readonly floor: Tree
  readonly runs = new Map<Tag, Running>()
  readonly calls = new Map<Tag, Calling>()
  /** Maps each tool call that may still have processes to the step of the agent's command. */
  readonly callers = new Map<Tag, Tag>()
  /** The last capture found no process, none has started since, and the head has everything in the working files. */
  idle = false
  /** Nothing has run since the last full scan. */
  scanned = false
  /** The tracer may have missed changes, so the next capture must be a full scan. */
  unsure = true
  /** A capture has left processes waiting at their next traced call, until `release`. */
  holding = false
  paused = false
  /** When the workspace was last used, in milliseconds since the epoch. */
  usedAt = Date.now()
  /** Called on each use of the workspace, to reset its idle time and to resume it if it is paused. */
  onUse: (() => void) | undefined
  /** How many clients are attached to each step. */
  readonly viewers = new Map<Tag, number>()
  /** The services that were started under this supervisor, by name, whether or not they still run. */
  readonly services = new Map<string, { step: Tag; spec: string }>()
  /** `setup:` has run and `services:` have been started, where the policy has any. */
  provisioned = false
  /** The resource limits that were last requested, as JSON, and the reason if they cannot be enforced. */
  limits: { asked: string; obstacle?: string | undefined } | undefined
  /** The tracer's reports that the daemon has fetched but not stored yet. They stay here if a capture fails. */
  backlog: Pick<Observation, 'touches' | 'effects'> = { touches: [], effects: [] }
  /**
   * Files whose content was stored while their command still ran, and which no checkpoint has yet.
   */
  readonly storedAhead = new Map<Key, FileEntry>()
  /** The files that the last capture had to leave out. Undefined before the first one. */
  unstored: Unstored[] | undefined
  readonly tunnels = new Tunnels('even')
  /** The origin of each step that may still have processes. */
  readonly origins = new Map<Tag, Origin>()
  /** The ended steps whose background processes printed output that the supervisor still held at the last capture. */
  printing: Tag[] = []
  /** When each step last sent data out of the workspace, by `performance.now`. */
  readonly sentAt = new Map<Tag, number>()
  /** The gates that were last sent to the supervisor. `home` is the same for the plan of the home directory. */
  gates: Gate[] | undefined
  home: HomePlan | undefined
  /**
   * Notices about gates that were raised as a side effect of other work, to send with the next command or rule change.
   */
  readonly pendingNotices: Notice[] = []
  /** Effects that the daemon observed itself, such as connections. The next capture records them. */
  noted: Observation['effects'] = []
  /** The names of the files that `provide` has sent to the supervisor. */
  readonly provided = new Set<string>()

  constructor(dial: Dial, roots: Root[], floor: Tree, services: (machine: Machine) => MachineServices) {
    this.roots = roots
    this.floor = floor
    this.instance = dial({
      output: async ({ tag, stream: name, bytes }) => void (await this.runs.get(tag)?.client?.output(name, bytes)),
      suspended: ({ tag }) => this.runs.get(tag)?.client?.suspended(),
      listening: ({ tag, port }) => this.runOf(tag)?.client?.listening?.(port),
      ...this.tunnels.handlers,
      ...services(this),
    })
    this.channel = this.instance.channel
    this.guest = this.instance instanceof Guest ? this.instance : undefined
    if (this.guest) this.guest.vm.onWake = () => this.onUse?.()
    this.tunnels.use(this.channel)
  }

  runOf(tag: Tag): Running | undefined {
    return this.runs.get(this.callers.get(tag) ?? tag)
  }

  /** The steps whose commands still run, apart from terminals and services. */
  get commands(): Tag[] {
    return [...this.runs].flatMap(([tag, run]) => (run.isLongLived || run.ending ? [] : tag))
  }

  /**
   * Connects to a port in the workspace, or returns undefined if nothing listens there. Traffic on the connection
   * counts as use of the workspace.
   */
  async reach(port: number): Promise<Duplex | undefined> {
    if (!this.channel.isOpen) return undefined
    const id = this.tunnels.nextId()
    const tunnel = this.tunnels.open(id, () => this.onUse?.())
    this.onUse?.()
    return (await this.channel.tell('reach', { id, port })) ? tunnel : undefined
  }

  /** Puts a file into pawl's own directory in the workspace, unless one of that name is there. */
  async provide(name: string, content: () => Buffer | string): Promise<void> {
    if (this.provided.has(name)) return
    await this.channel.call('provide', { name, bytes: Buffer.from(content()) })
    this.provided.add(name)
  }
}

/** Returns a string that is equal for two steps if they run a service with the same command. */
export function serviceSpec(command: string[]): string {
  return JSON.stringify(command)
}
