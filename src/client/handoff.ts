// The API calls for briefings, tasks, checks, notes and side effects, through which one session hands over to the next.
// The CLI and the MCP server use them.

import type { Moved } from '../protocol/api.ts'
import type {
  AgentInfo,
  Briefing,
  CheckInfo,
  LedgerEntry,
  MemoryInfo,
  NewTask,
  Settlement,
  TaskEnding,
  TaskInfo,
  Turn,
} from '../protocol/handoff.ts'
import type { Input } from '../protocol/requests.ts'
import type { RunRequest } from '../protocol/run.ts'
import type { Connection } from './connection.ts'
import { Link } from './link.ts'
import type { Workspace } from './workspace.ts'

export type NoteOptions = Pick<Input<'POST /workspaces/:workspace/notes'>, 'source' | 'append' | 'supersedes'>

export class Handoff {
  readonly link: Link

  constructor(connection: Connection, workspace: Pick<Workspace, 'id' | 'directory'>) {
    this.link = new Link(connection, workspace)
  }

  briefing(): Promise<Briefing> {
    return this.link.get('briefing')
  }

  agents(): Promise<AgentInfo[]> {
    return this.link.get('agents')
  }

  checks(): Promise<CheckInfo[]> {
    return this.link.get('checks')
  }

  tasks(): Promise<TaskInfo[]> {
    return this.link.get('tasks')
  }

  addTask(task: NewTask): Promise<TaskInfo> {
    return this.link.post('tasks', task)
  }

  async claim(
    options: Pick<Input<'POST /workspaces/:workspace/claims'>, 'id' | 'owner' | 'leaseSeconds' | 'wait'>,
  ): Promise<TaskInfo | undefined> {
    return (await this.link.post('claims', { ...options, ...this.checking() })).task
  }

  renew(
    id: string,
    options: Pick<Input<'POST /workspaces/:workspace/claims/renew'>, 'owner' | 'leaseSeconds'>,
  ): Promise<TaskInfo> {
    return this.link.post('claims/renew', { id, ...options })
  }

  endTask(id: string, ending: TaskEnding): Promise<TaskInfo> {
    return this.link.post('tasks/end', { id, ending, ...this.checking() })
  }

  recoverTasks(): Promise<Moved> {
    return this.link.post('tasks/recover')
  }

  note(path: string, text: string, options: NoteOptions): Promise<Moved> {
    return this.link.post('notes', { path, text, ...options })
  }

  promote(path: string, check: string): Promise<Moved> {
    return this.link.post('notes/promote', { path, check, ...this.checking() })
  }

  memory(): Promise<MemoryInfo[]> {
    return this.link.get('memory')
  }

  review(verdict: 'accept' | 'reject', paths: string[]): Promise<Moved & { paths: string[] }> {
    return this.link.post('memory/review', { verdict, paths })
  }

  ledger(): Promise<LedgerEntry[]> {
    return this.link.get('ledger')
  }

  async settle(key: string, as: Settlement, attempt?: string): Promise<void> {
    await this.link.post('ledger/settle', { key, as, attempt })
  }

  /**
   * Asks the ledger whether the side effect `key` may run, and calls `use` with the answer. Waits while another process
   * is running the effect. If the turn is granted, `use` must run the effect as a command.
   */
  async withTurn<T>(key: string, use: (turn: Turn) => Promise<T>): Promise<T> {
    const { connection } = this.link
    for await (const turn of connection.lines(`POST ${this.link.base}/ledger/take`, {
      key,
      forCommand: true,
    }))
      return await use(turn)
    throw connection.lost(new Error('no answer came'))
  }

  /** The environment for a check that the daemon may have to run for this request. */
  private checking(): Pick<RunRequest, 'env' | 'umask'> {
    const { env, umask } = this.link.launching({})
    return { env, umask }
  }
}
