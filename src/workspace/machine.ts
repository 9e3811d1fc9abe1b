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
  /** Comes before any output. */
  started(step: number, notices: Notice[]): void
  isGone(): boolean
  output(stream: Stream, bytes: Buffer): Promise<unknown>
  suspended(): void
  listening?(port: number): void
  browse?(url: string): void
}

export type MachineServices = Pick<Handlers<SupervisorEvents>, 'ask' | 'withdraw' | 'dial' | 'visit' | 'quiet'>

/** The variables of a command that was started from outside. Its descendants run declared checks with them. */
export interface Starter {
  /** As it got them. */
  env: Record<string, string>
  /** Those of whoever started it, without what pawl added. */
  variables: Record<string, string>
}

/** Where a step came from. */
export interface Origin {
  /** On the host, before anything was dropped. It names the proxy, the certificates and the SSH agent to use. */
  env: Env
  own?: Endpoint[]
  /** The package registries that its settings name. */
  registries?: Endpoint[]
  starter?: Starter | undefined
  /** What its command was given. */
  inside?: Record<string, string>
  /** What stands for each secret there, by its name. */
  placeholders?: Record<string, string> | undefined
  lease?: Lease | undefined
  /** Host patterns that its agent needs. Only a rule that names one closes it. */
  provider?: string[] | undefined
}

/** A command that the supervisor is running, or has run and still holds the output of. */
export interface Running {
  client?: Client | undefined
  ending?: Ending | undefined
  cutOff?: Step['cutOff']
  denied: EffectRow[]
  /** Why connections failed, where the program cannot tell. */
  troubles?: Set<string>
  /** The databases and other specially allowed hosts to which it sent data. */
  sentTo?: Set<string>
  /** A terminal or a service. That it runs does not keep the workspace awake. */
  isLongLived?: boolean | undefined
  /** Its output is a file's content, and is not stored. */
  isRaw?: boolean | undefined
  hasTerminal?: boolean | undefined
  /** It is a session, or was cut into steps. Its own step then sums up its children. */
  hasParts?: boolean | undefined
  wasSignalled?: boolean | undefined
}

/** A tool call whose step is open. */
export interface Calling extends OpenCall {
  run: Tag
  /** The agent's own names for it, and for the subagent that made it. */
  id: string
  by: string | undefined
  denied: EffectRow[]
  /** The next look ends it so. */
  ending?: Pick<Ended, 'exitCode' | 'cutOff' | 'output'> | undefined
}

/** The daemon's connection to a supervisor, and what it knows of the work there. */
export class Machine {
  readonly instance: Instance
  readonly channel: SupervisorChannel
  /** The same as `instance`, for a virtual machine. */
  readonly guest: Guest | undefined
  readonly roots: Root[]
  /** What the snapshot's overlays show where their upper directories have nothing. */
  readonly floor: Tree
  readonly runs = new Map<Tag, Running>()
  readonly calls = new Map<Tag, Calling>()
  /** From each tool call that may still have processes to its run. */
  readonly callers = new Map<Tag, Tag>()
  /** There was no process at the last look, none was started since, and the head has all that the working files hold. */
  idle = false
  /** Nothing has run since the last full scan. */
  scanned = false
  /** What the tracer reported may not be all that changed, so the next look must be a full scan. */
  unsure = true
  holding = false
  paused = false
  /** When it was last used, in milliseconds. */
  usedAt = Date.now()
  /** Called on each use. */
  onUse: (() => void) | undefined
  /** How many clients are attached to each step. */
  readonly viewers = new Map<Tag, number>()
  /** The services that were started since it was, whether or not they still run. */
  readonly services = new Map<string, { step: Tag; spec: string }>()
  /** `setup:` and `services:` have been seen to. */
  provisioned = false
  /** The limits that were last asked for, and why they do not hold. */
  limits: { asked: string; obstacle?: string | undefined } | undefined
  /** What was taken from the tracer and could not be stored. */
  backlog: Pick<Observation, 'touches' | 'effects'> = { touches: [], effects: [] }
  /** Files whose content is in the store, though no checkpoint has it yet. A collection drops them. */
  readonly storedAhead = new Map<Key, FileEntry>()
  /** The files that the last capture had to leave out. Undefined before the first one. */
  unstored: Unstored[] | undefined
  readonly tunnels = new Tunnels('even')
  /** For each step that may still have processes. */
  readonly origins = new Map<Tag, Origin>()
  /** The ended steps whose later output the supervisor held at the last look. */
  printing: Tag[] = []
  /** When each step last sent data out of the workspace, by `performance.now`. */
  readonly sentAt = new Map<Tag, number>()
  /** What the supervisor was last told. */
  gates: Gate[] | undefined
  home: HomePlan | undefined
  /** Notices about gates that were raised in passing, to send with the next command or rule. */
  readonly pendingNotices: Notice[] = []
  /** What the daemon's own services saw, for the next look. */
  noted: Observation['effects'] = []
  /** The names of the files that it has been given. */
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

  /** A connection to a port in the workspace, if something listens there. What is sent through it counts as use. */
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

/** Equal for steps that run a service the same way. */
export function serviceSpec(command: string[]): string {
  return JSON.stringify(command)
}
