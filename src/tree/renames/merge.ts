// Lets edits follow renames. Each renamed file is merged ahead of time and put at its new name, so that the ordinary
// merge, which goes key by key, sees only a deletion and an addition. Conflicts that span several keys are settled
// afterwards.
import { CLOSED, UNREADABLE } from '../../model/metadata.ts'
import { isWithin } from '../../model/paths.ts'
import { Draft } from '../draft.ts'
import { isInGit } from '../git/directory.ts'
import { PROJECT } from '../layout.ts'
import type { Conflict, Merging, Side, Three } from '../merge-types.ts'
import { type Entry, type Key, same, type Tree } from '../tree.ts'
import { ancestorsOf, type Found, isLeaf, otherSide, RenameFinder } from './find.ts'

const SIDES: Side[] = ['ours', 'theirs']

type BySide<T> = Record<Side, T>
type Rename = [source: Key, target: Key]

export function mergeWithRenames(merging: Merging, trees: Three<Tree>, mergeByKey: (trees: Three<Tree>) => Tree): Tree {
  const finders = bySide((side) => new RenameFinder(merging.blobs, trees, side))
  const found = bySide((side) => finders[side].find())
  const plan = new Plan(merging, trees)
  for (const side of SIDES) {
    for (const rename of found[side].files) plan.follow(side, rename, found[otherSide(side)].files.get(rename[0]))
  }

  const earlier = merging.conflicts.length
  const merged = mergeByKey(plan.alignedTrees())
  const collisions = merging.conflicts.slice(earlier).filter(({ key }) => isWithin(key, PROJECT) && !isInGit(key))
  const { tree, left } = placeStranded(merging, merged, found)
  plan.link([...collisions, ...left], finders)
  joinRepeated(merging.conflicts)
  return restore(merging, tree, trees[merging.prefer ?? 'ours'], [...plan.contested, ...left.map(({ key }) => key)])
}

/** Decides what to do about each rename, and rewrites both sides' trees to match. */
class Plan {
  /** The keys involved in conflicts. At each, the result must have the preferred side's version. */
  readonly contested = new Set<Key>()
  private readonly followed: Rename[] = []
  private readonly merging: Merging
  private readonly trees: Three<Tree>
  private readonly drafts: BySide<Draft>

  constructor(merging: Merging, trees: Three<Tree>) {
    this.merging = merging
    this.trees = trees
    this.drafts = bySide((side) => new Draft(trees[side]))
  }

  /** Handles one rename by `side`. `rival` is the name that the other side gave the same file, if it renamed it too. */
  follow(side: Side, [source, target]: Rename, rival: Key | undefined): void {
    const other = otherSide(side)
    const [base, edited] = [this.trees.base.at(source), this.trees[other].at(source)]
    if (rival !== undefined && side === 'theirs') return
    if (rival === target) {
      const merged = this.mergeFile(
        [source, target],
        bySide((each) => this.trees[each].at(target)),
      )
      for (const each of SIDES) this.drafts[each].set(target, merged)
    } else if (rival !== undefined) {
      this.conflict(source, [target, rival])
    } else if (!isLeaf(edited)) {
      if (!same(this.trees.ours.at(target), this.trees.theirs.at(target))) this.conflict(source, [target])
    } else if (edited.type !== base?.type || isPlaceholder(edited)) {
      // The merge by key reports this one, as an edit against a deletion.
      this.followed.push([source, target])
    } else {
      const versions = bySide((each) => (each === side ? this.trees[side].at(target) : edited))
      this.drafts[side].set(target, this.mergeFile([source, target], versions))
      this.drafts[other].set(source, base)
    }
  }

  alignedTrees(): Three<Tree> {
    return { base: this.trees.base, ours: this.drafts.ours.finish(), theirs: this.drafts.theirs.finish() }
  }

  /**
   * Extends each conflict that covers one end of a rename to the other end. Otherwise the file could vanish from both.
   */
  link(conflicts: Conflict[], finders: BySide<RenameFinder>): void {
    const byKey = new Map(conflicts.map((conflict) => [conflict.key, conflict]))
    const { base, ours, theirs } = this.trees
    const isEdit = (key: Key): boolean =>
      isLeaf(base.at(key)) && [ours, theirs].every((tree) => tree.at(key)?.type !== 'dir')
    const occupied = new Set([...byKey.keys()].filter((key) => !isEdit(key)))
    const known = new Set(this.followed.map(([, target]) => target))
    const late = occupied.size > 0 ? SIDES.flatMap((side) => [...finders[side].into(occupied)]) : []
    const isNew = ([source, target]: Rename): boolean =>
      !known.has(target) || isLeaf(ours.at(source)) || isLeaf(theirs.at(source))

    for (const ends of [...this.followed, ...late.filter(isNew)]) {
      const covering = ends.flatMap((key) => [key, ...ancestorsOf(key)]).flatMap((key) => byKey.get(key) ?? [])
      for (const conflict of covering) {
        const outside = ends.filter((key) => !isWithin(key, conflict.key) && !conflict.with?.includes(key))
        if (outside.length > 0) conflict.with = [...(conflict.with ?? []), ...outside]
        for (const key of ends) this.contested.add(key)
      }
    }
  }

  private mergeFile([source, target]: Rename, versions: BySide<Entry | undefined>): Entry | undefined {
    const { conflicts, prefer } = this.merging
    const earlier = conflicts.length
    const merged = this.merging.mergeEntry(target, { base: this.trees.base.at(source), ...versions })
    for (const conflict of conflicts.slice(earlier)) {
      conflict.with = [source]
      // With `prefer`, the preferred content stays under the new name, because the name is not in dispute.
      if (!prefer) this.contested.add(source).add(target)
    }
    this.followed.push([source, target])
    return merged
  }

  private conflict(source: Key, targets: Key[]): void {
    this.merging.conflicts.push({ key: source, with: targets })
    for (const key of [source, ...targets]) this.contested.add(key)
  }
}

/**
 * Handles the files that one side added to a directory which the other side renamed. As in Git, each is a conflict,
 * because it may belong in either place. The file moves if the side that renamed is preferred. With `markers` it also
 * moves, and no conflict is reported.
 */
function placeStranded(merging: Merging, merged: Tree, found: BySide<Found>): { tree: Tree; left: Conflict[] } {
  const draft = new Draft(merged)
  const left: Conflict[] = []
  const moved = new Map<Key, Key>()
  const filled = new Set<Key>()
  const conflicted = new Set(merging.conflicts.flatMap((conflict) => [conflict.key, ...(conflict.with ?? [])]))
  for (const side of SIDES) {
    for (const [key, place] of found[side].stranded) {
      if ([key, ...ancestorsOf(key)].some((each) => conflicted.has(each))) continue
      const isFree = !merged.at(place) && hasRoomFor(merged, place) && !filled.has(place)
      const moves = isFree && (merging.prefer ? merging.prefer === side : merging.markers === true)
      const conflict = isFree ? { key, with: [place] } : { key }
      if (!moves || !merging.markers) merging.conflicts.push(conflict)
      if (moves) {
        draft.set(place, merged.at(key)).set(key, undefined)
        moved.set(key, place)
        filled.add(place)
      } else {
        left.push(conflict)
      }
    }
  }
  merging.marked.forEach((key, at) => {
    merging.marked[at] = moved.get(key) ?? key
  })
  return { tree: withoutEmptied(draft.finish(), [...moved.keys()]), left }
}

/** Joins conflicts that have the same key. A renamed file can conflict in its content and again at its new name. */
function joinRepeated(conflicts: Conflict[]): void {
  const byKey = new Map<Key, Conflict>()
  for (const conflict of conflicts.splice(0)) {
    const first = byKey.get(conflict.key)
    if (first) first.with = [...new Set([...(first.with ?? []), ...(conflict.with ?? [])])]
    else conflicts.push(conflict)
    byKey.set(conflict.key, first ?? conflict)
  }
}

/**
 * Sets each of `keys` to the file that `winner` has there, or removes it if there is none. A directory is never
 * replaced, since it may hold other files.
 */
function restore(merging: Merging, merged: Tree, winner: Tree, keys: Key[]): Tree {
  const gone = keys.filter((key) => isLeaf(merged.at(key)) && !isLeaf(winner.at(key)))
  const cleared = withoutEmptied(
    gone.reduce((draft, key) => draft.set(key, undefined), new Draft(merged)).finish(),
    gone,
    winner,
  )
  const draft = new Draft(cleared, winner)
  for (const key of keys) {
    const [entry, present] = [winner.at(key), cleared.at(key)]
    if (isLeaf(entry) && !same(entry, present) && present?.type !== 'dir' && hasRoomFor(cleared, key))
      draft.set(key, entry)
  }
  const restored = new Set(keys)
  merging.marked.splice(0, Number.POSITIVE_INFINITY, ...merging.marked.filter((key) => !restored.has(key)))
  return draft.finish()
}

/** Removes the directories that the removal of `keys` left empty, except those that `keeper` has. */
function withoutEmptied(tree: Tree, keys: Key[], keeper?: Tree): Tree {
  const isHollow = (entry: Entry | undefined): boolean =>
    entry?.type === 'dir' && [...entry.tree.entries.values()].every(isHollow)
  const draft = new Draft(tree)
  for (const key of new Set(keys.flatMap(ancestorsOf))) {
    if (key !== PROJECT && keeper?.at(key)?.type !== 'dir' && isHollow(tree.at(key))) draft.set(key, undefined)
  }
  return draft.finish()
}

function hasRoomFor(tree: Tree, key: Key): boolean {
  return !ancestorsOf(key).some((directory) => isLeaf(tree.at(directory)))
}

function isPlaceholder(entry: Entry): boolean {
  return entry.type === 'file' && (entry.stamp === CLOSED || entry.stamp === UNREADABLE)
}

function bySide<T>(make: (side: Side) => T): BySide<T> {
  return { ours: make('ours'), theirs: make('theirs') }
}
