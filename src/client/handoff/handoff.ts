import type { WorkspaceInfo } from '../../protocol/api.ts'
import type { AgentInfo, Briefing } from '../../protocol/handoff.ts'
import type { Connection } from '../connection.ts'
import type { Command } from '../exec.ts'
import { Link } from '../link.ts'
import { Processes } from '../processes.ts'
import { Checks } from './checks.ts'
import { Ledger, type OnceOptions, type OnceResult, once } from './ledger.ts'
import { Notes } from './notes.ts'
import { Tasks } from './tasks.ts'

/** The methods of a workspace through which one session hands its work over to the next. */
export class Handoff extends Processes {
  readonly #link: Link

  constructor(connection: Connection, info: WorkspaceInfo) {
    super(connection, info)
    this.#link = new Link(connection, info)
  }

  get checks(): Checks {
    return new Checks(this.#link)
  }

  get tasks(): Tasks {
    return new Tasks(this.#link)
  }

  get notes(): Notes {
    return new Notes(this.#link)
  }

  get ledger(): Ledger {
    return new Ledger(this.#link)
  }

  /** Returns what a new session is told: the goal, the tasks, the checks, the pending changes and the notes. */
  briefing(): Promise<Briefing> {
    return this.#link.get('briefing')
  }

  /** Lists the agents that pawl.yaml defines. */
  agents(): Promise<AgentInfo[]> {
    return this.#link.get('agents')
  }

  /**
   * Runs a command that has a side effect, unless the effect `key` has succeeded before in any of the project's
   * workspaces. Fails with the code `unsettled` if an earlier try may or may not have had its effect.
   */
  once(key: string, command: Command, options: OnceOptions = {}): Promise<OnceResult> {
    return once(this.#link, key, command, options)
  }
}
