// Finds those renames on one side that matter to a merge. No content is read unless the other side touched something
// that this side deleted.
import { AGENT_DIRECTORY } from '../../model/agent-files.ts'
import { below, child, isWithin, nameOf, parentOf } from '../../model/paths.ts'
import { type Blobs, unlessGone } from '../content.ts'
import { dataDirectoryOf } from '../data-directories.ts'
import { compare, type Difference } from '../diff.ts'
import { type IsIgnored, ignoredIn } from '../ignore.ts'
import { PROJECT } from '../layout.ts'
import type { Side, Three } from '../merge-types.ts'
import { unitKeys } from '../sqlite/unit.ts'
import { type Entry, type Key, same, type Tree, treeOf } from '../tree.ts'
import { renamedDirectories } from './directories.ts'
import { type End, pairRenames, type Renames } from './pair.ts'

/**
 * Paths that renames are never followed into or out of. They are checked by name before a merge, so an edit must not
 * reach them under another name.
 */
const GUARDED = [AGENT_DIRECTORY, 'pawl.yaml'].map((name) => child(PROJECT, name))

export interface Found {
  /** The renamed files that the other side changed or deleted. */
  files: Renames
  /** The files that the other side added to a renamed directory, each with its place in the new directory. */
  stranded: Renames
}

/**
 * Finds the renames that `side` made. Files that Git ignores are searched separately, and only if the other side edited
 * one. Otherwise two builds that each replaced `app.1a2b.js` would conflict as two renames of it. Only exact renames of
 * ignored files count, so that a conflict in `node_modules` does not cause all of it to be read.
 */
export class RenameFinder {
  private readonly blobs: Blobs
  private readonly trees: Three<Tree>
  private readonly own: Tree
  private readonly other: Tree
  private readonly rules = new Map<Tree, IsIgnored>()

  constructor(blobs: Blobs, trees: Three<Tree>, side: Side) {
    this.blobs = blobs
    this.trees = trees
    this.own = trees[side]
    this.other = trees[otherSide(side)]
  }

  find(): Found {
    const { touched, touchedIgnored, added } = this.contested()
    const vacated = new Set(added.map(parentOf).filter((directory) => this.isRemoved(this.own, directory)))
    const inVacated = (key: Key): boolean => ancestorsOf(key).some((directory) => vacated.has(directory))
    const all =
      touched.size + vacated.size > 0 ? this.pair(false, (key) => touched.has(key) || inVacated(key)) : new Map()
    const ignored = touchedIgnored.size > 0 ? this.pair(true, () => false) : []
    const files = [...all, ...ignored].filter(([source]) => touched.has(source) || touchedIgnored.has(source))

    const directories = renamedDirectories(vacated.size > 0 ? all : new Map())
    const stranded = added.filter(inVacated).flatMap((key): [Key, Key][] => {
      const isRenamed = (directory: Key): boolean =>
        directories.has(directory) && (vacated.has(directory) || inVacated(directory))
      const from = ancestorsOf(key).find(isRenamed)
      const to = from && directories.get(from)
      // If the other side has removed the new directory in turn, the file stays where it is.
      return to && !this.isRemoved(this.other, to) && this.standsAlone(key) ? [[key, child(to, below(key, from))]] : []
    })
    return { files: this.withoutDatabases(files), stranded: new Map(stranded) }
  }

  /** The renames that end at or below one of `keys`. */
  into(keys: Set<Key>): Renames {
    const isWanted = (key: Key): boolean => keys.has(key) || ancestorsOf(key).some((directory) => keys.has(directory))
    const renames = [false, true].flatMap((ignored) => [...this.pair(ignored, () => !ignored, isWanted)])
    return this.withoutDatabases(renames)
  }

  /**
   * Finds what the other side did to the files and directories that this side removed. It visits only the directories
   * where both sides differ from the base.
   */
  private contested(): { touched: Set<Key>; touchedIgnored: Set<Key>; added: Key[] } {
    const { base } = this.trees
    const found = { touched: new Set<Key>(), touchedIgnored: new Set<Key>(), added: [] as Key[] }
    const visit = (at: Key, own: Tree, isInRemoved: boolean) => {
      return ({ key, before, after }: Difference): boolean => {
        const kept = own.entries.get(below(key, at))
        if (!canBeRenamed(key)) return false
        if (hasContent(before) && !isLeaf(kept)) {
          if (!this.isIgnored(base, key)) found.touched.add(key)
          else if (isLeaf(after)) found.touchedIgnored.add(key)
        }
        const isNew = isLeaf(after) && !isLeaf(before) && !isLeaf(kept)
        if (isInRemoved && isNew && !this.isIgnored(this.other, key)) found.added.push(key)

        const isRemoved = before?.type === 'dir' ? kept?.type !== 'dir' : isInRemoved
        const isChangedByBoth = before?.type === 'dir' && !same(before, kept)
        const mayHoldRenames = isChangedByBoth
          ? after?.type === 'dir' || !this.isIgnored(base, key, true)
          : isRemoved && after?.type === 'dir' && !this.isIgnored(this.other, key, true)
        if (mayHoldRenames) compare(treeOf(before), treeOf(after), visit(key, treeOf(kept), isRemoved), key)
        return false
      }
    }
    const [old, own, other] = [base.subtree(PROJECT), this.own.subtree(PROJECT), this.other.subtree(PROJECT)]
    if (!same(base.at(PROJECT), this.own.at(PROJECT))) compare(old, other, visit(PROJECT, own, false), PROJECT)
    return found
  }

  /** Pairs what this side deleted with what it added, among the files that Git ignores or among the others. */
  private pair(ignored: boolean, isWanted: (source: Key) => boolean, isTarget = (_: Key) => true): Renames {
    const { base } = this.trees
    const [deleted, added]: [End[], End[]] = [[], []]
    const visit = (oneSided: Key) => {
      return ({ key, before, after }: Difference): boolean => {
        if (!canBeRenamed(key)) return false
        if (hasContent(before) && !isLeaf(after) && this.isIgnored(base, key) === ignored) {
          deleted.push({ key, entry: before, oneSided })
        }
        if (hasContent(after) && !isLeaf(before) && isTarget(key) && this.isIgnored(this.own, key) === ignored) {
          added.push({ key, entry: after, oneSided })
        }
        const inside = (tree: Tree, entry: Entry | undefined): Tree =>
          entry?.type === 'dir' && (ignored || !this.isIgnored(tree, key, true)) ? entry.tree : treeOf(undefined)
        const [old, fresh] = [inside(base, before), inside(this.own, after)]
        if (old !== fresh) compare(old, fresh, visit(oneSided || (same(before, this.other.at(key)) ? key : '')), key)
        return false
      }
    }
    compare(base.subtree(PROJECT), this.own.subtree(PROJECT), visit(''), PROJECT)
    return added.length > 0 ? pairRenames(this.blobs, deleted, added, isWanted) : new Map()
  }

  private isRemoved(side: Tree, directory: Key): boolean {
    return this.trees.base.at(directory)?.type === 'dir' && side.at(directory)?.type !== 'dir'
  }

  /** Drops the renames of database files, because one file of a database must not be merged without the others. */
  private withoutDatabases(renames: [Key, Key][]): Renames {
    return new Map(renames.filter((ends) => ends.every((key) => this.standsAlone(key))))
  }

  private standsAlone(key: Key): boolean {
    const trees = Object.values(this.trees)
    return unitKeys(key, trees, this.blobs).length === 1 && !dataDirectoryOf(key, trees)
  }

  private isIgnored(tree: Tree, key: Key, isDirectory = false): boolean {
    const verdict = (): boolean => {
      const rules = this.rules.get(tree) ?? ignoredIn(this.blobs, { gitDir: child(PROJECT, '.git') }, tree)
      this.rules.set(tree, rules)
      return rules(below(key, PROJECT), isDirectory)
    }
    return unlessGone(verdict) ?? false
  }
}

export function otherSide(side: Side): Side {
  return side === 'ours' ? 'theirs' : 'ours'
}

/** The directories above a key, from the nearest up to the project's own. */
export function ancestorsOf(key: Key): Key[] {
  const found: Key[] = []
  for (let at = parentOf(key); at !== ''; at = parentOf(at)) found.push(at)
  return found
}

export function isLeaf(entry: Entry | undefined): entry is Exclude<Entry, { type: 'dir' }> {
  return entry !== undefined && entry.type !== 'dir'
}

/**
 * Whether an entry can be paired as a rename. As in Git, empty files cannot, because they are all alike. That also
 * rules out the placeholders of closed files.
 */
function hasContent(entry: Entry | undefined): entry is Exclude<Entry, { type: 'dir' }> {
  return isLeaf(entry) && (entry.type === 'link' || entry.size > 0)
}

function canBeRenamed(key: Key): boolean {
  return nameOf(key) !== '.git' && !GUARDED.some((guarded) => isWithin(key.toLowerCase(), guarded))
}
