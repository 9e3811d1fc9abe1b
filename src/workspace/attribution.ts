// Works out which step made each change that a capture found, since several steps can run at once.

import { type BytePath, parentOf } from '../model/paths.ts'
import type { Tag, Touch } from '../protocol/supervisor.ts'
import { compare, differsItself } from '../tree/diff.ts'
import { Draft, graft } from '../tree/draft.ts'
import { isInGit } from '../tree/git/directory.ts'
import { type Layout, pathOf } from '../tree/layout.ts'
import { takeChanges } from '../tree/partial.ts'
import { databaseOf, partsOf } from '../tree/sqlite/unit.ts'
import { type Key, same, type Tree, treeOf } from '../tree/tree.ts'
import { findMoves } from './moves.ts'

/** The owner of a change that the tracer did not report, and that only a full scan found. */
export const NOBODY: Tag = 0

/** The part of a capture's changes that one step made. */
export interface Share {
  tag: Tag
  /** The head once this share is added to the earlier ones. */
  head: Tree
  /** The files that this step and another one both used, so that their changes cannot be told apart. */
  shared: Key[] | undefined
}

/** Merges two batches of the tracer's write reports (touches) into a list with one touch for each path. */
export function joinTouches(earlier: Touch[], later: Touch[]): Touch[] {
  if (earlier.length === 0) return later
  const byPath = new Map(earlier.map((touch) => [touch.path, touch]))
  for (const touch of later) {
    const first = byPath.get(touch.path) ?? touch
    byPath.set(touch.path, {
      path: touch.path,
      tags: [...new Set([...first.tags, ...touch.tags])],
      deep: first.deep || touch.deep,
      since: Math.min(first.since, touch.since),
      staleSince: first.staleSince ?? touch.staleSince,
    })
  }
  return [...byPath.values()]
}

/** Returns a function that finds the touch for a path, or for a renamed directory above that path. */
export function touchFinder(touches: Touch[]): (path: BytePath) => Touch | undefined {
  const byPath = new Map(touches.map((touch) => [touch.path, touch]))
  return (path) => {
    for (let at = path; ; at = parentOf(at)) {
      const touch = byPath.get(at)
      if (touch && (at === path || touch.deep)) return touch
      if (at === '/') return undefined
    }
  }
}

/**
 * Splits the change from `before` to `after` by the step that made each part. After a `full` scan, some changes may
 * belong to `NOBODY`.
 */
export function splitByOwner(layout: Layout, before: Tree, after: Tree, touches: Touch[], full: boolean): Share[] {
  if (before.digest === after.digest) return []
  const writers = new Set(touches.flatMap((touch) => touch.tags))
  const [sole] = writers
  if (sole !== undefined && writers.size === 1 && !full) return [{ tag: sole, head: after, shared: undefined }]

  const touchAt = touchFinder(touches)
  const owners = new Map<Key, Tag>()
  const shared = new Map<Tag, Key[]>()
  const visit = (key: Key, inherited: Tag[], a: Tree, b: Tree): void =>
    compare(
      a,
      b,
      (difference) => {
        const tags = touchAt(pathOf(layout, difference.key))?.tags ?? inherited
        const isDirectory = [difference.before, difference.after].every((entry) => !entry || entry.type === 'dir')
        if (differsItself(difference))
          owners.set(difference.key, (isDirectory && difference.after ? tags[0] : tags.at(-1)) ?? NOBODY)
        if (tags.length > 1 && !isDirectory && !isInGit(difference.key)) {
          for (const tag of tags) append(shared, tag, [difference.key])
        }
        // A file that has no touch of its own belongs to the step that deleted its directory.
        visit(difference.key, difference.after ? [] : tags, treeOf(difference.before), treeOf(difference.after))
        return false
      },
      key,
    )
  visit('', [], before, after)
  keepDatabasesWhole(owners)

  // A rename belongs wholly to the step that made it, and that step's share moves each file with its old content. If
  // another step wrote to a moved file, that write follows in a separate share.
  const draft = new Draft(after)
  const later = new Map<Tag, Key[]>()
  for (const { files, renamer, users } of findMoves(layout, before, after, touches)) {
    const keys = files.flatMap(({ from, to }) => [from, to])
    for (const key of keys) owners.set(key, renamer)
    // If the renamer also wrote the file, or a new file has the old name, the rename cannot be separated from the
    // write.
    if (users.includes(renamer) || files.some(({ from }) => after.at(from))) {
      for (const tag of new Set([...users, renamer])) append(shared, tag, keys)
      continue
    }
    for (const { from, to } of files.filter(({ from, to }) => !same(before.at(from), after.at(to)))) {
      draft.set(to, before.at(from))
      append(later, users.at(-1) ?? NOBODY, [to])
    }
  }
  const moved = later.size > 0 ? draft.finish() : after

  const tags = [...new Set([...owners.values(), ...shared.keys()])].sort((a, b) => a - b)
  let head = before
  const shares = tags.map((tag, at): Share => {
    head = at === tags.length - 1 ? moved : takeChanges(head, moved, (key) => (owners.get(key) ?? tag + 1) <= tag)
    return { tag, head, shared: shared.has(tag) ? [...new Set(shared.get(tag))] : undefined }
  })
  for (const [tag, keys] of later) {
    head = graft(head, after, keys)
    shares.push({ tag, head, shared: undefined })
  }
  return shares
}

function append(lists: Map<Tag, Key[]>, tag: Tag, keys: Key[]): void {
  const list = lists.get(tag) ?? []
  lists.set(tag, list)
  list.push(...keys)
}

/** Assigns all files of a SQLite database to the last step that wrote one, so no checkpoint mixes two versions. */
function keepDatabasesWhole(owners: Map<Key, Tag>): void {
  for (const key of owners.keys()) {
    if (databaseOf(key) === key) continue
    const parts = partsOf(databaseOf(key)).filter((part) => owners.has(part))
    const last = Math.max(...parts.map((part) => owners.get(part) ?? NOBODY))
    for (const part of parts) owners.set(part, last)
  }
}
