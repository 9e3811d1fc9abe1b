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
  /** The side whose version is kept at a conflict, by default ours. The conflict is still reported. */
  prefer?: Side | undefined
  /** Write conflict markers into text files. Those files are then reported as `marked`, and not as conflicts. */
  markers?: boolean | undefined
  /** Carry edits across the other side's renames, within the project. */
  renames?: boolean | undefined
  /** The name of their side in conflict markers. By default `host`. */
  theirName?: string | undefined
  /** The modification time for files that theirs replaces, so that build tools see them as newer than old output. */
  freshen?: string | undefined
  /**
   * How to merge Git objects. `union` only adds. `follow` also drops what theirs dropped, if our repository is
   * otherwise unchanged. `keep` leaves ours alone, for when Git itself transfers the objects.
   */
  objects: 'union' | 'follow' | 'keep'
  /** The side that is the user's repository. Its refs win conflicts, and the losing refs are saved under `parking`. */
  host?: { side: Side; parking: string } | undefined
  /** The refs of a repository that must not move, because another work tree has them checked out. */
  pinned?: ((gitDir: Key, ours: Tree) => ReadonlyMap<string, Key>) | undefined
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
  /** The refs created under `host.parking` to keep the commits of refs that could not be updated. */
  parked: string[]
}

/** The state of a merge in progress: its options, its report so far, and a way to merge one entry. */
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
