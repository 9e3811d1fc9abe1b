// The JSON of checks, tasks, the ledger, memory and the briefing.
import type { TaskState } from '../model/progress.ts'

/** The header in which a local client sends its environment variables, encoded as a query string. */
export const VARIABLES_HEADER = 'pawl-variables'
/** The routes that decide whether checks are fresh, and so need `VARIABLES_HEADER`. */
export const JUDGING_ROUTES = /\/(checks|tasks|claims|briefing|standing|report|apply|commit|sql)([/?]|$)/

export type CheckStatus = 'fresh' | 'stale' | 'failed'

export interface CheckInfo {
  name: string
  command: string[]
  /** Relative to the project. */
  cwd: string
  /** The step of the latest result. Absent for a check in pawl.yaml that has not run. */
  step?: number | undefined
  /** The workspace that ran that step, if the result came through a fork or a merge. */
  workspace?: string | undefined
  status: CheckStatus
  /** The check connected to a server, so unchanged files do not prove that it would still pass. */
  external: boolean
  /** The inputs that have changed since the check ran: paths, and variables as `$NAME`. */
  changed: string[]
  /** The files that the check read, that look like tests, and that were changed in the workspace. */
  changedTests?: string[] | undefined
}

export interface TaskInfo {
  id: string
  title?: string | undefined
  status: TaskState | 'stale'
  owner?: string | undefined
  /** When the claim expires. A claim that a session holds ends with the session. */
  expiresAt?: string | undefined
  /** The fork that claimed and finished the task, and has not been merged yet. */
  finishedIn?: string | undefined
  /** The check that decides whether the task is done. */
  check?: string | undefined
  /** The check that a command wrote over the person's, and that pawl ignores. Empty if the command removed it. */
  ignoredCheck?: string | undefined
  after: string[]
  /** The tasks in `after` that still block this one. */
  waitsFor: string[]
  /** The task is done but has no check, or only a check that an agent added to a person's task. */
  unverified?: true | undefined
  /** For a stale task: which inputs of its check changed, and whether the check has failed on the current files. */
  changed?: string[] | undefined
  failing?: true | undefined
  /** For a task that is done, the `changedTests` of its check. */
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
/** `done`: the side effect happened. `retry`: it did not, so it may run again. */
export type Settlement = (typeof SETTLEMENTS)[number]

export interface LedgerEntry {
  key: string
  /**
   * `unsettled`: the side effect was cut off, or failed after reaching a server, so it may or may not have happened.
   * `failed`: it may run again.
   */
  status: 'running' | 'done' | 'failed' | 'unsettled'
  startedAt: string
  command?: string[] | undefined
  workspace?: string | undefined
  step?: number | undefined
  settledBy?: string | undefined
}

/** The ledger's answer to a program that asks to run a side effect. Only `granted` allows it to run. */
export interface Turn {
  status: 'granted' | 'done' | 'unsettled'
  /** Identifies this attempt, for reporting its outcome or settling it. */
  attempt: string
  value?: unknown
  /** What the command printed, in base64. `cut`: the output was truncated. */
  output?: { stdout: string; stderr: string; cut: boolean } | undefined
}

export interface MemoryInfo {
  /** Relative to the project. */
  path: string
  /**
   * An `unreviewed` note is given to sessions only in its own workspace. Apply and commit hold back both `unreviewed`
   * and `withheld` notes.
   */
  status: 'served' | 'unreviewed' | 'withheld' | 'superseded'
  reason?: string | undefined
  /** The note's first line. */
  summary: string
  /** Changes whenever the note's text does. Pass it in a review's `seen` to act only on the text that was read. */
  id: string
  /** Present only if the request asked for this note's text. */
  text?: string | undefined
}

export interface Briefing {
  /** The briefing as the agent gets it. */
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
  /** The agent has rules of its own, so it must run in a fork that was made for it. */
  forks: boolean
}
