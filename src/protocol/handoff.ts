// The JSON of checks, tasks, the ledger, memory and the briefing.

export type {
  AgentInfo,
  Briefing,
  CheckInfo,
  CheckStatus,
  Claimed,
  LedgerEntry,
  MemoryInfo,
  NewTask,
  TaskInfo,
  Turn,
} from './schemas/handoff.ts'

/** The header in which a local client sends its environment variables, encoded as a query string. */
export const VARIABLES_HEADER = 'pawl-variables'
/** The routes that decide whether checks are fresh, and so need `VARIABLES_HEADER`. */
export const JUDGING_ROUTES = /\/(checks|tasks|claims|briefing|standing|report|apply|commit|sql)([/?]|$)/

export const TASK_ENDINGS = ['release', 'done', 'fail', 'cancel'] as const
export type TaskEnding = (typeof TASK_ENDINGS)[number]

export const SETTLEMENTS = ['done', 'retry'] as const
/** `done`: the side effect happened. `retry`: it did not, so it may run again. */
export type Settlement = (typeof SETTLEMENTS)[number]

/** Where the text of a note may come from. */
export const SOURCES = ['agent', 'user', 'ingested'] as const
