import fc from 'fast-check'
import { expect, test } from 'vitest'
import { descendsFrom, mergeAncestry, mergeBases, whatIsNeeded } from './ancestry.ts'

const readerOf = (nodes) => (id) => nodes.find((node) => node.id === id)
const graphOf = (parents) => parents.map((each, id) => ({ id, parents: each, tree: 'files' }))

/** Each node has up to three earlier ones as parents. */
const graphs = fc
  .array(fc.array(fc.nat(), { maxLength: 3 }), { minLength: 2, maxLength: 30, size: 'max' })
  .map((picks) => graphOf(picks.map((each, id) => (id === 0 ? [] : [...new Set(each.map((pick) => pick % id))]))))
const withTips = graphs.chain((nodes) => fc.tuple(fc.constant(nodes), ...Array(3).fill(fc.nat(nodes.length - 1))))
const check = (predicate) => fc.assert(fc.property(withTips, predicate), { seed: 1, numRuns: 500 })

function ancestors(nodes, ids) {
  const all = new Set(ids)
  for (const id of all) for (const parent of nodes[id].parents) all.add(parent)
  return all
}

test('the merge bases are the common ancestors that no other one descends from', () => {
  check(([nodes, ours, theirs]) => {
    const common = [...ancestors(nodes, [ours])].filter((id) => ancestors(nodes, [theirs]).has(id))
    const older = ancestors(
      nodes,
      common.flatMap((id) => nodes[id].parents),
    )
    const latest = common.filter((id) => !older.has(id)).sort((a, b) => a - b)
    expect(mergeBases(readerOf(nodes), [ours], [theirs])).toEqual(latest)
    expect(descendsFrom(readerOf(nodes), [ours], theirs)).toBe(ancestors(nodes, [ours]).has(theirs))
  })
})

test('undoing a merge forgets what it brought, and keeps what a later merge brought by another way', () => {
  const [root, own, merged, other, merge, later] = [0, 1, 2, 3, 4, 5]
  const read = readerOf(graphOf([[], [root], [root], [root], [own, merged], [merge, other]]))
  expect(mergeAncestry(read, { base: [merge], ours: [later], theirs: [own] }).sort()).toEqual([own, other])
})

test('pruning changes no merge base of the roots, nor any merge base of those', () => {
  check(([nodes, ...roots]) => {
    const { reached, withTree } = whatIsNeeded(nodes.toReversed(), new Set(roots))
    const pruned = nodes
      .filter(({ id }) => reached.has(id))
      .map((node) => ({ ...node, tree: withTree.has(node.id) ? node.tree : undefined }))
    const compare = (ours, theirs) => {
      const bases = mergeBases(readerOf(nodes), ours, theirs)
      expect(mergeBases(readerOf(pruned), ours, theirs)).toEqual(bases)
      for (let at = 1; at < bases.length; at++) compare(bases.slice(0, at), [bases[at]])
    }
    for (const ours of roots) for (const theirs of roots) compare([ours], [theirs])
  })
})

test('pruning keeps no tree of the steps between two checkpoints', () => {
  const line = graphOf([[], [0], [1], [2]])
  expect([...whatIsNeeded(line.toReversed(), new Set([0, 3])).withTree]).toEqual([3, 0])
})
