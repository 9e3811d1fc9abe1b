// Migrates a store from format 5 to 6. Format 5 kept a link for each fork and merge, and had no history graph. The
// migration replays those links and the workspaces' logs in order of time, so that the graph has every merge and each
// workspace keeps its base.

import { differVisibly, Log, type Logged, loggedWorkspaces, only, type Taken } from '../evidence/index.ts'
import {
  Branch,
  eachLine,
  Graph,
  hasNodes,
  Positions,
  PRESENT,
  projectOf,
  type State,
  sameProject,
  type Tips,
  withProject,
} from '../graph/index.ts'
import { PawlError } from '../model/errors.ts'
import { BARE_LAYOUT, ProjectTable } from '../sources/index.ts'
import type { Store } from '../store/index.ts'
import { mergeTrees } from '../tree/merge.ts'
import { Tree } from '../tree/tree.ts'
import type { WorkspaceRow } from './tables/workspaces.ts'
import { WorkspaceTable } from './tables/workspaces.ts'

/**
 * A fork or merge in format 5. It has the time of the source's checkpoint, and the parts of its trees that were taken.
 */
interface Link extends Taken {
  at: string
  base: string
  head: string
}

interface Checkpoint {
  step: number
  at: string
  events: Logged[]
  /** Absent if its files have expired. */
  state: State | undefined
}

interface Replayed {
  log: Log
  /** The checkpoints that have not been replayed yet, oldest first. */
  checkpoints: Checkpoint[]
  branch?: Branch
  /**
   * The stored base and the correct one, where they differ. Format 5 did not advance the base when a merge brought the
   * host's changes into a pending file.
   */
  laggingBase?: { stored: Tree; actual: Tree } | undefined
}

/**
 * Builds the graph of each project that has none, and signs the logs' heads over their global ids.
 * The `links` table is dropped last, so an interrupted migration
 * continues at the next start.
 */
export function migrateLinks(store: Store): void {
  const { catalog } = store
  if (!catalog.get("SELECT name FROM sqlite_schema WHERE name = 'links'")) return
  const table = new WorkspaceTable(catalog)
  for (const project of new ProjectTable(catalog).ids())
    if (table.hasAnyIn(project) && !hasNodes(catalog, project)) new Migration(store, project).run()
  catalog.transaction(() => {
    for (const id of loggedWorkspaces(catalog)) new Log(store, id).chain.upgradeHead()
    catalog.run('DROP TABLE links')
  })
}

class Migration {
  private readonly store: Store
  private readonly graph: Graph
  private readonly links: Link[]
  private readonly rows: WorkspaceRow[]
  private readonly workspaces = new Map<number, Replayed>()

  constructor(store: Store, project: number) {
    this.store = store
    this.graph = new Graph(store, project)
    this.links = store.catalog.all('SELECT * FROM links WHERE project = ?', project)
    this.rows = store.catalog.all('SELECT * FROM workspaces WHERE project = ?', project)
    for (const id of new Set([...this.rows.map((row) => row.id), ...this.links.map(({ source }) => source)])) {
      const log = new Log(store, id)
      this.workspaces.set(id, { log, checkpoints: this.checkpointsOf(id, log) })
    }
  }

  run(): void {
    const inOrder = [...this.workspaces]
      .flatMap(([id, { checkpoints }]) => checkpoints.map(({ step, at }) => ({ id, step, at })))
      .sort((a, b) => Date.parse(a.at) - Date.parse(b.at))
    const replayAll = (): void => {
      this.graph.addHost(Tree.empty)
      for (const { id, step } of inOrder) this.replayUntil(id, step)
    }
    this.graph.commit(replayAll, () => {
      for (const { id } of this.rows) this.workspaces.get(id)?.branch?.save(new Positions(this.store.catalog, id))
    })
  }

  private checkpointsOf(id: number, log: Log): Checkpoint[] {
    const byStep = new Map<number, Logged[]>()
    const all = log.legible()
    for (const event of all) if (!byStep.get(event.step)?.push(event)) byStep.set(event.step, [event])
    const taken = this.links.filter(({ source }) => source === id)
    const asTaken = (step: number): State | undefined => this.kept(taken.find((link) => link.source_step === step))
    const checkpoints = only(all, 'ended').map((ended): Checkpoint => {
      const { step, at } = ended
      return { step, at, events: byStep.get(step) ?? [], state: this.kept(ended) ?? asTaken(step) }
    })
    // Of a workspace that was removed with `--forget`, only the links are left.
    const ends = [
      ...this.links.flatMap(({ workspace, step, at }) => (workspace === id ? { step, at } : [])),
      ...taken.map(({ source_step: step, at }) => ({ step, at })),
    ]
    for (const { step, at } of all.length > 0 ? [] : ends.sort((a, b) => a.step - b.step))
      if (checkpoints.at(-1)?.step !== step) checkpoints.push({ step, at, events: [], state: asTaken(step) })
    const row = this.rows.find((each) => each.id === id)
    if (row) checkpoints.push({ step: PRESENT, at: new Date().toISOString(), events: [], state: this.kept(row) })
    return checkpoints
  }

  /** Replays a workspace's checkpoints up to `step`, and returns its tips at that checkpoint. */
  private replayUntil(id: number, step: number): Tips | undefined {
    const workspace = this.workspaces.get(id) as Replayed
    while (!workspace.branch?.at(step) && workspace.checkpoints.some((each) => each.step === step)) {
      const checkpoint = workspace.checkpoints.shift() as Checkpoint
      try {
        this.replay(id, workspace, checkpoint)
      } catch (error) {
        // An unreadable checkpoint must not keep the whole store from opening. `fsck` reports it.
        if (!(error instanceof PawlError && ['damaged', 'expired'].includes(error.code))) throw error
      }
      workspace.branch?.mark(checkpoint.step)
    }
    return workspace.branch?.at(step)?.tips
  }

  private replay(id: number, workspace: Replayed, checkpoint: Checkpoint): void {
    const { graph, store } = this
    const { step, events } = checkpoint
    const link = this.links.find((each) => each.workspace === id && each.step === step)
    const source = link && this.replayUntil(link.source, link.source_step)
    const isImported = step <= workspace.log.lastImported
    const { branch } = workspace
    if (!branch) {
      const stored = checkpoint.state ?? this.kept(link)
      const inherited = link && this.workspaces.get(link.source)?.laggingBase
      if (stored && inherited && this.isBehind(stored, inherited.actual)) workspace.laggingBase = inherited
      const state = withActualBase(workspace, stored)
      if (state && source && step === 0) workspace.branch = Branch.fork(graph, source, state)
      else if (state)
        workspace.branch = Branch.start(graph, state, isImported ? [] : [graph.addHost(projectOf(state.base))])
      return
    }

    // An undo, a restore or a discard may have taken the host's changes out of the head again.
    const { laggingBase } = workspace
    const isReverting = ['undo', 'restore', 'discard'].includes(only(events, 'started')[0]?.kind ?? '')
    if (isReverting && laggingBase && !(checkpoint.state && this.isBehind(checkpoint.state, laggingBase.actual)))
      workspace.laggingBase = undefined

    // If a checkpoint's files have expired, the last known state stands in. Such a node cannot be a merge base, because
    // no fork or merge took that checkpoint.
    const state = withActualBase(workspace, checkpoint.state) ?? branch.state
    const [started] = isImported ? [] : only(events, 'started')
    const [{ base, head, host } = { base: undefined, head: undefined, host: undefined }] = only(events, 'changed')
    const [rewound] = only(events, 'rewound')
    const isSpecial = link || rewound || ['sync', 'apply', 'undo'].includes(started?.kind ?? '')
    const before = isSpecial && this.kept({ base: base?.[0] ?? state.base.id, head: head?.[0] ?? state.head.id })
    if (before) branch.advance(withActualBase(workspace, before) ?? before)

    if (link && source) this.replayMerge(workspace, branch, checkpoint, link, source)
    else if (started?.kind === 'sync') {
      const synced = checkpoint.state?.base ?? this.laterBase(workspace)
      if (synced) branch.join({ ...state, base: synced }, { project: [graph.addHost(projectOf(synced))] })
    } else if (started?.kind === 'apply' && checkpoint.state && host) {
      const isWhole = !differVisibly({ store, layout: BARE_LAYOUT }, projectOf(state.base), projectOf(state.head))
      branch.apply(state, store.tree(host[1]), isWhole ? 'whole' : 'picked')
    } else if (started?.kind === 'undo' && started.target !== undefined) {
      const undone = workspace.log.family(started.target, workspace.log.undone(step - 1))
      const joins = [...new Set(undone.map((event) => event.step))].flatMap((each) => branch.at(each)?.joins ?? [])
      branch.undo(state, joins.reverse())
    } else if (started && rewound) {
      const target = branch.at(rewound.to)
      if (target) branch.restore(state, target.tips, false)
      else branch.discard(state)
    } else branch.advance(state)
  }

  /**
   * Replays a merge. If the merge left paths out, it took only part of its source's checkpoint, and both workspaces get
   * a node for that part.
   */
  private replayMerge(workspace: Replayed, branch: Branch, { state }: Checkpoint, link: Link, source: Tips): void {
    const { graph, store } = this
    const other = this.workspaces.get(link.source)?.branch as Branch
    const taken = { base: store.tree(link.base), head: store.tree(link.head) }
    const whole = projectOf(graph.treeOf([source.project]))
    const isPartial = differVisibly({ store, layout: BARE_LAYOUT }, whole, projectOf(taken.head))
    const part = isPartial ? branch.partOf(source, taken, ['project']) : source
    const parents = eachLine((line) => [part[line]])
    const merged = withProject(branch.state.base, graph.treeOf(graph.hostBases([branch.tips.project, part.project])))
    workspace.laggingBase = state && this.isBehind(state, merged) ? { stored: state.base, actual: merged } : undefined
    branch.join(withActualBase(workspace, state) ?? { ...branch.state, base: merged }, parents)
    if (isPartial) other.share(source, part)
  }

  /**
   * Whether the head already has all the changes from its base to `newer`. If so, `newer` can become the base without
   * making any of them look reverted.
   */
  private isBehind({ base, head }: State, newer: Tree): boolean {
    if (sameProject(base, newer)) return false
    const sides = { base: projectOf(base), ours: projectOf(head), theirs: projectOf(newer) }
    const { tree, conflicts } = mergeTrees(sides, { blobs: this.store, objects: 'union' })
    return conflicts.length === 0 && !differVisibly({ store: this.store, layout: BARE_LAYOUT }, sides.ours, tree)
  }

  /** Recovers the base that an expired sync produced, if a later checkpoint still has that base. */
  private laterBase({ checkpoints }: Replayed): Tree | undefined {
    const movesBase = ({ events }: Checkpoint): boolean => only(events, 'changed').some(({ base }) => base)
    const next = checkpoints.find((each) => each.state || movesBase(each))
    return next && !movesBase(next) ? next.state?.base : undefined
  }

  /** Loads the state with these tree ids. Returns undefined if garbage collection has dropped either tree. */
  private kept(ids: { base: string; head: string } | undefined): State | undefined {
    const { store } = this
    const isKept = ids && [ids.base, ids.head].every((id) => id === Tree.empty.id || store.packs.has(id))
    return isKept ? { base: store.tree(ids.base), head: store.tree(ids.head) } : undefined
  }
}

function withActualBase({ laggingBase }: Replayed, state: State | undefined): State | undefined {
  if (!state || !laggingBase || !sameProject(state.base, laggingBase.stored)) return state
  return { base: withProject(state.base, laggingBase.actual), head: state.head }
}
