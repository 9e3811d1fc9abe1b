import {
  type Changed,
  describeStep,
  type Ended,
  type Event,
  isRemark,
  type Said,
  type Slice,
  type Started,
  unexpired,
} from '../evidence/index.ts'
import { Branch, type State } from '../graph/index.ts'
import { showsPrompts, withoutPrompt } from '../model/agents.ts'
import type { StepKind } from '../protocol/api.ts'
import { logError } from '../store/index.ts'
import { carryMetadata } from '../tree/file-metadata.ts'
import type { Key, Tree } from '../tree/tree.ts'
import { droppedRoots } from './roots.ts'
import type { AgentState } from './settings/agent-state.ts'
import type { Config } from './settings/config.ts'
import type { Ownership } from './settings/ownership.ts'
import { copySettings, type Settings, type SettingsChanges } from './settings/settings.ts'
import type { WorkingState } from './settings/working-state.ts'
import { WorkspaceTable } from './tables/workspaces.ts'
import type { Caller, Workspace } from './workspace.ts'

/** Says how a verb changes the workspace's ancestry. It is called at the commit, with the verb's new state. */
export type Ancestry = (branch: Branch, state: State) => void

/** Events and a new state that are stored together or not at all. Until `commit`, the workspace is as it was. */
export class Transaction implements Settings {
  state: State
  config: Config
  ownership: Ownership
  workingState: WorkingState
  agentState: AgentState
  private readonly workspace: Workspace
  private readonly events: [number, Event][] = []
  private readonly prompts: Said[] = []
  /** The trees that this transaction has saved, by id, so that they need not be loaded and hashed again. */
  private readonly trees = new Map<string, Tree>()
  /** What the commit does to the history graph, in order. */
  private readonly moves: ((branch: Branch) => void)[] = []
  private lastStep: number | undefined

  constructor(workspace: Workspace) {
    this.workspace = workspace
    this.state = workspace.state
    this.config = { ...workspace.config }
    this.ownership = { ...workspace.ownership }
    this.workingState = { ...workspace.workingState }
    this.agentState = { ...workspace.agentState }
  }

  get isEmpty(): boolean {
    const { base, head } = this.workspace.state
    return (
      this.events.length + this.moves.length === 0 && this.state.base.id === base.id && this.state.head.id === head.id
    )
  }

  add(step: number, event: Event): void {
    this.events.push([step, event])
  }

  /** Stores what was said in a step, which must stay out of the log's events. */
  keepPrompt(step: number, words: string[]): void {
    this.prompts.push([step, words])
  }

  /** Logs the start of a new step, and returns its number. */
  start(
    kind: StepKind,
    caller: Pick<Caller, 'actor' | 'trigger'> & Partial<Caller>,
    details: Partial<Started> = {},
  ): number {
    const step = (this.lastStep ?? this.workspace.log.lastStep) + 1
    this.lastStep = step
    this.workingState.open = [...this.workingState.open, step]
    const { actor, trigger, triggerId, session, fetched } = caller
    const unattended = isUnwatched(this.workspace, caller) || undefined
    const at = new Date().toISOString()
    const words = details.command && this.workspace.redactor.words(details.command)
    const command = words && showsPrompts(details) ? withoutPrompt(words) : words
    if (words && command !== words) this.keepPrompt(step, words)
    this.add(step, { type: 'started', kind, at, actor, trigger, triggerId, session, unattended, ...details, command })
    if (fetched) this.add(step, { type: 'fetched', from: this.workspace.redactor.text(fetched) })
    return step
  }

  /** Changes the state without logging a step. Without `ancestry`, the new state's parent is the state before. */
  move(next: Partial<State>, ancestry?: Ancestry): void {
    const [before, after] = [this.state, { ...this.state, ...next }]
    this.state = after
    if (!ancestry) return
    this.moves.push((branch) => {
      branch.advance(before)
      ancestry(branch, after)
    })
  }

  /** Changes the state, and logs the change under `step`. */
  change(
    step: number,
    next: Partial<State>,
    details: { host?: [Tree, Tree] | undefined; shared?: Changed['shared']; ancestry?: Ancestry | undefined } = {},
  ): void {
    const slice = (before: Tree, after = before): Slice | undefined =>
      before.id === after.id ? undefined : [this.save(before), this.save(after)]
    const [head, base] = [slice(this.state.head, next.head), slice(this.state.base, next.base)]
    this.add(step, {
      type: 'changed',
      head,
      base,
      host: details.host?.map((tree) => this.save(tree)) as Slice | undefined,
      shared: details.shared,
    })
    this.move(next, details.ancestry)
  }

  /**
   * Ends a step. The transaction's current state becomes the step's checkpoint. `named` has the keys that the user gave
   * the step's verb, whose changes are listed even if they are scratch.
   */
  end(step: number, details: Partial<Ended> = {}, named: Key[] = []): void {
    const { store } = this.workspace
    const events = this.eventsOf(step, details.withChildren === true)
    const description = describeStep(this.workspace, events, (id) => this.trees.get(id) ?? store.tree(id), named)
    const changed = description && description.changes.length + description.git.length > 0
    this.workingState.open = this.workingState.open.filter((open) => open !== step)
    const { state } = this
    this.moves.push((branch) => {
      branch.advance(state)
      branch.mark(step)
    })
    this.add(step, {
      type: 'ended',
      at: new Date().toISOString(),
      base: this.save(this.state.base),
      head: this.save(this.state.head),
      changes: changed ? store.writeRecord(JSON.stringify(description)) : undefined,
      changeCount: description?.changes.length || undefined,
      ...details,
    })
  }

  /**
   * Stores the events, state and settings, and updates the workspace. `within` writes further rows in the same SQLite
   * transaction.
   */
  commit({ durable = true, within }: { durable?: boolean; within?: () => void } = {}): void {
    const { store, log, id, project, positions } = this.workspace
    const [base, head] = [this.save(this.state.base), this.save(this.state.head)]
    const fileMetadata = carryMetadata(this.config.fileMetadata, this.workspace.state.head, this.state.head)
    const settings = copySettings(this, fileMetadata === this.config.fileMetadata ? {} : { config: { fileMetadata } })
    const write = (branch: Branch | undefined): void => {
      branch?.save(positions)
      if (this.events.length > 0) log.chain.append(this.events)
      log.prompts.add(this.prompts)
      new WorkspaceTable(store.catalog).update(id, base, head, settings)
      within?.()
    }
    project.graph.commit(() => this.extendGraph(), write, durable)
    store.pins.addRoots(droppedRoots(this.workspace, this))
    Object.assign(this.workspace, { state: this.state }, settings)
    this.emit()
  }

  private extendGraph(): Branch | undefined {
    const { workspace, moves, state } = this
    if (moves.length === 0 && state === workspace.state) return undefined
    const branch = new Branch(workspace.project.graph, workspace.tips, workspace.state)
    for (const move of moves) move(branch)
    branch.advance(state)
    return branch
  }

  private eventsOf(step: number, withChildren: boolean): Event[] {
    const { log } = this.workspace
    const stored = withChildren ? unexpired(log.family(step)) : log.ofStep(step)
    const steps = new Set([step, ...stored.map((event) => event.step)])
    for (const [number, event] of withChildren ? this.events : [])
      if (event.type === 'started' && steps.has(event.parent ?? -1)) steps.add(number)
    return [...stored, ...this.events.flatMap(([number, event]) => (steps.has(number) ? event : []))]
  }

  private emit(): void {
    const { workspace } = this
    for (const [step, event] of this.events) {
      if (event.type === 'started') workspace.emit({ type: 'step-started', step, kind: event.kind })
      if (event.type === 'ended') workspace.emit({ type: 'step-ended', step, exitCode: event.exitCode })
      if (isRemark(event)) workspace.emit({ type: 'recorded', step, what: event.type })
    }
    // The transaction is stored, so nothing that goes wrong here may look like its failure.
    for (const watcher of workspace.headWatchers) {
      try {
        watcher()
      } catch (error) {
        logError('a watcher of the head failed', error, workspace)
      }
    }
  }

  private save(tree: Tree): string {
    this.trees.set(tree.id, tree)
    return this.workspace.store.saveTree(tree)
  }
}

/**
 * Whether the caller is unattended, or is an agent that runs outside this workspace, where pawl cannot record what it
 * reads.
 */
export function isUnwatched({ id }: Workspace, { unattended, role, inside }: Partial<Caller>): boolean {
  return unattended === true || (role === 'agent' && inside?.workspace !== id)
}

/**
 * Returns the step of this workspace in which the caller runs, if any. The steps that the caller starts are its
 * children.
 */
export function parentFor({ id }: Workspace, { inside }: Caller): number | undefined {
  return inside?.workspace === id ? inside.step : undefined
}

/**
 * Changes settings without a step. What a person chooses, in `config` and `ownership`, is durable by default. The other
 * parts describe working files and sessions, which a power cut ends anyway.
 */
export function updateSettings(
  workspace: Workspace,
  changes: SettingsChanges,
  { durable = Boolean(changes.config ?? changes.ownership) } = {},
): void {
  const transaction = new Transaction(workspace)
  Object.assign(transaction, copySettings(workspace, changes))
  transaction.commit({ durable })
}

/** Adds one event that changes no state. */
export function record(workspace: Workspace, step: number, event: Event): void {
  const transaction = new Transaction(workspace)
  transaction.add(step, event)
  transaction.commit()
}
