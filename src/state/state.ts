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
  /**
   * The state's directory. The default is `.agent/` in the project, which is the nearest directory upward that has
   * `.agent/`, pawl.yaml or `.git`.
   */
  directory?: string | undefined
  /** The owner's name on task claims. The default identifies this process or, in a workspace, its session. */
  owner?: string | undefined
}

/** What all the scopes of one directory share. */
interface Backends {
  folder: Folder
  locks: Locks
  board: Board
  ledger: Ledger
  /** Set only for the project's own `.agent/` in a workspace, because the daemon knows no other state directory. */
  daemon: DaemonLink | undefined
}

/** Where locks go inside a workspace. The directory is private to it, and keeps lock files out of checkpoints. */
const LOCKS_INSIDE = '/run/lock/pawl-state'

/** Opens an agent's state directory. Nothing is created on disk until something is written. */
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

/**
 * An agent's durable state: its steps, tasks, values, notes and side effects. Any number of processes may use one
 * directory at once.
 */
export class State {
  /** The state's directory. For a scope, this is the scope's own subdirectory. */
  readonly directory: string
  readonly tasks: Tasks
  readonly store: Store
  readonly notes: Notes
  readonly #backends: Backends
  readonly #prefix: string
  readonly #steps: Records

  /** @internal */
  constructor(backends: Backends, prefix: string, owner: string | undefined) {
    const { folder, locks, board, daemon } = backends
    this.directory = resolve(folder.root, prefix)
    this.tasks = new Tasks(board, owner)
    this.store = new Store(new Records(folder, locks, prefix + AGENT_FILES.store))
    this.notes = new Notes(folder, locks, daemon, prefix)
    this.#backends = backends
    this.#prefix = prefix
    this.#steps = new Records(folder, locks, prefix + AGENT_FILES.steps)
  }

  /**
   * Runs `work` unless a step with this id has already finished, and returns the step's result after a round trip
   * through JSON. The result is on disk before this returns. A step that fails or is interrupted runs again, so put its
   * side effects into `once`.
   */
  async step<T>(id: string, work: () => T | Promise<T>): Promise<T> {
    return this.#steps.hold(id, async (found) => (found ? (found.value as T) : this.#steps.put(id, await work())))
  }

  /**
   * Runs a side effect, or returns its stored result if it has already succeeded. `effect` gets the key, to pass on as
   * an idempotency key. If an attempt was interrupted, or threw after it may have reached a server, later calls fail
   * with the code `unsettled` until `settle` or a `probe` decides what happened.
   */
  once<T>(key: string, effect: (key: string) => T | Promise<T>, options: OnceOptions = {}): Promise<T> {
    return once(this.#backends.ledger, key, effect, options)
  }

  ledger(): Promise<LedgerEntry[]> {
    return this.#backends.ledger.list()
  }

  settle(key: string, as: Settlement): Promise<void> {
    return settle(this.#backends.ledger, key, as)
  }

  /** @internal For the adapters. */
  get ownLedger(): Ledger {
    return this.#backends.ledger
  }

  /** Runs `work` while holding a named lock, which all processes share. The lock is freed if its holder is killed. */
  lock<T>(name: string, work: () => T | Promise<T>): Promise<T> {
    return this.#backends.locks.hold(`lock ${name}`, work)
  }

  /**
   * Returns the state for a subagent, with its own steps, store, notes and artifacts. The tasks, memory, locks and
   * ledger are shared.
   */
  scope(name: string): State {
    checkName('scope', name)
    return new State(this.#backends, `${this.#prefix}${AGENT_FILES.scopes}/${name.toLowerCase()}/`, name)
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
