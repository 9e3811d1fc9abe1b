// The JSON of checks, tasks, the ledger, memory and the briefing.
import type { TaskState } from '../model/progress.ts'

/** A local client says in this header which variables it has, as a query string. */
export const VARIABLES_HEADER = 'pawl-variables'
/** The routes that judge checks, and so need that header. */
export const JUDGING_ROUTES = /\/(checks|tasks|claims|briefing|standing|report|apply|commit|sql)([/?]|$)/

export type CheckStatus = 'fresh' | 'stale' | 'failed'

export interface CheckInfo {
  name: string
  command: string[]
  /** Relative to the project. */
  cwd: string
  /** Absent for one in pawl.yaml that has not run. */
  step?: number | undefined
  /** The workspace that has that step, where the result came by a fork or a merge. */
  workspace?: string | undefined
  status: CheckStatus
  /** It connected to something, so files cannot vouch for it. */
  external: boolean
  /** The inputs that differ now: paths, and variables as `$NAME`. */
  changed: string[]
  /** The files that it read, that look like tests, and that were changed in the workspace. */
  changedTests?: string[] | undefined
}

export interface TaskInfo {
  id: string
  title?: string | undefined
  status: TaskState | 'stale'
  owner?: string | undefined
  /** When the claim lapses. One that a session holds ends with the session. */
  expiresAt?: string | undefined
  /** The fork that claimed and finished it, and has not been merged. */
  finishedIn?: string | undefined
  /** The one that it is judged by. */
  check?: string | undefined
  /** What a command put in the place of the check that a person gave. Empty if it removed that. */
  ignoredCheck?: string | undefined
  after: string[]
  /** Those of `after` that hold it up. */
  waitsFor: string[]
  /** It is done, and has no check, or only one that an agent added to a person's task. */
  unverified?: true | undefined
  /** For a stale one, the inputs of its check that differ, and whether that has failed on these very files. */
  changed?: string[] | undefined
  failing?: true | undefined
  /** For one that is done, as for its check. */
  changedTests?: string[] | undefined
}

export interface NewTask {
  id: string
  title?: string | undefined
  check?: string | undefined
  after?: string[] | undefined
}

export const TASK_ENDINGS = ['release', 'done', 'fail', 'cancel'] as const
export type TaskEnding = (typeof TASK_ENDINGS)[number]

export const SETTLEMENTS = ['done', 'retry'] as const
/** `done`: the effect happened. `retry`: it did not, so it may run again. */
export type Settlement = (typeof SETTLEMENTS)[number]

export interface LedgerEntry {
  key: string
  /** `unsettled`: it was cut off, or failed after it reached a server, and may or may not have happened. `failed`: it may run again. */
  status: 'running' | 'done' | 'failed' | 'unsettled'
  startedAt: string
  command?: string[] | undefined
  workspace?: string | undefined
  step?: number | undefined
  settledBy?: string | undefined
}

/** The answer to a program that wants to run an effect. Only `granted` lets it. */
export interface Turn {
  status: 'granted' | 'done' | 'unsettled'
  /** Names this try, for reporting its outcome or settling it. */
  attempt: string
  value?: unknown
  /** What a command printed, in base64. `cut`: there was more. */
  output?: { stdout: string; stderr: string; cut: boolean } | undefined
}

export interface MemoryInfo {
  /** Relative to the project. */
  path: string
  /** `unreviewed` is served in its own workspace alone. Neither it nor `withheld` leaves by apply or commit. */
  status: 'served' | 'unreviewed' | 'withheld' | 'superseded'
  reason?: string | undefined
  /** Its first line. */
  summary: string
  /** Changes when its text does. A review takes it as `seen`. */
  id: string
  /** Only where it was asked for. */
  text?: string | undefined
}

export interface Briefing {
  /** What an agent is given. */
  text: string
  goal: string
  tasks: TaskInfo[]
  next: string | null
  checks: CheckInfo[]
  unsettled: string[]
  withheld: { path: string; reason: string }[]
  /** Files that could not be read. */
  problems: string[]
}

export interface AgentInfo {
  name: string
  /** It has rules of its own, and so runs in a fork that was made for it. */
  forks: boolean
}
