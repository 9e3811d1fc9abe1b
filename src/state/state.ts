import { existsSync, readdirSync, realpathSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { AGENT_DIRECTORY, AGENT_FILES } from '../model/agent-files.ts'
import { tolerate } from '../model/errors.ts'
import { checkName } from '../model/names.ts'
import { spelling } from '../model/text.ts'
import type { LedgerEntry, Settlement } from '../protocol/handoff.ts'
import { DaemonLink } from './daemon-link.ts'
import { FileBoard } from './file-board.ts'
import { Folder, fileNameFor } from './folder.ts'
import { daemonLedger, fileLedger, LEDGER_FILES } from './ledgers.ts'
import { Locks } from './locks.ts'
import { Notes } from './notes.ts'
import { type Ledger, type OnceOptions, once, settle } from './once.ts'
import { Records } from './records.ts'
import { Store } from './store.ts'
import { type Board, daemonBoard, Tasks } from './tasks.ts'

export interface StateOptions {
  /** By default `.agent/` in the project, which is the nearest directory upward that has it, pawl.yaml or `.git`. */
  directory?: string | undefined
  /** The name on its claims. By default one for this process, or in a workspace for its session. */
  owner?: string | undefined
}

/** What all the scopes of one directory share. */
interface Ground {
  folder: Folder
  locks: Locks
  board: Board
  ledger: Ledger
  /** Only for the project's own `.agent/`, which is the one that the daemon knows. */
  daemon: DaemonLink | undefined
}

/** A workspace's own, so that no ticket gets into a checkpoint. */
const LOCKS_INSIDE = '/run/lock/pawl-state'

/** It makes nothing until something is written. */
export function openState(options: StateOptions = {}): State {
  const link = DaemonLink.find()
  const root = resolve(options.directory ?? agentDirectoryIn(link?.directory ?? projectAbove(process.cwd())))
  const folder = new Folder(root)
  const real = join(
    tolerate(['ENOENT'], () => realpathSync(dirname(root))) ?? dirname(root),
    root.slice(dirname(root).length),
  )
  const locks = link
    ? new Locks(join(LOCKS_INSIDE, fileNameFor(real)))
    : new Locks(join(root, AGENT_FILES.local, 'locks'), () => folder.prepareLocal())
  const daemon = link && real === agentDirectoryIn(link.directory) ? link : undefined
  const effects = new Records(folder, locks, LEDGER_FILES)
  const ledger = link
    ? { ...daemonLedger(link, daemon ? '' : `${real}:`, effects), seesChildren: true }
    : fileLedger(effects)
  const board = daemon ? daemonBoard(daemon) : new FileBoard(folder, locks)
  return new State({ folder, locks, board, ledger, daemon }, '', options.owner)
}

/** What an agent must not forget. Any number of processes may use one directory at once. */
export class State {
  /** For a scope, its own. */
  readonly directory: string
  readonly tasks: Tasks
  readonly store: Store
  readonly notes: Notes
  readonly #ground: Ground
  readonly #prefix: string
  readonly #steps: Records

  /** @internal */
  constructor(ground: Ground, prefix: string, owner: string | undefined) {
    const { folder, locks, board, daemon } = ground
    this.directory = resolve(folder.root, prefix)
    this.tasks = new Tasks(board, owner)
    this.store = new Store(new Records(folder, locks, prefix + AGENT_FILES.store))
    this.notes = new Notes(folder, locks, daemon, prefix)
    this.#ground = ground
    this.#prefix = prefix
    this.#steps = new Records(folder, locks, prefix + AGENT_FILES.steps)
  }

  /**
   * Runs `work` unless a step of that id has finished, and gives its result as JSON keeps it. That is on disk before
   * this returns. A step that fails or is cut off runs again, so put its side effects into `once`.
   */
  async step<T>(id: string, work: () => T | Promise<T>): Promise<T> {
    return this.#steps.hold(id, async (found) => (found ? (found.value as T) : this.#steps.put(id, await work())))
  }

  /**
   * Runs a side effect unless it has succeeded, in which case its result is replayed. `effect` gets the key, to pass on
   * as an idempotency key. One that was cut off, or that threw and may have reached a server, fails with `unsettled`
   * until it is settled.
   */
  once<T>(key: string, effect: (key: string) => T | Promise<T>, options: OnceOptions = {}): Promise<T> {
    return once(this.#ground.ledger, key, effect, options)
  }

  ledger(): Promise<LedgerEntry[]> {
    return this.#ground.ledger.list()
  }

  settle(key: string, as: Settlement): Promise<void> {
    return settle(this.#ground.ledger, key, as)
  }

  /** @internal For the adapters. */
  get ownLedger(): Ledger {
    return this.#ground.ledger
  }

  /** One holder at a time, in any process. The lock of a holder that was killed is free. */
  lock<T>(name: string, work: () => T | Promise<T>): Promise<T> {
    return this.#ground.locks.hold(`lock ${name}`, work)
  }

  /** A subagent's own steps, store, notes and artifacts. It shares the tasks, memory, locks and ledger. */
  scope(name: string): State {
    checkName('scope', name)
    return new State(this.#ground, `${this.#prefix}${AGENT_FILES.scopes}/${name.toLowerCase()}/`, name)
  }
}

function agentDirectoryIn(project: string): string {
  const names = tolerate(['ENOENT', 'EACCES', 'EPERM'], () => readdirSync(project)) ?? []
  return join(project, spelling(names, AGENT_DIRECTORY) ?? AGENT_DIRECTORY)
}

function projectAbove(start: string, at = start): string {
  if ([agentDirectoryIn(at), join(at, 'pawl.yaml'), join(at, '.git')].some((path) => existsSync(path))) return at
  return dirname(at) === at ? start : projectAbove(start, dirname(at))
}
