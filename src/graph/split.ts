// Splits history for an apply that holds some changes back. Such an apply still delivers work from every step, but the
// host cannot descend from those steps' nodes, since it lacks the held-back changes. So each node gains a new parent,
// called its part, which has all its changes except those. The parts form a history of their own. Once the host
// descends from the last part, no workspace has that work pending, wherever it was forked.
import { child, isWithin } from '../model/paths.ts'
import type { Store } from '../store/index.ts'
import { Draft, graft } from '../tree/draft.ts'
import { changedGitDirs } from '../tree/git/directory.ts'
import { offerGitDir } from '../tree/git/offer.ts'
import { type Key, type Tree, treeOf } from '../tree/tree.ts'
import { ancestorsApart, type Node } from './ancestry.ts'
import type { Graph } from './graph.ts'
import { ID_STEP, type Nodes } from './nodes.ts'

/**
 * Returns the parts that a node has gained, latest last. A node gains another part when a later apply holds back
 * something else.
 */
export function partsOf({ id, parents }: Node): number[] {
  return id % ID_STEP === 0 ? parents.filter((parent) => parent > id - ID_STEP) : []
}

/**
 * Splits `tip` and those of its ancestors that the host lacks, leaving the keys in `held` out of the parts. Returns the
 * nodes that the host must descend from.
 */
export function split(store: Store, graph: Graph, nodes: Nodes, tip: number, held: Key[]): number[] {
  const partOf = (id: number, bases: number[]): Tree =>
    withoutHeldBack(store, graph.treeOf(bases), graph.treeOf([id]), held)

  // Stop at a node whose applied part already has everything that is not held back: its ancestors need no new parts.
  let hasMore = false
  const follow = (node: Node): number[] => {
    const applied = hasMore || !node.tree ? [] : partsOf(node).filter((id) => graph.descendsFrom(graph.host, id))
    const last = applied.slice(-1)
    if (last.length === 0) return node.parents
    hasMore = partOf(node.id, last).digest !== graph.treeOf(last).digest
    return hasMore ? node.parents : last
  }
  const apart = ancestorsApart(nodes.read, [tip], graph.host, follow)

  // The bases are found first, because each new part changes the graph.
  const bases = new Map<number, number[]>()
  for (const node of apart) {
    const inherited = [...new Set(node.parents.flatMap((id) => bases.get(id) ?? id))]
    const own = partsOf(node)
      .filter((id) => !bases.has(id))
      .slice(-1)
    const isKept = (id: number): boolean => nodes.read(id).tree !== undefined
    const known = inherited.every((id) => graph.descendsFrom(own, id)) ? own : inherited
    bases.set(node.id, known.length === 1 && known.every(isKept) ? known : graph.hostBases([node.id]))
  }

  const parts = new Map<number, number[]>()
  for (const { id, parents: followed, tree } of apart) {
    const node = nodes.read(id)
    const base = bases.get(id) ?? []
    const parents = [...new Set(followed.flatMap((parent) => parts.get(parent) ?? parent))]
    const part = tree === undefined ? undefined : partOf(id, base)
    const next = (partsOf(node).at(-1) ?? id - ID_STEP) + 1
    const addsNothing =
      part?.digest === graph.treeOf(base).digest && parents.every((parent) => graph.descendsFrom(base, parent))
    if (part && part.digest === graph.treeOf([id]).digest) parts.set(id, [id])
    // A part is not split again, nor is a node whose reserved ids are used up. Its changes then count as cherry-picked.
    else if (addsNothing || id % ID_STEP !== 0 || next === id) parts.set(id, base)
    else {
      nodes.replace({ id: next, parents, tree: part && store.saveTree(part), isHost: false })
      nodes.replace({ ...node, parents: [...node.parents, next] })
      parts.set(id, [next])
    }
  }
  return parts.get(tip) ?? [tip]
}

/**
 * Returns `whole` with the `held` keys as `base` has them. In a Git directory, settings and refs are held back one by
 * one and not as files, so it goes through `offerGitDir` as in an apply.
 */
function withoutHeldBack(store: Store, base: Tree, whole: Tree, held: Key[]): Tree {
  const part = graft(whole, base, held)
  if (part.digest === whole.digest) return whole
  const draft = new Draft(part)
  for (const { key, before, after } of changedGitDirs(base, whole)) {
    if (after?.type !== 'dir' || held.some((top) => isWithin(key, top))) continue
    const anchored = new Set(['HEAD', 'index'].filter((name) => held.includes(child(key, name))))
    const asked = { wanted: () => true, named: () => false, anchored, shown: String, holdBack: () => undefined }
    const tree = offerGitDir({ ...asked, blobs: store, key, base: treeOf(before), head: after.tree })
    draft.set(key, { ...after, tree })
  }
  return draft.finish()
}
