// The JSON that the daemon serves. Paths are relative to the project when inside it, else absolute.
import type { ErrorJson } from '../model/errors.ts'
import type { Answer, RuleKind } from '../model/rules.ts'

export const API_VERSION = 1
/** In place of a step: the latest. No checkpoint can have this name. */
export const LATEST = '@'

export interface Change {
  path: string
  /** The exact bytes of a path that is not UTF-8. */
  pathBase64?: string
  kind: 'added' | 'modified' | 'deleted' | 'renamed'
  from?: string
  fromBase64?: string
  /** Another step wrote it in the same interval. */
  shared?: true
  /** In a diff of what is pending: why a plain apply would leave it behind. */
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
/** `denied`: pawl refused it. `failed`: the kernel did, for a reason that is no rule of pawl's. */
export type Outcome = 'ok' | 'missing' | 'denied' | 'failed'

export interface Effect {
  op: EffectOp
  path?: string
  pathBase64?: string
  /** `NAME:PORT`, or `ssh-agent` for a signature, or `push` for a push with one of the project's logins. */
  host?: string
  /** The new name, for a rename. */
  to?: string
  /** As processes in the workspace see it. */
  pid: number
  exe: string
  outcome: Outcome
}

export interface Denial extends Effect {
  /** The command that would allow it, where one would. */
  remedy?: string | undefined
}

export interface Question {
  id: number
  /** `missed`: it was denied for want of an answer, and can still be answered for next time. */
  state: 'waiting' | 'missed'
  workspace: string
  /** Its workspace's, in a list of questions. Null for a workspace with no project. */
  project?: string | null | undefined
  /** 0 for the question about `.env` that comes before a first command. */
  step: number
  op: EffectOp | 'sign' | 'push'
  path?: string | undefined
  /** Every path of a burst, where there are several. An answer covers them all. */
  paths?: string[] | undefined
  /** What `always` can allow instead of the file. */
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
  /** `FILE:LINE`, `default`, or who set it and for what. */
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
  /** An agent's tool call. Its `command` is the tool's name, and what it was about. */
  | 'tool'
  /** What a program with no hooks did before it went quiet. */
  | 'activity'
  /** pawl wrote in `.agent/`. */
  | 'note'

export interface Step {
  step: number
  kind: StepKind
  command?: string[] | undefined
  cwd?: string | undefined
  exitCode?: number | undefined
  /** Why a command ended, where it did not do so by itself. */
  cutOff?: 'timeout' | 'killed' | 'lost' | undefined
  startedAt: string
  endedAt?: string | undefined
  /** The highest later step that ended before this one did. This step's checkpoint comes after that one's. */
  endedAfter?: number | undefined
  actor: string
  /** `cli`, `sdk`, `api`, or what made pawl take it: `follow`, `apply`, `background`, `setup`, `service`, `cron`, `webhook`, `fork`, `restore`. */
  trigger: string
  /** Which schedule or webhook it was. */
  triggerId?: number | undefined
  /** The name of the terminal or the service that it is. */
  terminal?: string | undefined
  service?: string | undefined
  /** For a merge, the checkpoint that it took. */
  merged?: Source | undefined
  session?: string | undefined
  /** For the run that is a session, its agent. Its `changes` take in those of its children. */
  agent?: string | undefined
  /** The name of the check that it is, or the key of the side effect. */
  check?: string | undefined
  once?: string | undefined
  parent?: number | undefined
  /** For a command, the hash of the policy that it started under. */
  policy?: string | undefined
  /** The variables that it did not get, because they look like secrets. */
  dropped?: string[] | undefined
  /** The step that an undo reverted, a restore went back to, or whose processes wrote in the background. */
  target?: number | undefined
  names: string[]
  /** Its checkpoint holds a virtual machine's memory too. */
  memory?: MemoryNeeds | undefined
  undone?: true | undefined
  /** Its files are gone from the store. Its record stays. */
  expired?: true | undefined
  /** For an apply, and an undo of one, these are changes to the host. */
  changes: Change[]
  git: GitChange[]
  /** The size of a command's output, and how much of its middle was not stored. */
  output?: { bytes: number; cut: number } | undefined
  /** Its terminal was recorded. */
  recording?: { seconds: number } | undefined
  /** It came with an import, so no kernel here saw it. */
  imported?: true | undefined
}

/** What saved memory can be resumed with. */
export interface MemoryNeeds {
  qemu: string
  machine: string
  accelerator: 'kvm' | 'tcg'
  cpu: string
  /** The supervisor's. */
  protocol: number
}

export interface StepDetail extends Step {
  effects: Denial[]
  answers: Answered[]
  /** Each program that a process was, in order. `parent` is absent for one that pawl started. */
  processes: { pid: number; parent?: number | undefined; exe: string }[]
  /** Reads beyond a million that were not recorded. */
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
  /** Of a virtual machine: its image's name, and once it has started, whether KVM runs it or QEMU emulates it. */
  image?: string | undefined
  accelerator?: MemoryNeeds['accelerator'] | undefined
  follow: boolean
  labels: Record<string, string>
  forkedFrom?: Source | undefined
  createdAt: string
  /** When it is to be removed. */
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
  /** Changed on the host since the base. */
  behind: string[]
  /** Changed on both sides. */
  drift: string[]
  /** What commands wrote and no checkpoint can hold. It is not among `changes`. */
  unstored: { path: string; reason: string }[]
  notices: Notice[]
}

/** Something that the user should know and that is no failure. */
export interface Notice {
  message: string
  hint?: string | undefined
}

/** The result of a verb that moves work. There is no step if there was nothing to do. */
export interface Moved {
  step?: Step | undefined
  notices: Notice[]
}

export interface Preserved {
  files: boolean
  /** With their memory. */
  processes: boolean
  terminals: boolean
  /** Whether all that is preserved would outlast a reboot of the host. */
  reboot: boolean
}

export interface Restored extends Moved {
  /** What came back. */
  preserved: Preserved
}

export interface Applied extends Moved {
  changes: Change[]
  git: GitChange[]
  /** Naming a path applies it all the same, unless it is `closed`: by a rule, as unaccepted memory, as a file in use, or as a reftable. */
  heldBack: { path: string; reason: string; closed?: true }[]
}

export interface Committed extends Moved {
  branch: string
  /** Absent if there was nothing to commit. */
  commit?: string | undefined
  /** Files that carry edits which the user had not committed, because they could not be separated. */
  mixed: string[]
}

export interface Named {
  name: string
  step: number
  /** The step that had the name until now. */
  previous?: number | undefined
  /** What the checkpoint holds. */
  preserved?: Preserved | undefined
  /** For how long a virtual machine's processes stood still. */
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

export interface Collected {
  expired: number
  freed: number
}

export interface Checked {
  objects: number
  events: number
  problems: string[]
  notices: Notice[]
}

export interface Finding {
  check: string
  status: 'ok' | 'warning' | 'failed'
  detail: string
  remedy?: string | undefined
}

/** Long work that the daemon is doing. */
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

/** The line that a starting daemon prints. `taken`: another has this home. */
export type DaemonStartup = { state: 'ready' | 'taken' } | { state: 'failed'; error: ErrorJson }
