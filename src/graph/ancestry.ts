// The questions that a history graph answers from its edges alone. Nothing here reads a tree or the catalog.

export interface Node {
  /** A node is always newer than its parents, so its id is higher than theirs. */
  id: number
  parents: number[]
  /** The id of its tree. A collection drops that once the node can no longer be a merge base. */
  tree: string | undefined
}

export type ReadNode = (id: number) => Node

const [OURS, THEIRS, BASE] = [1, 2, 4]
const BOTH = OURS | THEIRS
const ALL = OURS | THEIRS | BASE

/** Hands out nodes newest first, so that a node has the marks of all its descendants by the time it comes. */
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

/** The latest nodes that both sides descend from, oldest first. Crossed merges leave several. */
export function mergeBases(read: ReadNode, ours: number[], theirs: number[]): number[] {
  const walk = new Walk().mark(ours, OURS).mark(theirs, THEIRS)
  const found: number[] = []
  // Here BASE marks the ancestors of a merge base. Another can come only while both sides have a node without it.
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
 * The ancestors of `ids`, with those themselves, that `others` do not descend from. They come oldest first, each with
 * the parents that `follow` chose, which lets it end the walk early.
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
 * A three-way merge of ancestries: the parents for a node that has our ancestors, with those that theirs gained since
 * `base` and without those that it lost. With a merge as `base` and the node before it as `theirs`, this undoes the merge.
 * As in a rebase, a node goes when one of its own ancestors does.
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
 * Sorts all the nodes of a graph, given newest first, by what `roots` need of them. A node can be a merge base only
 * if the nodes that reach it are not just those that reach one of its children. Those that can be one count as roots,
 * since merge bases are merged in their turn.
 */
export function whatIsNeeded(nodes: Node[], roots: Set<number>): { reached: Set<number>; withTree: Set<number> } {
  const reached = new Set<number>()
  const withTree = new Set<number>()
  /** For each node to come, the roots that reach each of its children, with one bit for a root. */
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
