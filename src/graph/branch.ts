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
 * A workspace's place in the graph, as it moves during one `Graph.commit`. After each method two things hold: the tips
 * have the files of the state that was given, and their merge base with the host has the files of its base.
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

  /** A new workspace. Its base is the host as it is now, unless it was imported. */
  static start(graph: Graph, state: State, host: number[]): Branch {
    const project = graph.add(treeFor('project', state), graph.withBase(host, projectOf(state.base)))
    return new Branch(graph, { project, outside: graph.append(treeFor('outside', state), []) }, state)
  }

  /** A fork, whose parent is the checkpoint that it took. */
  static fork(graph: Graph, checkpoint: Tips, state: State): Branch {
    const branch = new Branch(graph, checkpoint, state)
    branch.moveTo(state, branch.parents)
    return branch
  }

  /** An ordinary step, whose parent is the step before. */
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

  /** A merge or a sync. The workspace now holds all the changes of `others`. */
  join(state: State, others: Partial<Parents>): void {
    const isNew = (line: Line) => (id: number) => !this.graph.descendsFrom([this.tips[line]], id)
    this.reparent(
      state,
      eachLine((line) => [this.tips[line], ...(others[line] ?? []).filter(isNew(line))]),
    )
  }

  /**
   * For a merge that leaves paths out in some `lines`: the nodes that have just what it takes from `source`. They are
   * what the workspace joins, and the source must then `share` them.
   */
  partOf(source: Tips, taken: State, lines: Line[]): Tips {
    const { graph, tips } = this
    return eachLine((line) => {
      if (!lines.includes(line)) return source[line]
      return graph.append(treeFor(line, taken), graph.mergeBases([source[line]], [tips[line], ...graph.host]))
    })
  }

  /** Notes that another workspace took `part` of this one's checkpoint `source`, if this still has that work. */
  share(source: Tips, part: Tips): void {
    const { graph, tips } = this
    const holds = (line: Line): boolean => part[line] !== source[line] && graph.descendsFrom([tips[line]], source[line])
    this.moveTo(
      this.state,
      eachLine((line) => (holds(line) ? [tips[line], part[line]] : [tips[line]])),
    )
  }

  /** Going back to a checkpoint, whose ancestors it gets. It keeps those that it has from the host, unless `exactly`. */
  restore(state: State, checkpoint: Tips, exactly: boolean): void {
    const { graph } = this
    const ours = [checkpoint.project]
    const sides = { base: graph.hostBases(ours), ours, theirs: graph.hostBases([this.tips.project]) }
    this.reparent(state, { project: exactly ? ours : graph.mergeAncestry(sides), outside: [checkpoint.outside] })
  }

  /**
   * Dropping all that is pending leaves no ancestor but the base, so that a fork still has that work to give.
   * With `host`, that state of the host is the base.
   */
  discard(state: State, host?: number): void {
    const project = host === undefined ? this.graph.hostBases([this.tips.project]) : [host]
    this.reparent(state, { project, outside: [] })
  }

  /** The host takes the state's new base and becomes `host`. */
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

  /** Reverses `joins`, latest first. `host` is what that makes of the host, if an apply is among them. */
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

  /** The present place becomes the checkpoint of `step`, with the joins since the last one. */
  mark(step: number): this {
    this.checkpoints.set(step, { tips: this.tips, joins: this.joins })
    this.joins = []
    return this
  }

  /** A checkpoint that was marked here. */
  at(step: number): Position | undefined {
    return this.checkpoints.get(step)
  }

  /** Call inside the transaction. */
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
