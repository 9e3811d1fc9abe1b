// Ancestry algorithms for the history graph, such as merge bases. They use only its edges, and read neither trees nor
// the catalog.

export interface Node {
  /** A node is always newer than its parents, so its id is higher than theirs. */
  id: number
  parents: number[]
  /** The id of the node's tree. Garbage collection drops it once the node can no longer be a merge base. */
  tree: string | undefined
}

export type ReadNode = (id: number) => Node

const [OURS, THEIRS, BASE] = [1, 2, 4]
const BOTH = OURS | THEIRS
const ALL = OURS | THEIRS | BASE

/**
 * A queue that yields nodes newest first, so that a node has the marks of all its descendants by the time it is
 * visited.
 */
class Walk {
  private readonly waiting: number[] = []
  private readonly marks = new Map<number, number>()

  mark(ids: number[], marks: number): this {
    for (const id of ids) {
      if (!this.marks.has(id)) this.waiting.splice(this.waiting.findLastIndex((other) => other < id) + 1, 0, id)
      this.marks.set(id, (this.marks.get(id) ?? 0) | marks)
    }
    return this
  }

  some(test: (marks: number) => boolean): boolean {
    return this.waiting.some((id) => test(this.marks.get(id) ?? 0))
  }

  next(): [id: number, marks: number] {
    const id = this.waiting.pop() ?? 0
    return [id, this.marks.get(id) ?? 0]
  }

  get rest(): number[] {
    return [...this.waiting]
  }
}

/** Returns the latest nodes that both sides descend from, oldest first. Criss-cross merges leave several. */
export function mergeBases(read: ReadNode, ours: number[], theirs: number[]): number[] {
  const walk = new Walk().mark(ours, OURS).mark(theirs, THEIRS)
  const found: number[] = []
  // Here BASE marks the ancestors of a merge base. Another merge base can exist only while each side still has a queued
  // node without that mark.
  const isOpen = (side: number): boolean => walk.some((marks) => (marks & (side | BASE)) === side)
  while (isOpen(OURS) && isOpen(THEIRS)) {
    const [id, marks] = walk.next()
    const { parents, tree } = read(id)
    const isBase = marks === BOTH && tree !== undefined
    if (isBase) found.unshift(id)
    walk.mark(parents, isBase ? ALL : marks)
  }
  return found
}

/** Whether `ancestor` is one of `ids`, or an ancestor of one. */
export function descendsFrom(read: ReadNode, ids: number[], ancestor: number): boolean {
  const walk = new Walk().mark(ids, OURS)
  while (walk.some(Boolean)) {
    const [id] = walk.next()
    if (id <= ancestor) return id === ancestor
    walk.mark(read(id).parents, OURS)
  }
  return false
}

/**
 * Returns `ids` and their ancestors, oldest first, except the nodes that `others` descend from. `follow` chooses the
 * parents to visit for each node, which lets it end the walk early, and the returned nodes have only those parents.
 */
export function ancestorsApart(
  read: ReadNode,
  ids: number[],
  others: number[],
  follow: (node: Node) => number[],
): Node[] {
  const walk = new Walk().mark(ids, OURS).mark(others, THEIRS)
  const found: Node[] = []
  while (walk.some((marks) => marks === OURS)) {
    const [id, marks] = walk.next()
    const node = read(id)
    const parents = marks === OURS ? follow(node) : node.parents
    if (marks === OURS) found.push({ ...node, parents })
    walk.mark(parents, marks)
  }
  return found.reverse()
}

/**
 * A three-way merge of ancestries. Returns the parents for a node that has the ancestors of `ours`, plus those that
 * `theirs` gained since `base`, minus those that it lost. With a merge as `base` and the node before it as `theirs`,
 * this undoes the merge. As in a rebase, a node is dropped when one of its own ancestors is.
 */
export function mergeAncestry(read: ReadNode, sides: { base: number[]; ours: number[]; theirs: number[] }): number[] {
  const walk = new Walk().mark(sides.base, BASE).mark(sides.ours, OURS).mark(sides.theirs, THEIRS)
  const wanted: Node[] = []
  while (walk.some((marks) => marks !== ALL)) {
    const [id, marks] = walk.next()
    const node = read(id)
    if (marks & BASE ? marks === ALL : marks !== 0) wanted.push(node)
    walk.mark(node.parents, marks)
  }
  const kept = new Set(walk.rest)
  const hasChild = new Set<number>()
  for (const { id, parents } of wanted.reverse()) {
    if (!parents.every((parent) => kept.has(parent))) continue
    kept.add(id)
    for (const parent of parents) hasChild.add(parent)
  }
  return [...kept].filter((id) => !hasChild.has(id))
}

/**
 * Given all the nodes of a graph, newest first, finds those that `roots` reach, and those that must keep their tree
 * because they are roots or can be a merge base. A node cannot be a merge base if one of its children is reached by the
 * same roots. Each possible merge base counts as a further root, since merge bases are themselves merged.
 */
export function whatIsNeeded(nodes: Node[], roots: Set<number>): { reached: Set<number>; withTree: Set<number> } {
  const reached = new Set<number>()
  const withTree = new Set<number>()
  /**
   * For each node still to be visited, the set of roots that reach each of its children, with one bit for each root.
   */
  const fromChildren = new Map<number, bigint[]>()
  for (const { id, parents, tree } of nodes) {
    const children = fromChildren.get(id) ?? []
    fromChildren.delete(id)
    if (children.length === 0 && !roots.has(id)) continue
    reached.add(id)
    let reachedBy = children.reduce((all, some) => all | some, 0n)
    if (tree !== undefined && (roots.has(id) || !children.includes(reachedBy))) {
      reachedBy |= 1n << BigInt(withTree.size)
      withTree.add(id)
    }
    for (const parent of parents) if (!fromChildren.get(parent)?.push(reachedBy)) fromChildren.set(parent, [reachedBy])
  }
  return { reached, withTree }
}
