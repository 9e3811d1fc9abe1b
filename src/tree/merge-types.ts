import type { Blobs } from './content.ts'
import type { Entry, Key, Tree } from './tree.ts'

export type Side = 'ours' | 'theirs'

export interface Three<T> {
  base: T
  ours: T
  theirs: T
}

export interface MergeOptions {
  blobs: Blobs
  /** Whose version stands at a conflict, which is reported all the same. By default ours. */
  prefer?: Side | undefined
  /** Write conflicts in text into the file. They are then reported as `marked`. */
  markers?: boolean | undefined
  /** Carry edits across the other side's renames, within the project. */
  renames?: boolean | undefined
  /** What markers call their side, if that is not the host. */
  theirName?: string | undefined
  /** The time to give files that theirs replaces, so that build tools see them as newer than what was built here. */
  freshen?: string | undefined
  /**
   * Git objects. `union` only adds. `follow` also drops what theirs dropped, if our repository is otherwise
   * unchanged. `keep` leaves ours alone, for Git to transfer.
   */
  objects: 'union' | 'follow' | 'keep'
  /** The side that is the user's repository. Its refs win, and the other side's land under `parking`. */
  host?: { side: Side; parking: string } | undefined
  /** The refs of a repository that must not move, because another work tree has them checked out. */
  pinned?: ((gitDir: Key, ours: Tree) => Set<string>) | undefined
}

export interface Conflict {
  key: Key
  lines?: [number, number][]
  /**
   * The other keys of the same conflict, such as the other ends of a rename or a database's companion files.
   * A caller that leaves the conflict out must leave these out too.
   */
  with?: Key[]
}

export function keysInConflict(conflicts: Conflict[]): Key[] {
  return [...new Set(conflicts.flatMap((conflict) => [conflict.key, ...(conflict.with ?? [])]))]
}

export interface MergeReport {
  conflicts: Conflict[]
  marked: Key[]
  /** Refs that were made to hold what could not move. */
  parked: string[]
}

/** What the merge of a Git directory needs from the merge around it. */
export interface Merging extends MergeOptions, MergeReport {
  mergeEntry(key: Key, entries: Three<Entry | undefined>): Entry | undefined
}

export function each<T, U>({ base, ours, theirs }: Three<T>, map: (value: T) => U): Three<U> {
  return { base: map(base), ours: map(ours), theirs: map(theirs) }
}

/** The side to take for a value that cannot be split; undefined if both changed it, and differently. */
export function changedSide<T>({ base, ours, theirs }: Three<T>): Side | undefined {
  if (theirs === base || theirs === ours) return 'ours'
  return ours === base ? 'theirs' : undefined
}
