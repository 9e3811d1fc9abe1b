// What the daemon and a supervisor say to each other. Paths are bytes, as the workspace sees them.

import type { CachedStat } from '../model/metadata.ts'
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
  /** The lower directory is the host's own, so it can change under the overlay. */
  live: boolean
  /** If the overlay cannot be mounted, the host's directory is shown read-only instead. */
  optional: boolean
}

export interface MountPlan {
  /** An empty directory in which the workspace's root is put together. */
  stage: BytePath
  /** Parents first. Without an overlay at `/`, the rest of the host is shown read-only. */
  overlays: Overlay[]
  /** If present, only these host paths are shown, read-only and in an otherwise empty root. */
  system?: BytePath[] | undefined
  /** With `system`, empty files for gates to cover. */
  blank?: BytePath[] | undefined
  /** With `system`, the host's Node. It is shown at `MOVED_NODE`, because its own path may name a user. */
  node?: BytePath | undefined
  /** With `system`, the workspace is a tenant's, and so must not read about the operator in /proc. */
  masksProc?: boolean | undefined
  /** Lower quotas for the workspace's user namespace, by their names in /proc/sys/user. */
  quotas?: Record<string, number> | undefined
  /** Replaces the host's name. */
  hostname?: string | undefined
  /** Host mounts that an overlay covers and that are shown again, read-only. */
  rebound: BytePath[]
  /** Directories and files that look empty inside the workspace. */
  masked: BytePath[]
  /** Paths in live overlays that do not exist inside the workspace. */
  hidden: BytePath[]
  /** Limits the overlay of the home directory to these entries of the host's. */
  home?: HomePlan | undefined
  /** The overlays whose directories have mounts below them. Each is built from its entries, as the home directory is. */
  submounted?: BytePath[] | undefined
  recordReads: boolean
  /** Tells a guest's supervisor from an earlier release to leave /var/tmp on its overlay. */
  keepsVarTmp?: boolean | undefined
  /** Where the host's own files are, if not at `/`. */
  hostRoot?: BytePath | undefined
}

/** The program that made an access, and its step. */
export interface Asker extends Program {
  tag: Tag
}

export interface FileAccess extends Asker {
  op: EffectOp
  path: BytePath
  /** The new name, for a rename. */
  to?: BytePath | undefined
  /** The agent's own process, and not one of its tool calls, is using one of the agent's private files. */
  isAgents?: boolean | undefined
}

/**
 * The daemon's answer to an access: whose version of the file it gets, or null to refuse it. `isDone` means that the
 * daemon has carried out the access itself. `source` is the host's file to read, if that has another name.
 */
export type Grant = { from: 'host' | 'workspace'; isDone?: boolean | undefined; source?: BytePath | undefined } | null

/** A process is about to use a path in a folder whose rule is `ask`. Its call proceeds whatever the answer is. */
export interface FolderLookup extends Omit<FileAccess, 'op'> {
  op: 'look'
}

export type Refusal = 'denied' | 'refused' | 'unreachable'
export type Service = 'api' | 'hooks' | 'ssh-agent' | 'gpg-agent'

export const RECORD_TYPES = ['A', 'AAAA', 'CNAME', 'MX', 'NS', 'SRV', 'TXT'] as const
export type RecordType = (typeof RECORD_TYPES)[number]

/** The daemon's answer to a DNS query. `addresses` are of both families. A `withheld` name gets a stand-in address. */
export type Lookup =
  | { outcome: 'addresses'; addresses: string[] }
  | { outcome: 'records'; records: unknown[] }
  | { outcome: 'missing' | 'failed' | 'withheld' }

/** How many of an address's names one connection is judged by, at most. */
export const MOST_NAMES = 64

export interface Destination {
  /** The name that the program means, or else the address. */
  host: string
  port: number
  /** The address that the program connected to, if `host` is a name. */
  address?: string | undefined
  /** Other names of that address, which the program may mean instead. The rules must allow these too. */
  aliases?: string[] | undefined
  /** The program did not look `host` up itself, so it may mean the bare address. */
  isSecondHand?: boolean | undefined
  /** The program's `connect` has succeeded already, so it may write and exit before the dial is done. */
  isAccepted?: boolean | undefined
}

/** The number of the step that a process belongs to. */
export type Tag = number

/** The tags of helpers that only read files for the file API, and so belong to no step. */
export const READER_TAGS = { first: 2 ** 30, last: 2 ** 31 - 1 }

export function isReader(tag: Tag): boolean {
  return tag >= READER_TAGS.first && tag <= READER_TAGS.last
}

export interface Launch {
  tag: Tag
  argv: BytePath[]
  env: BytePath[]
  cwd: BytePath
  umask: number
  streams: Streams
  /** No client streams the command's output, so no client can block it. */
  detached?: boolean | undefined
  /** The command's output waits for a reader that calls `tail` with `paces`, until that reader detaches. */
  paced?: boolean | undefined
  /** Restart the command, as the same step, whenever it fails. */
  restart?: boolean | undefined
  /** The name of the command's terminal. A named terminal's last screen is kept until it is closed. */
  terminal?: string | undefined
  /**
   * The command is a check: record everything that it reads, and also the paths that it only probes, as with `stat`.
   */
  probed?: boolean | undefined
  /**
   * Send `quiet` when the command pauses after writing, so that the daemon can cut its work into steps. `interactive`
   * does so only if the command turns out to be used from a keyboard.
   */
  stepwise?: 'always' | 'interactive' | undefined
}

/** A tool call that is under way. */
export interface OpenCall {
  tag: Tag
  /** The command and the paths tell apart calls that run at the same time. */
  command?: string | undefined
  paths: BytePath[]
  /** What the agent's own process may do on behalf of this call. */
  does: 'read' | 'write' | 'fetch' | 'anything'
}

/** The tool calls of an agent's run. */
export interface Calling {
  run: Tag
  open: OpenCall[]
  /** Path prefixes whose accesses belong to no call: `own` if the agent itself makes them, `scratch` whoever does. */
  own: BytePath[]
  scratch: BytePath[]
  /** Path prefixes that only the agent's own processes can open. */
  privateFiles?: BytePath[] | undefined
}

export interface RunRow {
  tag: Tag
  /** The pid as the workspace sees it. */
  pid?: number | undefined
  ending?: Ending | undefined
  restarts: number
  terminal?: string | undefined
  size?: TerminalSize | undefined
}

/** A command's output from `offset` on. `offset` is later than requested if that part is no longer buffered. */
export interface Tail {
  offset: number
  stream: Stream
  bytes: Buffer
  size?: TerminalSize | undefined
  /** Present only once there is no more output. */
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
  /** The bytes of output, one in each character (Latin-1). */
  text: string
  /**
   * Four numbers for each stretch of `text`: milliseconds from the start, its length, and the terminal's rows and
   * columns.
   */
  marks: number[]
  /** The index of the stretch before which part of the recording was cut. */
  gapAt?: number | undefined
}

export interface Ending {
  code: number
  signal?: number | undefined
  /** Why the program could not be started. */
  problem?: string | undefined
  /** The command failed, and while it ran the guest's kernel killed a process for lack of memory. */
  isStarved?: boolean | undefined
  /** The command printed nothing, so the daemon need not ask for its output. */
  isSilent?: boolean | undefined
  /** How many bytes of its stdin the command read, if that was a client's pipe or file. */
  inputTaken?: number | undefined
}

/** A path that was opened or named for writing. */
export interface Touch {
  path: BytePath
  /** The steps that wrote the path, with the latest writer last. */
  tags: Tag[]
  /** The path was the source or target of a rename, so everything below it moved as well. */
  deep: boolean
  /** Milliseconds since 1970. */
  since: number
  /** The sync step that changed the file after the writer last read it. */
  staleSince?: number | undefined
}

export interface Observing {
  /** Scan all of the upper directories, and not only the touched paths. */
  full: boolean
  /** Block processes at their next traced call, until `release`. */
  hold: boolean
  /**
   * What to pause from before the scan until `proceed`. With `writes`, a call that would change a file or open one for
   * writing waits, so only files that are already open can change. With `processes`, nothing can change.
   */
  stop?: 'writes' | 'processes' | undefined
}

export interface Observation {
  touches: Touch[]
  /** Each step's effects. `dropped` counts the reads that went unrecorded because there were too many. */
  effects: { tag: Tag; table: EffectTable; dropped: number }[]
  /** For each overlay of the plan, what its upper directory holds at the touched paths. */
  uppers: (ScanResult | null)[]
  /** The directories whose content is left out of `uppers`, because it lies too deep. */
  tooDeep?: BytePath[] | undefined
  /** The steps that still have processes. */
  alive: Tag[]
  /** The runs whose work is cut into a new step at each capture. */
  stepwise: Tag[]
  /** The runs whose children have printed since they ended. `isOpen`: they may print more. */
  late?: { tag: Tag; isOpen: boolean }[] | undefined
  /**
   * The files that are open or mapped for writing. Absent if nothing had to be paused. If it is present, the daemon
   * must call `proceed`.
   */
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
  /** The files that the process has open or mapped for writing, if `withWriting` was set. */
  writing?: BytePath[] | undefined
}

export interface SupervisorCalls extends TunnelCalls {
  /**
   * Replaces the gates in force with these, and gives the home directory these entries. Returns the steps whose
   * processes already had access behind a new gate, as through an open file.
   */
  gate(parameters: { gates: Gate[]; home?: HomeEntry[] | undefined }): { behind: Tag[] }
  /** Puts a file into pawl's own directory in the workspace. */
  provide(parameters: { name: string; bytes: Buffer }): void
  /** Creates a private file at `path` below the workspace's /run, where commands may change it, unless one is there. */
  seed(parameters: { path: string; bytes: Buffer }): void
  /** Joins a tunnel to a port in the workspace. False if nothing listens there. */
  reach(parameters: { id: number; port: number }): boolean
  hello(parameters: { version: number }): { version: number; frozen: boolean }
  /** Lists the runs that have not been forgotten, and the terminals that have not been closed. */
  runs(parameters: object): RunRow[]
  /** Announces that the run `tag` is about to be launched, so that the overlays can be refreshed meanwhile. */
  prepare(parameters: { tag: Tag }): void
  /**
   * Starts a command. `problem` says why it could not be started, and is repeated in its `Ending`. `hasInput` says that
   * it was given `stdinFile`.
   */
  launch(launch: Launch): { problem?: string | undefined; pid?: number | undefined; hasInput?: boolean | undefined }
  wait(parameters: { tag: Tag }): Ending
  /** Sets the tool calls that an agent's run now works for. `unstored`: some writes have not been captured yet. */
  calling(calling: Calling): { unstored: boolean }
  /**
   * Drops a run once its step is stored or, with `late`, once what was printed after its end is stored. With
   * `keepWatching`, `quiet` is still told for the processes that it left.
   */
  forget(parameters: { tag: Tag; late?: boolean; keepWatching?: boolean }): void
  /** Closes a run's terminal, which frees its name and drops its screen. */
  close(parameters: { tag: Tag }): void
  /** Says that the run's client has disconnected. */
  detach(parameters: { tag: Tag }): void
  /**
   * Waits until there is output after `from`, a new terminal size, or the end of the output. Returns null if the
   * supervisor does not hold the run's output. With `paces`, the command waits rather than overwrite unread output,
   * until `detach`.
   */
  tail(parameters: { tag: Tag; from: number; paces?: boolean | undefined }): Tail | null
  /** Null for a command that has no terminal. */
  screen(parameters: { tag: Tag }): Screen | null
  /** Pauses every process, or resumes them. */
  freeze(parameters: { frozen: boolean }): void
  /** The CPU time that the workspace's processes have used. */
  usage(parameters: object): { cpuMs: number }
  /** Moves the workspace's processes, and all later ones, into the control groups with these `cgroup.procs` files. */
  enclose(parameters: { files: string[] }): void
  /** The TCP ports that are listened on. */
  ports(parameters: object): { port: number; pid: number }[]
  /** The output so far, as it is to be stored. `env` is for a daemon that did not start the command itself. */
  output(parameters: { tag: Tag; withTape?: boolean; withEnv?: boolean; late?: boolean }): Output
  /** Empty `bytes` close stdin. */
  input(parameters: { tag: Tag; bytes: Buffer }): void
  /** Closing the terminal hangs it up. */
  closeOutput(parameters: { tag: Tag; stream: Stream | 'terminal' }): void
  resize(parameters: { tag: Tag } & TerminalSize): void
  /** Signals the command's process group, or its leader. SIGCONT also brings a suspended one back to the foreground. */
  signal(parameters: { tag: Tag; signal: number; leaderOnly?: boolean }): void
  /** Ends every process of these steps, or all of them, and returns when they are gone. */
  kill(parameters: { tags?: Tag[] | undefined }): void
  processes(parameters: { withWriting?: boolean }): ProcessRow[]
  /** Hands over the writes and effects that were traced since the last call. */
  observe(parameters: Observing): Observation
  /** Resumes what `observe` stopped, as closing the connection also does. A `freeze` and a `hold` stay in force. */
  proceed(parameters: object): void
  /**
   * Scans the files that were written and then left alone, each once, so that the daemon can store them while the
   * command still runs. `observe` still reports them afterwards.
   */
  peek(parameters: object): { uppers: Observation['uppers']; waiting: number }
  release(parameters: object): void
  /** Reads part of a file. A hole of `skipped` bytes comes before the data. `skipped` is null if the file is gone. */
  read(range: FileRange): { skipped: number | null; bytes: Buffer }
  /** Edits files through the merged overlay, so that file watchers notice. `bytes` is the data of all the `write`s. */
  edit(parameters: { edits: Edit[]; bytes: Buffer }): void
  /** Stats files as commands see them. Gives null for a missing one. */
  stat(parameters: { paths: BytePath[] }): (CachedStat | null)[]
  /** Says that a sync changed these paths while steps were running. */
  synced(parameters: { step: number; paths: BytePath[] }): void
  /** Replies, and then exits. The workspace's mounts are gone once the returned processes have ended. */
  exit(parameters: object): { pids: number[] }
}

export interface SupervisorEvents extends TunnelCalls {
  /** Asks the daemon to decide an access. The process waits for the reply. */
  ask(access: (FileAccess | FolderLookup) & { id: number }): Grant
  /** The process that waited for an `ask` or a `dial` has gone. */
  withdraw(parameters: { id: number }): void
  /** Joins a tunnel to a host outside, unless the reply says why not. */
  dial(parameters: Asker & Destination & { id: number }): {
    endpoint?: string
    refusal?: Refusal | undefined
  }
  lookUp(parameters: Asker & { name: string; type: RecordType }): Lookup
  /** Joins a tunnel to one of the daemon's own services. */
  visit(parameters: Asker & { id: number; service: Service }): void
  listening(parameters: { tag: Tag; port: number }): void
  /** A run that was launched with `stepwise` has written files, and then gone quiet. */
  quiet(parameters: { tag: Tag }): void
  /** The daemon's reply acknowledges the chunk, which lets the supervisor send more. */
  output(parameters: { tag: Tag; stream: Stream; bytes: Buffer }): void
  suspended(parameters: { tag: Tag }): void
}

/** What a new supervisor reads from its standard input. `directory` is the workspace's directory in PAWL_HOME. */
export interface Assignment {
  directory: string
  socket: string
  plan: MountPlan
}

/** The line that a supervisor prints once it listens on its socket, or has failed to start. */
export type Startup = { ready: true } | { ready: false; message: string; errno?: string | undefined }
