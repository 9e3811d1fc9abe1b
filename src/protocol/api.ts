// The JSON that the daemon serves. Paths are relative to the project when inside it, else absolute.
import type { ErrorJson } from '../model/errors.ts'
import type { Answer, RuleKind } from '../model/rules.ts'

export const API_VERSION = 1
/** Refers to the latest step, wherever a step is expected. No checkpoint can have this name. */
export const LATEST = '@'

export interface Change {
  path: string
  /** The exact bytes of a path that is not UTF-8. */
  pathBase64?: string
  kind: 'added' | 'modified' | 'deleted' | 'renamed'
  from?: string
  fromBase64?: string
  /** Another step wrote the same file between the same two captures. */
  shared?: true
  /** In a diff of pending changes: why a plain apply would hold this change back. */
  heldBack?: string | undefined
}

/** What happened inside one Git directory. */
export interface GitChange {
  path: string
  kind: 'added' | 'modified' | 'deleted'
  refs: { name: string; from?: string | undefined; to?: string | undefined }[]
  index: boolean
  /** Hooks, config and the like, relative to the Git directory. */
  files: string[]
}

export type EffectOp = 'read' | 'list' | 'write' | 'create' | 'delete' | 'rename' | 'attr' | 'exec' | 'connect'
/** `denied`: pawl refused the access. `failed`: the kernel refused it, for a reason other than pawl's rules. */
export type Outcome = 'ok' | 'missing' | 'denied' | 'failed'

export interface Effect {
  op: EffectOp
  path?: string
  pathBase64?: string
  /** `NAME:PORT`, or `ssh-agent` for a signature, or `push` for a push with one of the project's logins. */
  host?: string
  /** The new name, for a rename. */
  to?: string
  /** The pid as processes in the workspace see it. */
  pid: number
  exe: string
  outcome: Outcome
}

export interface Denial extends Effect {
  /** The command that would allow the access, if there is one. */
  remedy?: string | undefined
}

export interface Question {
  id: number
  /** `missed`: nobody answered, so the access was denied. The question can still be answered for next time. */
  state: 'waiting' | 'missed'
  workspace: string
  /** The workspace's project, given in a list of questions. Null for a workspace with no project. */
  project?: string | null | undefined
  /** 0 for the question about `.env` that comes before a first command. */
  step: number
  op: EffectOp | 'sign' | 'push'
  path?: string | undefined
  /** Every path, when several accesses in quick succession share one question. An answer covers them all. */
  paths?: string[] | undefined
  /** The directory that the answer `always` can allow instead of the single file. */
  directory?: string | undefined
  host?: string | undefined
  /** The name that was asked for, where `host` is the address that it resolves to. */
  name?: string | undefined
  exe: string
  askedAt: string
}

export interface Answered extends Pick<Question, 'id' | 'op' | 'path' | 'paths' | 'host'> {
  answer: Answer
  /** The answer was for this directory. */
  directory?: string | undefined
  by: string
  at: string
}

export interface RuleInfo {
  kind: RuleKind
  subject: string
  rule: string
  /** Where the rule comes from: `FILE:LINE`, `default`, or who set it and for what. */
  source: string
}

export interface Forward {
  port: number
  hostPort: number
  url: string
}

export type StepKind =
  | 'run'
  | 'background'
  | 'checkpoint'
  | 'sync'
  | 'apply'
  | 'undo'
  | 'restore'
  | 'discard'
  | 'commit'
  | 'merge'
  | 'setup'
  | 'file'
  /** An agent's tool call. The step's `command` holds the tool's name and its subject, such as a path. */
  | 'tool'
  /** The work of a program that has no hooks, up to the point where it went quiet. */
  | 'activity'
  /** pawl wrote in `.agent/`. */
  | 'note'

export interface Step {
  step: number
  kind: StepKind
  command?: string[] | undefined
  cwd?: string | undefined
  exitCode?: number | undefined
  /** Why a command ended, if it did not exit by itself. */
  cutOff?: 'timeout' | 'killed' | 'lost' | undefined
  startedAt: string
  endedAt?: string | undefined
  /** The highest later step that ended before this one did. This step's checkpoint comes after that one's. */
  endedAfter?: number | undefined
  actor: string
  /**
   * The client that asked for the step, such as `cli`, `sdk`, `mcp` or `api`, or what made pawl take it, such as
   * `follow`, `apply`, `background`, `setup`, `service`, `cron`, `webhook`, `fork`, `restore`, `hook` or `handoff`.
   */
  trigger: string
  /** The id of the schedule or webhook that started the step. */
  triggerId?: number | undefined
  /** The name of the terminal or service that this step runs. */
  terminal?: string | undefined
  service?: string | undefined
  /** For a merge, the checkpoint that was merged. */
  merged?: Source | undefined
  session?: string | undefined
  /** The agent's name, if this step is a session. Its `changes` then include those of its child steps. */
  agent?: string | undefined
  /** The name of the check, or the key of the side effect, that this step runs. */
  check?: string | undefined
  once?: string | undefined
  parent?: number | undefined
  /** For a command, the hash of the policy that it started under. */
  policy?: string | undefined
  /** The variables that were withheld from the command because they look like secrets. */
  dropped?: string[] | undefined
  /** The step that an undo reverted, a restore went back to, or whose processes wrote in the background. */
  target?: number | undefined
  names: string[]
  /** Present if the step's checkpoint also holds a virtual machine's memory. */
  memory?: MemoryNeeds | undefined
  undone?: true | undefined
  /** The step's files are gone from the store. Its entry in the log remains. */
  expired?: true | undefined
  /** For an apply, and an undo of one, these are changes to the host. */
  changes: Change[]
  git: GitChange[]
  /** The size of a command's output, and how much of its middle was not stored. */
  output?: { bytes: number; cut: number } | undefined
  /** Present if the step's terminal was recorded. */
  recording?: { seconds: number } | undefined
  /** The step came with an import, so this machine's kernel did not observe it. */
  imported?: true | undefined
}

/** What a machine must match in order to resume a virtual machine's saved memory. */
export interface MemoryNeeds {
  qemu: string
  machine: string
  accelerator: 'kvm' | 'tcg'
  cpu: string
  /** The version of the supervisor's protocol. */
  protocol: number
}

export interface StepDetail extends Step {
  effects: Denial[]
  answers: Answered[]
  /** One entry for each program that a process ran, in order. `parent` is absent if pawl started the process. */
  processes: { pid: number; parent?: number | undefined; exe: string }[]
  /** How many reads went unrecorded because the limit of a million was reached. */
  effectsDropped?: number | undefined
}

/** A checkpoint of another workspace. */
export interface Source {
  id: number
  name: string
  step: number
}

export const ENGINES = ['native', 'vm'] as const
export type EngineName = (typeof ENGINES)[number]

export interface WorkspaceInfo {
  id: number
  name: string
  /** Null for a workspace with no project. */
  project: string | null
  /** Where commands start, and what paths are relative to: the project, or else the empty home. */
  directory: string
  engine: EngineName
  /** For a virtual machine: its image's name and, once it has started, whether KVM runs it or QEMU emulates it. */
  image?: string | undefined
  accelerator?: MemoryNeeds['accelerator'] | undefined
  follow: boolean
  labels: Record<string, string>
  forkedFrom?: Source | undefined
  createdAt: string
  /** When the workspace will be removed automatically. */
  expiresAt?: string | undefined
}

export type WorkspaceState = 'running' | 'paused' | 'stopped'

export interface WorkspaceListing extends WorkspaceInfo {
  state: WorkspaceState
  step: number
  /** How many changes are pending. */
  pending: number
  /** Bytes of working files and of the checkpoints that only the store holds. */
  size: number
  /** Bytes of the snapshot, which the project's workspaces share. */
  snapshotSize: number
}

export interface Status {
  workspace: string
  project: string | null
  state: WorkspaceState
  step: number
  changes: Change[]
  git: GitChange[]
  /** Paths that changed on the host since the base. */
  behind: string[]
  /** Paths that both the host and the workspace changed, in different ways. */
  drift: string[]
  /** Files that commands wrote but that no checkpoint can hold. They are not among `changes`. */
  unstored: { path: string; reason: string }[]
  notices: Notice[]
}

/** A message for the user that is not an error. */
export interface Notice {
  message: string
  hint?: string | undefined
}

/** The result of a verb that moves work, such as undo or sync. `step` is absent if there was nothing to do. */
export interface Moved {
  step?: Step | undefined
  notices: Notice[]
}

/** Which parts of a workspace survive an operation such as a pause, a fork or a restore. */
export interface Preserved {
  files: boolean
  /** Running processes, with their memory. */
  processes: boolean
  terminals: boolean
  /** Whether everything that is preserved would also survive a reboot of the host. */
  reboot: boolean
}

export interface Restored extends Moved {
  /** Which parts of the workspace were restored. */
  preserved: Preserved
}

export interface Applied extends Moved {
  changes: Change[]
  git: GitChange[]
  /**
   * Changes that were left pending. Naming a path applies it anyway, unless it is `closed`: a rule closes it, or it is
   * unaccepted memory, a file in use or a reftable.
   */
  heldBack: { path: string; reason: string; closed?: true }[]
}

export interface Committed extends Moved {
  branch: string
  /** Absent if there was nothing to commit. */
  commit?: string | undefined
  /** Files that were committed along with the user's own uncommitted edits, which could not be separated. */
  mixed: string[]
}

export interface Named {
  name: string
  step: number
  /** The step that had the name until now. */
  previous?: number | undefined
  /** What the checkpoint holds. */
  preserved?: Preserved | undefined
  /** How long a virtual machine's processes were paused. */
  pausedMs?: number | undefined
  notices?: Notice[] | undefined
}

/** Both versions of a changed file, in base64. */
export interface FilePair {
  path: string
  before?: string | undefined
  after?: string | undefined
  heldBack?: string | undefined
}

export interface ProcessInfo {
  pid: number
  parent: number
  step: number
  command: string[]
  /** The TCP ports that it listens on. */
  ports: number[]
}

export interface Finding {
  check: string
  status: 'ok' | 'warning' | 'failed'
  detail: string
  remedy?: string | undefined
}

/** The progress of a long-running operation in the daemon. */
export interface Activity {
  label: string
  done: number
  total?: number | undefined
}

export interface DaemonInfo {
  pid: number
  api: number
  version: string
}

/** The line that a daemon prints at startup. `taken`: another daemon already serves this `PAWL_HOME`. */
export type DaemonStartup = { state: 'ready' | 'taken' } | { state: 'failed'; error: ErrorJson }
