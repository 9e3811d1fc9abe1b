// What the daemon and a supervisor say to each other. Paths are bytes, as the workspace sees them.

import type { BytePath } from '../model/paths.ts'
import type { Gate } from '../model/rules.ts'
import type { Edit, ScanResult } from '../model/scan-result.ts'
import type { EffectOp } from './api.ts'
import type { EffectTable, Program } from './effects.ts'
import type { HomeEntry, HomePlan } from './home-directory.ts'
import type { Screen } from './live.ts'
import type { Stream, Streams, TerminalSize } from './run.ts'
import type { TunnelCalls } from './tunnels.ts'

export const SUPERVISOR_PROTOCOL = 2

export interface Overlay {
  target: BytePath
  /** Topmost first. */
  lower: BytePath[]
  upper: BytePath
  work: BytePath
  /** Its lower directory is the host's own, which changes under it. */
  live: boolean
  /** If it cannot be mounted, the host's directory is shown read-only instead. */
  optional: boolean
}

export interface MountPlan {
  /** An empty directory in which the workspace's root is put together. */
  stage: BytePath
  /** Parents first. Without one at `/`, the rest of the host is shown read-only. */
  overlays: Overlay[]
  /** If it is there, nothing else of the host is: these are shown read-only in an empty root. */
  system?: BytePath[] | undefined
  /** Host mounts that an overlay covers and that are shown again, read-only. */
  rebound: BytePath[]
  /** Directories and files that look empty inside. */
  masked: BytePath[]
  /** Paths in live overlays that do not exist inside. */
  hidden: BytePath[]
  /** The overlay at its path has only these entries of the host's. */
  home?: HomePlan | undefined
  recordReads: boolean
  /** Tells a guest's supervisor from an earlier release to leave /var/tmp on its overlay. */
  keepsVarTmp?: boolean | undefined
  /** Where the host's own files are, if not at `/`. */
  hostRoot?: BytePath | undefined
}

/** The program behind an access. */
export interface Asker extends Program {
  tag: Tag
}

export interface FileAccess extends Asker {
  op: EffectOp
  path: BytePath
  /** The new name, for a rename. */
  to?: BytePath | undefined
  /** One of an agent's own processes is using one of its private files, and not for a tool call. */
  isAgents?: boolean | undefined
}

/**
 * Whose version of a file an approved access gets. With `isDone`, the daemon has carried it out itself. `source` is
 * the host's file to read, if that has another name. Null refuses the access.
 */
export type Grant = { from: 'host' | 'workspace'; isDone?: boolean | undefined; source?: BytePath | undefined } | null

/** A process is about to use a path in a folder that asks. Its call goes on whatever the answer is. */
export interface Foreseen extends Omit<FileAccess, 'op'> {
  op: 'look'
}

export type Refusal = 'denied' | 'refused' | 'unreachable'
export type Service = 'api' | 'hooks' | 'ssh-agent'

/** The number of the step that a process belongs to. */
export type Tag = number

export interface Launch {
  tag: Tag
  argv: BytePath[]
  env: BytePath[]
  cwd: BytePath
  umask: number
  streams: Streams
  /** No client gets its output as it comes, so none can hold it up. */
  detached?: boolean | undefined
  /** Its output waits for a reader that `paces`, until that detaches. */
  paced?: boolean | undefined
  /** It starts again, as the same step, whenever it fails. */
  restart?: boolean | undefined
  /** The name of its terminal, whose last screen is then kept until it is closed. */
  terminal?: string | undefined
  /** It is a check: all that it reads is recorded, and the paths that it only asks about too. */
  probed?: boolean | undefined
  /** The daemon is told when it goes quiet after writing: always, or if it turns out to be used from a keyboard. */
  stepwise?: 'always' | 'interactive' | undefined
}

/** A tool call that is under way. */
export interface OpenCall {
  tag: Tag
  /** These tell calls apart that run side by side. */
  command?: string | undefined
  paths: BytePath[]
  /** What the agent's own process may do for it. */
  does: 'read' | 'write' | 'fetch' | 'anything'
}

/** The tool calls of an agent's run. */
export interface Calling {
  run: Tag
  open: OpenCall[]
  /** Paths that begin so belong to no call: `own` where the agent itself uses them, and `scratch` whoever does. */
  own: BytePath[]
  scratch: BytePath[]
  /** Paths that begin so open only to the agent's own processes. */
  privateFiles?: BytePath[] | undefined
}

export interface RunRow {
  tag: Tag
  /** As the workspace sees it. */
  pid?: number | undefined
  ending?: Ending | undefined
  restarts: number
  terminal?: string | undefined
  size?: TerminalSize | undefined
}

/** Output from `offset` on, which is later than what was asked for if that is no longer held. */
export interface Tail {
  offset: number
  stream: Stream
  bytes: Buffer
  size?: TerminalSize | undefined
  /** Only once there is no more output. */
  ending?: Ending | undefined
}

export interface Output {
  bytes: Buffer
  total: number
  cut: number
  tape?: RecordedOutput | undefined
  env?: BytePath[] | undefined
}

/** What a terminal showed, and when. */
export interface RecordedOutput {
  /** One byte in each character. */
  text: string
  /** Four numbers for each stretch of it: milliseconds from the start, its length, and the terminal's rows and columns. */
  marks: number[]
  /** The stretch before which some are missing. */
  gapAt?: number | undefined
}

export interface Ending {
  code: number
  signal?: number | undefined
  /** Why the program could not be started. */
  problem?: string | undefined
  /** It failed, and meanwhile the guest's kernel had ended a process for want of memory. */
  isStarved?: boolean | undefined
  /** It printed nothing, so its output need not be asked for. */
  isSilent?: boolean | undefined
  /** How many bytes of its stdin it read, if that was a client's pipe or file. */
  inputTaken?: number | undefined
}

/** A path that was opened or named for writing. */
export interface Touch {
  path: BytePath
  /** The last to write comes last. */
  tags: Tag[]
  /** It was renamed from or to, so everything below it moved as well. */
  deep: boolean
  /** Milliseconds since 1970. */
  since: number
  /** The writer last read it before this step, a sync, changed it. */
  staleSince?: number | undefined
}

export interface Observing {
  /** Scan all of the upper directories, and not only the touched paths. */
  full: boolean
  /** Keep processes at their next traced call until `release`. */
  hold: boolean
  /**
   * What stands still from before the look until `proceed`. With `writes`, a call that would change a file or open one
   * for writing waits, so only files that are open already can change. With `processes`, nothing can.
   */
  stop?: 'writes' | 'processes' | undefined
}

export interface Observation {
  touches: Touch[]
  /** With how many reads went unrecorded, because there were too many. */
  effects: { tag: Tag; table: EffectTable; dropped: number }[]
  /** For each overlay of the plan, what its upper directory holds at the touched paths. */
  uppers: (ScanResult | null)[]
  /** The directories whose content is left out of `uppers`, because it lies too deep. */
  tooDeep?: BytePath[] | undefined
  /** The steps that still have processes. */
  alive: Tag[]
  /** The runs whose work is cut into steps at each look. */
  stepwise: Tag[]
  /** The runs whose children have printed since they ended. `isOpen`: they may print more. */
  late?: { tag: Tag; isOpen: boolean }[] | undefined
  /** The files that are open or mapped for writing. Absent if nothing had to be stopped; otherwise `proceed` is due. */
  writing?: BytePath[] | undefined
}

export interface FileRange {
  overlay: number
  path: BytePath
  offset: number
  length: number
  /** A hole at `offset` is skipped in whole multiples of this. */
  align: number
}

export interface ProcessRow {
  pid: number
  parent: number
  tag: Tag
  command: BytePath[]
  /** The files that it has open or mapped for writing, if those were asked for. */
  writing?: BytePath[] | undefined
}

export interface SupervisorCalls extends TunnelCalls {
  /**
   * Puts these gates in force, and no others, and gives the home directory these entries.
   * Gives the steps whose processes got behind a new gate before it was there.
   */
  gate(parameters: { gates: Gate[]; home?: HomeEntry[] | undefined }): { behind: Tag[] }
  /** Puts a file into pawl's own directory in the workspace. */
  provide(parameters: { name: string; bytes: Buffer }): void
  /** Joins a tunnel to a port in the workspace. False if nothing listens there. */
  reach(parameters: { id: number; port: number }): boolean
  hello(parameters: { version: number }): { version: number; frozen: boolean }
  /** Those that have not been forgotten, and terminals that have not been closed. */
  runs(parameters: object): RunRow[]
  /** Says that the run `tag` is about to be launched, so that its overlays can be refreshed meanwhile. */
  prepare(parameters: { tag: Tag }): void
  /** Starts a command. Why it could not be started is also part of its ending. `hasInput`: it was given `stdinFile`. */
  launch(launch: Launch): { problem?: string | undefined; pid?: number | undefined; hasInput?: boolean | undefined }
  wait(parameters: { tag: Tag }): Ending
  /** From now on the run works for these calls. `unstored`: something was written that no look has taken yet. */
  calling(calling: Calling): { unstored: boolean }
  /** Its step is stored, or with `late`, what was printed after its end. */
  forget(parameters: { tag: Tag; late?: boolean }): void
  /** Its terminal's name is free again, and its screen need not be kept. */
  close(parameters: { tag: Tag }): void
  /** Its client has gone. */
  detach(parameters: { tag: Tag }): void
  /**
   * Waits until there is output after `from`, or a new size, or no more to come. Null: it is not held.
   * With `paces` the command waits rather than overwrite what follows, until `detach`.
   */
  tail(parameters: { tag: Tag; from: number; paces?: boolean | undefined }): Tail | null
  /** Null for a command that has no terminal. */
  screen(parameters: { tag: Tag }): Screen | null
  /** Stops every process where it is, or lets them go on. */
  freeze(parameters: { frozen: boolean }): void
  /** The CPU time that its processes have used. */
  usage(parameters: object): { cpuMs: number }
  /** Puts its processes, and all later ones, into the control groups that have these `cgroup.procs` files. */
  enclose(parameters: { files: string[] }): void
  /** The TCP ports that are listened on. */
  ports(parameters: object): { port: number; pid: number }[]
  /** The output so far, as it is to be stored. `env` is for a daemon that did not start the command itself. */
  output(parameters: { tag: Tag; withTape?: boolean; withEnv?: boolean; late?: boolean }): Output
  /** Empty `bytes` close stdin. */
  input(parameters: { tag: Tag; bytes: Buffer }): void
  closeOutput(parameters: { tag: Tag; stream: Stream }): void
  resize(parameters: { tag: Tag } & TerminalSize): void
  /** Signals the command's process group. SIGCONT also brings a suspended one back to the foreground. */
  signal(parameters: { tag: Tag; signal: number }): void
  /** Ends every process of these steps, or all of them, and returns when they are gone. */
  kill(parameters: { tags?: Tag[] | undefined }): void
  processes(parameters: { withWriting?: boolean }): ProcessRow[]
  /** Takes what was traced since the last time. */
  observe(parameters: Observing): Observation
  /** Lets go what `observe` stopped, as the end of the connection does too. A pause and a `hold` stay in force. */
  proceed(parameters: object): void
  /** Looks at files that were written and then left alone, each once. It takes nothing from `observe`. */
  peek(parameters: object): { uppers: Observation['uppers']; waiting: number }
  release(parameters: object): void
  /** `skipped` bytes of hole come before the data. Null: the file is gone. */
  read(range: FileRange): { skipped: number | null; bytes: Buffer }
  /** Edits the merged view, so that watchers see it. `bytes` is the data of all the `write`s. */
  edit(parameters: { edits: Edit[]; bytes: Buffer }): void
  /** A sync changed these paths under running steps. */
  synced(parameters: { step: number; paths: BytePath[] }): void
  /** Answers, and ends. Its mounts are gone once these processes are. */
  exit(parameters: object): { pids: number[] }
}

export interface SupervisorEvents extends TunnelCalls {
  /** The access waits for the reply. */
  ask(access: (FileAccess | Foreseen) & { id: number }): Grant
  /** The process that waited for an `ask` or a `dial` has gone. */
  withdraw(parameters: { id: number }): void
  /** Joins a tunnel to a host outside, unless the reply says why not. */
  dial(parameters: Asker & { id: number; host: string; port: number }): {
    endpoint?: string
    refusal?: Refusal | undefined
  }
  /** Joins a tunnel to one of the daemon's own services. */
  visit(parameters: Asker & { id: number; service: Service }): void
  listening(parameters: { tag: Tag; port: number }): void
  /** A stepwise run has written, and then gone quiet. */
  quiet(parameters: { tag: Tag }): void
  /** The reply is the acknowledgement that lets more follow. */
  output(parameters: { tag: Tag; stream: Stream; bytes: Buffer }): void
  suspended(parameters: { tag: Tag }): void
}

/** What a new supervisor reads from its standard input. `directory` is its workspace's, in PAWL_HOME. */
export interface Assignment {
  directory: string
  socket: string
  plan: MountPlan
}

/** The line that a supervisor prints once it listens, or cannot. */
export type Startup = { ready: true } | { ready: false; message: string; errno?: string | undefined }
