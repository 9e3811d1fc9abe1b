// The entry point `pawl`. Whatever is exported here must keep working.
import { Connection, type ConnectOptions } from './connection.ts'
import { Pawl } from './pawl.ts'

export type { ErrorCode } from '../model/errors.ts'
export { PawlError } from '../model/errors.ts'
export type { PolicySettings } from '../model/policy/settings.ts'
export type { Role } from '../model/roles.ts'
export type {
  Applied,
  Blame,
  Change,
  ChangeStat,
  Effect,
  Hunk,
  HunkChoice,
  Moved,
  Notice,
  NoticeCode,
  ProcessInfo,
  Question,
  Status,
  Step,
  StepDetail,
  WorkspaceListing,
} from '../protocol/api.ts'
export type { Briefing, CheckInfo, LedgerEntry, MemoryInfo, TaskInfo } from '../protocol/handoff.ts'
export type {
  FileInfo,
  ImageInfo,
  LimitChanges,
  Limits,
  OutputEvent,
  Preview,
  Screen,
  SecretInfo,
  TemplateInfo,
  TenantInfo,
  TerminalInfo,
  TokenInfo,
  Transition,
  Trigger,
  Usage,
  WorkspaceEvent,
} from '../protocol/live.ts'
export type { ConflictInfo, Preflight, Resolution } from '../protocol/preflight.ts'
export type {
  Approval,
  Artifact,
  Attempt,
  Comment,
  Exported,
  Imported,
  QueryResult,
  Report,
} from '../protocol/record.ts'
export type { Attachment } from './attachment.ts'
export type { Evidence } from './evidence.ts'
export type { BackgroundOptions, ExecOptions, ExecResult, Process } from './exec.ts'
export type { BatchedFile } from './files.ts'
export type { OnceOptions, OnceResult } from './handoff/ledger.ts'
export type { CreateOptions, GitSource } from './pawl.ts'
export type { Terminal } from './terminals.ts'
export type { Workspace } from './workspace.ts'
export type { ConnectOptions, Pawl }

/** Connects to a daemon. The local one is started if it is not running. */
export async function connect(options: ConnectOptions = {}): Promise<Pawl> {
  const connection = new Connection('sdk', options)
  await connection.json('GET /daemon')
  return new Pawl(connection)
}
