// A project's history: one graph of nodes, each a tree and its parents. The host's states are one line in it.
import { damaged, type Store } from '../store/index.ts'
import type { Blobs, Content } from '../tree/content.ts'
import { Tree } from '../tree/tree.ts'
import { descendsFrom, mergeAncestry, mergeBases, type Node, whatIsNeeded } from './ancestry.ts'
import { Nodes } from './nodes.ts'
import { partsOf, split } from './split.ts'
import type { State } from './state.ts'
import { mergeVirtually } from './virtual-base.ts'
import { differingKeys, projectOf, sameProject } from './zones.ts'

const MOST_CACHED = 1000

export class Graph {
  /**
   * A counter that goes up whenever the host gains or loses a workspace's work, which can move any workspace's base.
   */
  applies = 0
  private readonly store: Store
  private readonly nodes: Nodes
  /**
   * Caches the merged tree of several merge bases, by their ids. Without it, each criss-cross merge would redo all
   * earlier ones.
   */
  private readonly virtualBases = new Map<string, Tree>()
  /** The files that were written for the cached virtual bases. Nothing in the catalog refers to them. */
  private readonly virtualFiles = new Map<string, Content>()
  /** Caches each node's merge bases with the host. Without it, each merge would walk back to the last sync or apply. */
  private readonly knownHostBases = new Map<number, number[]>()

  constructor(store: Store, project: number) {
    this.store = store
    this.nodes = new Nodes(store.catalog, project)
  }

  /** The host's latest node, as a list of one. The list is empty only before the first workspace is made. */
  get host(): number[] {
    return this.nodes.host === undefined ? [] : [this.nodes.host]
  }

  mergeBases(ours: number[], theirs: number[]): number[] {
    return mergeBases(this.nodes.read, ours, theirs)
  }

  /** Returns the merge bases of `ids` with the host. Their tree is a workspace's base. */
  hostBases(ids: number[]): number[] {
    const { knownHostBases: known, nodes, host } = this
    const skipping = (id: number): Node => {
      const bases = known.get(id)
      return bases && !bases.includes(id) ? { id, parents: bases, tree: undefined } : nodes.read(id)
    }
    for (const id of ids) if (!known.has(id)) cache(known, id, mergeBases(skipping, [id], host))
    return mergeBases(skipping, ids, host)
  }

  descendsFrom(ids: number[], ancestor: number): boolean {
    return descendsFrom(this.nodes.read, ids, ancestor)
  }

  mergeAncestry(sides: { base: number[]; ours: number[]; theirs: number[] }): number[] {
    return mergeAncestry(this.nodes.read, sides)
  }

  /**
   * Returns the tree for a list of merge bases: their merge if there are several, and the empty tree if there are none.
   */
  treeOf(bases: number[]): Tree {
    const [last] = bases.slice(-1)
    if (last === undefined) return Tree.empty
    if (bases.length === 1) {
      const { tree } = this.nodes.read(last)
      if (tree === undefined) throw damaged(`node ${last} of the history has lost its files`)
      return this.store.tree(tree)
    }
    const known = this.virtualBases.get(bases.join())
    if (known) {
      // Asking for a file's chunks pins them, so that garbage collection leaves them to the caller.
      for (const file of this.virtualFiles.values()) this.store.chunkIds(file)
      return known
    }
    const rest = bases.slice(0, -1)
    const base = this.treeOf(this.mergeBases(rest, [last]))
    const tree = mergeVirtually(this.virtualBlobs(), { base, ours: this.treeOf(rest), theirs: this.treeOf([last]) })
    cache(this.virtualBases, bases.join(), tree)
    return tree
  }

  /** Runs `prepare`, which may add nodes, and stores those in one transaction with the rows that `write` adds. */
  commit<T>(prepare: () => T, write: (prepared: T) => void = () => undefined, durable = true): T {
    let wasSaved = false
    try {
      const prepared = prepare()
      const action = (): void => {
        this.nodes.save()
        write(prepared)
      }
      this.store.commit(action, { durable })
      wasSaved = true
      return prepared
    } finally {
      this.nodes.reset(wasSaved)
      if (!wasSaved) this.clearCaches()
    }
  }

  /**
   * Adds a node and returns its id, or returns its only parent if that has the same tree. Call this and the following
   * methods that add or change nodes within `commit`.
   */
  add(tree: Tree, parents: number[]): number {
    const [only] = parents
    if (only !== undefined && parents.length === 1 && this.holds(only, tree)) return only
    return this.append(tree, parents)
  }

  /** As `add`, for a tree that is known to be new. */
  append(tree: Tree, parents: number[], isHost = false): number {
    return this.nodes.add({ tree: this.store.saveTree(tree), parents, isHost })
  }

  /** Adds a state to the host's line, unless it equals the latest one. Returns the host's latest node. */
  addHost(tree: Tree): number {
    const [last] = this.host
    return last !== undefined && this.holds(last, tree) ? last : this.append(tree, this.host, true)
  }

  /**
   * Returns a node with no parents that the host descends from, so that a workspace which starts there has `base` as its
   * base. Workspaces that start from the same tree get the same node, and share no history with the others.
   */
  rootWith(base: Tree): number {
    const known = this.nodes.rootWith(base.id)
    if (known !== undefined && this.descendsFrom(this.host, known)) return known
    const root = this.append(base, [])
    this.append(this.treeOf(this.host), [...this.host, root], true)
    return root
  }

  /** Adds a state to the host's line in which the host has the work of `applied`. */
  applyToHost(tree: Tree, applied: number): void {
    this.append(tree, [...this.host, applied], true)
    this.applies++
    this.knownHostBases.clear()
  }

  /**
   * Splits the history up to `tip` for an apply that holds some changes back (see split.ts). Returns the parents for
   * the node that is applied.
   */
  split(tip: number, { base, head }: State): number[] {
    const held = differingKeys(this.store, projectOf(base), projectOf(head))
    const parents = split(this.store, this, this.nodes, tip, held)
    this.clearCaches()
    return parents
  }

  /** Whether a node's work was applied to the host, apart from any changes that were held back. */
  isApplied(id: number): boolean {
    return [id, ...partsOf(this.nodes.read(id))].some((each) => this.descendsFrom(this.host, each))
  }

  /**
   * Makes `base` the merge base with the host, and returns the parents for a node that is to have that base. When only
   * some changes move between a workspace and the host, this adds a node with just those changes as a parent of both.
   */
  withBase(parents: number[], base: Tree): number[] {
    const bases = this.hostBases(parents)
    // Add no node if Git has only refreshed its index. Such a node would tie the host to these bases even after their
    // apply is undone.
    const known = bases.length > 0 ? this.treeOf(bases) : undefined
    if (known && (sameProject(known, base) || differingKeys(this.store, known, base).length === 0)) return parents
    const shared = this.append(base, bases)
    this.append(this.treeOf(this.host), [...this.host, shared], true)
    return [...parents, shared]
  }

  /**
   * Removes the node `taken` from the host's ancestors, when an apply is undone. No other edge is ever removed. The
   * host's later states stay in the graph, because workspaces may have synced them.
   */
  dropFromHost(taken: number): void {
    let [id = 0] = this.host
    while (id > taken) {
      const node = this.nodes.read(id)
      const [earlier = 0, ...others] = node.parents
      if (others.includes(taken)) this.nodes.replace({ ...node, parents: [earlier] })
      id = earlier
    }
    this.applies++
    this.clearCaches()
  }

  /**
   * Deletes the nodes that no root reaches, and drops the trees that no merge can need. No verb may run in the project,
   * because it could hold the id of such a node.
   */
  prune(roots: number[]): void {
    this.clearCaches()
    const all = this.nodes.all()
    const named = new Set([...roots, ...this.host])
    // Ignore the host's edges to applied nodes: an undo can remove them, which makes older nodes merge bases again.
    const lasting = all.map((node) =>
      node.isHost ? { ...node, parents: node.parents.filter((id, at) => at === 0 || !named.has(id)) } : node,
    )
    const { reached, withTree } = whatIsNeeded(lasting, named)
    const drop = (): void => {
      for (const node of all)
        if (reached.has(node.id) && node.tree && !withTree.has(node.id))
          this.nodes.replace({ ...node, tree: undefined })
    }
    this.commit(drop, () => {
      for (const { id } of all) if (!reached.has(id)) this.nodes.delete(id)
    })
  }

  /** The ids of all the trees that the graph refers to. */
  trees(): string[] {
    return this.nodes.all().flatMap(({ tree }) => tree ?? [])
  }

  /** Call before garbage collection deletes anything, because it does not keep the files of cached virtual bases. */
  clearCaches(): void {
    this.virtualBases.clear()
    this.virtualFiles.clear()
    this.knownHostBases.clear()
  }

  /** The store, noting in `virtualFiles` what is written to it. */
  private virtualBlobs(): Blobs {
    const { store, virtualFiles } = this
    return {
      read: (file) => store.read(file),
      chunks: (file) => store.chunks(file),
      chunkIds: (file) => store.chunkIds(file),
      write(bytes) {
        const file = store.write(bytes)
        virtualFiles.set(file.content, file)
        return file
      },
    }
  }

  private holds(id: number, tree: Tree): boolean {
    const stored = this.nodes.read(id).tree
    return stored !== undefined && (stored === tree.id || this.store.tree(stored).digest === tree.digest)
  }
}

function cache<Id, Value>(map: Map<Id, Value>, key: Id, value: Value): void {
  if (map.size >= MOST_CACHED) map.clear()
  map.set(key, value)
}
