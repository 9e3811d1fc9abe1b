// Finds the files that moved with a renamed directory while another step was using them.
import { type BytePath, below, child, parentOf } from '../model/paths.ts'
import type { Tag, Touch } from '../protocol/supervisor.ts'
import { keyOf, type Layout } from '../tree/layout.ts'
import { databaseOf, partsOf } from '../tree/sqlite/unit.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'

export interface Move {
  /** The old and the new key of the file. A SQLite database moves as one, with a pair for each of its files. */
  files: { from: Key; to: Key }[]
  renamer: Tag
  /** The steps that wrote it or had it open, under either name. The last to write comes last. */
  users: Tag[]
}

export function findMoves(layout: Layout, before: Tree, after: Tree, touches: Touch[]): Move[] {
  // A deep touch of the root is not a rename: it marks a step whose writes the tracer has lost track of.
  const renamed = new Map(touches.flatMap(({ path, deep, tags }) => (deep && path !== '/' ? [[path, tags]] : [])))
  if (renamed.size === 0) return []
  const isFile = (tree: Tree, key: Key): boolean => tree.at(key)?.type === 'file'
  const hasMoved = ({ from, to }: Move['files'][number]): boolean =>
    isFile(before, from) && !same(before.at(from), after.at(from)) && !before.at(to) && isFile(after, to)
  const tagsAt = new Map(touches.map(({ path, tags }) => [keyOf(layout, path), tags]))
  const moves = new Map<Key, Move>()
  for (const { path, tags } of touches) {
    const directory = renamedAbove(renamed, path)
    const renamer = directory && renamed.get(directory)?.at(-1)
    if (!directory || typeof renamer !== 'number' || tags.every((tag) => tag === renamer)) continue
    // A touch does not say which end of a rename it is, so the trees have to show where the file came from or went.
    const here = databaseOf(keyOf(layout, path))
    for (const [other, renamers] of renamed) {
      if (other === directory || !renamers.includes(renamer)) continue
      const there = databaseOf(keyOf(layout, child(other, below(path, directory))))
      const ends = [
        { from: here, to: there },
        { from: there, to: here },
      ].find(hasMoved)
      if (!ends) continue
      const files = partsOf(ends.from)
        .map((from) => ({ from, to: ends.to + from.slice(ends.from.length) }))
        .filter(({ from, to }) => isFile(before, from) || isFile(after, to))
      const users = files.flatMap(({ from, to }) => [...(tagsAt.get(from) ?? []), ...(tagsAt.get(to) ?? [])])
      moves.set(ends.to, { files, renamer, users })
      break
    }
  }
  return [...moves.values()]
}

function renamedAbove(renamed: Map<BytePath, Tag[]>, path: BytePath): BytePath | undefined {
  for (let at = parentOf(path); at !== '/'; at = parentOf(at)) if (renamed.has(at)) return at
  return undefined
}
