import type { Tree } from '../tree/tree.ts'
import type { Graph } from './graph.ts'
import { type Join, type Position, type Positions, PRESENT } from './positions.ts'
import type { State } from './state.ts'
import { eachLine, type Line, type Parents, projectOf, sameIn, sameProject, type Tips, treeFor } from './zones.ts'

/**
 * How much of the project's pending work an apply takes: all of it, all but what it must hold back, or the paths that
 * the user picked. Picked changes are new to the graph, as after `git cherry-pick`.
 */
export type Extent = 'whole' | 'held-back' | 'picked'

/**
 * A workspace's position in the graph, as it moves during one `Graph.commit`. After each method two things hold: the
 * tips have the files of the given state, and their merge base with the host has the files of that state's base.
 */
export class Branch {
  tips: Tips
  state: State
  private readonly graph: Graph
  private joins: Join[] = []
  private readonly checkpoints = new Map<number, Position>()

  constructor(graph: Graph, tips: Tips, state: State) {
    this.graph = graph
    this.tips = tips
    this.state = state
  }

  /** Starts the branch of a new workspace from the node `host`, which is empty for an imported workspace. */
  static start(graph: Graph, state: State, host: number[]): Branch {
    const project = graph.add(treeFor('project', state), graph.withBase(host, projectOf(state.base)))
    return new Branch(graph, { project, outside: graph.append(treeFor('outside', state), []) }, state)
  }

  /** Starts the branch of a fork, whose parent is the checkpoint that it was forked from. */
  static fork(graph: Graph, checkpoint: Tips, state: State): Branch {
    const branch = new Branch(graph, checkpoint, state)
    branch.moveTo(state, branch.parents)
    return branch
  }

  /** Records an ordinary step, whose parent is the step before. */
  advance(state: State): void {
    const { graph, tips, state: old } = this
    if (state === old) return
    if (!sameProject(old.base, state.base)) {
      this.moveTo(state, this.parents)
      return
    }
    this.tips = eachLine((line) =>
      sameIn(line, old, state) ? tips[line] : graph.append(treeFor(line, state), [tips[line]]),
    )
    this.state = state
  }

  /** Records a merge or a sync, after which the workspace has all the changes of `others`. */
  join(state: State, others: Partial<Parents>): void {
    const isNew = (line: Line) => (id: number) => !this.graph.descendsFrom([this.tips[line]], id)
    this.reparent(
      state,
      eachLine((line) => [this.tips[line], ...(others[line] ?? []).filter(isNew(line))]),
    )
  }

  /**
   * For a merge that leaves paths out in some `lines`, adds nodes that have only what the merge takes from `source`.
   * This workspace must then `join` the returned nodes, and the source must `share` them.
   */
  partOf(source: Tips, taken: State, lines: Line[]): Tips {
    const { graph, tips } = this
    return eachLine((line) => {
      if (!lines.includes(line)) return source[line]
      return graph.append(treeFor(line, taken), graph.mergeBases([source[line]], [tips[line], ...graph.host]))
    })
  }

  /** Records that another workspace took `part` of this one's checkpoint `source`, if this one still has that work. */
  share(source: Tips, part: Tips): void {
    const { graph, tips } = this
    const holds = (line: Line): boolean => part[line] !== source[line] && graph.descendsFrom([tips[line]], source[line])
    this.moveTo(
      this.state,
      eachLine((line) => (holds(line) ? [tips[line], part[line]] : [tips[line]])),
    )
  }

  /**
   * Records a restore, which gives the workspace the checkpoint's ancestors. It keeps the ancestors that it shares with
   * the host now, unless `exactly`.
   */
  restore(state: State, checkpoint: Tips, exactly: boolean): void {
    const { graph } = this
    const ours = [checkpoint.project]
    const sides = { base: graph.hostBases(ours), ours, theirs: graph.hostBases([this.tips.project]) }
    this.reparent(state, { project: exactly ? ours : graph.mergeAncestry(sides), outside: [checkpoint.outside] })
  }

  /**
   * Records that all pending work was dropped. The base becomes the only ancestor, so that merging a fork can bring
   * that work back. If `host` is given, that node of the host becomes the base.
   */
  discard(state: State, host?: number): void {
    const project = host === undefined ? this.graph.hostBases([this.tips.project]) : [host]
    this.reparent(state, { project, outside: [] })
  }

  /** Records an apply: the host gains the work in the state's new base, and its files are now `host`. */
  apply(state: State, host: Tree, extent: Extent): void {
    const { graph, tips } = this
    const own = [tips.project]
    const picked = extent === 'whole' ? own : graph.hostBases(own)
    const parents = extent === 'held-back' ? graph.split(tips.project, state) : picked
    const applied = graph.add(projectOf(state.base), parents)
    graph.applyToHost(projectOf(host), applied)
    this.joins.push({ applied })
    this.moveTo(state, { ...this.parents, project: applied > tips.project ? [...own, applied] : own })
  }

  /**
   * Records an undo by reversing `joins`, which come latest first. If an apply is among them, `host` is the host's tree
   * after the undo.
   */
  undo(state: State, joins: Join[], host?: Tree): void {
    const { graph } = this
    let { parents } = this
    if (host) graph.addHost(projectOf(host))
    for (const join of joins) {
      if ('applied' in join) {
        if (join.undone) graph.applyToHost(graph.treeOf(graph.host), join.applied)
        else graph.dropFromHost(join.applied)
        this.joins.push(join.undone ? { applied: join.applied } : { applied: join.applied, undone: true })
      } else {
        const { before, after } = join
        const ours = parents
        parents = eachLine((line) =>
          graph.mergeAncestry({ base: [after[line]], ours: ours[line], theirs: [before[line]] }),
        )
        this.joins.push({ before: after, after: before })
      }
    }
    // A redo may need a node for its new base. That descends from the applied work, so the next undo must drop it too.
    const project = graph.withBase(parents.project, projectOf(state.base))
    if (joins.some((join) => 'undone' in join))
      for (const applied of project.slice(parents.project.length)) this.joins.push({ applied })
    this.moveTo(state, { ...parents, project })
  }

  /** Records the current tips as the checkpoint of `step`, with the joins since the previous checkpoint. */
  mark(step: number): this {
    this.checkpoints.set(step, { tips: this.tips, joins: this.joins })
    this.joins = []
    return this
  }

  /** Returns a checkpoint that `mark` recorded on this object. */
  at(step: number): Position | undefined {
    return this.checkpoints.get(step)
  }

  /** Stores the marked checkpoints and the current tips. Call inside the catalog's transaction. */
  save(positions: Positions): void {
    for (const [step, position] of this.checkpoints) positions.set(step, position)
    positions.set(PRESENT, { tips: this.tips, joins: [] })
  }

  private get parents(): Parents {
    return eachLine((line) => [this.tips[line]])
  }

  private reparent(state: State, parents: Parents): void {
    const before = this.tips
    this.moveTo(state, parents)
    this.joins.push({ before, after: this.tips })
  }

  private moveTo(state: State, parents: Parents): void {
    const { graph } = this
    const all = { ...parents, project: graph.withBase(parents.project, projectOf(state.base)) }
    this.tips = eachLine((line) => graph.add(treeFor(line, state), all[line]))
    this.state = state
  }
}
