// Decides which deleted file became which added one, in Git's three stages: equal content, equal name, similar content.
import { byteOrder, child, nameOf, parentOf } from '../../model/paths.ts'
import type { Blobs } from '../content.ts'
import { type Entry, type FileEntry, type Key, substance } from '../tree.ts'
import { renamedDirectories } from './directories.ts'
import { SimilarityIndex } from './similarity.ts'

const LEAST_SIMILARITY = 0.5
/** A file that kept its name and is this similar is taken without looking for a better match. */
const LEAST_SIMILARITY_BY_NAME = 0.75
/** As with Git's `merge.renameLimit`, beyond this many pairs only the first two stages run. */
const MOST_PAIRS = 7000 ** 2
const CANDIDATES_PER_FILE = 4

/** A file or symlink that one side deleted or added. */
export interface End {
  key: Key
  entry: Entry
  /** The highest directory above it that only this side changed, or '' if there is none. See `ORDERS`. */
  oneSided: Key
}

/** From the old key to the new one. */
export type Renames = Map<Key, Key>

type Order = (a: End, b: End) => number
type Pairs = Map<End, End>

const byKey: Order = (a, b) => byteOrder(a.key, b.key)
const oneSidedLast =
  (direction: 1 | -1): Order =>
  (a, b) =>
    (a.oneSided && b.oneSided ? direction : 1) * byteOrder(a.oneSided, b.oneSided) || byKey(a, b)

/**
 * The orders in which to try sources and targets. Among equally good matches Git takes the first that it meets, and it
 * meets the directories that only one side changed last, in no particular order. So Git can move an edit into the wrong
 * one of two identical files. pawl accepts a rename only if all these orders agree on it. Otherwise the edit stays a
 * conflict.
 */
const ORDERS: [Order, Order][] = [
  [byKey, byKey],
  [oneSidedLast(1), oneSidedLast(1)],
  [oneSidedLast(1), oneSidedLast(-1)],
  [oneSidedLast(-1), oneSidedLast(1)],
  [oneSidedLast(-1), oneSidedLast(-1)],
]

/** Finds all exact renames, which needs no content, and renames with edits only for the sources that are `wanted`. */
export function pairRenames(blobs: Blobs, deleted: End[], added: End[], wanted: (key: Key) => boolean): Renames {
  const renames: Renames = new Map()
  const taken = new Set<End>()
  const accept = (outcomes: Pairs[]): void => {
    for (const [source, target] of outcomes[0] ?? []) {
      taken.add(source).add(target)
      if (outcomes.every((pairs) => pairs.get(source) === target)) renames.set(source.key, target.key)
    }
    for (const pairs of outcomes) for (const source of pairs.keys()) if (wanted(source.key)) taken.add(source)
  }
  const left = (ends: End[]): File[] => ends.filter((end): end is File => !taken.has(end) && end.entry.type === 'file')

  const targetsByContent = groupBy(added, identity)
  for (const [content, sources] of groupBy(deleted, identity)) {
    const targets = targetsByContent.get(content)
    if (!targets) continue
    const orders = sources.length + targets.length > 2 ? ORDERS : ORDERS.slice(0, 1)
    accept(orders.map(([first, second]) => pairIdentical(sources.toSorted(first), targets.toSorted(second))))
  }
  if (!left(deleted).some(({ key }) => wanted(key))) return renames

  accept([pairByName(blobs, left(deleted).sort(byKey), left(added), wanted, renames)])
  const sources = left(deleted).filter(({ key }) => wanted(key))
  const matches = findMatches(blobs, sources, left(added))
  accept(ORDERS.map((order) => pairBestFirst(matches, order)))
  return renames
}

type File = End & { entry: FileEntry }

function identity({ entry }: End): string {
  return `${entry.type} ${substance(entry)}`
}

/** Pairs identical files. Each target takes the first free source of the same name, or else the first free source. */
function pairIdentical(sources: End[], targets: End[]): Pairs {
  const pairs: Pairs = new Map()
  const all = sources.toReversed()
  const byName = groupBy(all, ({ key }) => nameOf(key))
  const firstFree = (stack: End[] = []): End | undefined => {
    let source = stack.pop()
    while (source && pairs.has(source)) source = stack.pop()
    return source
  }
  for (const target of targets) {
    const source = firstFree(byName.get(nameOf(target.key))) ?? firstFree(all)
    if (source) pairs.set(source, target)
  }
  return pairs
}

/**
 * Pairs similar files that have the same name. If several have that name, the candidate is the one in the directory to
 * which the source's neighbours moved.
 */
function pairByName(
  blobs: Blobs,
  sources: File[],
  targets: File[],
  wanted: (key: Key) => boolean,
  exact: Renames,
): Pairs {
  const [sourcesByName, targetsByName] = [sources, targets].map((files) => groupBy(files, ({ key }) => nameOf(key)))
  const free = new Map(targets.map((target) => [target.key, target]))
  const directories = renamedDirectories(exact)
  const pairs: Pairs = new Map()
  for (const source of sources.filter(({ key }) => wanted(key))) {
    const name = nameOf(source.key)
    const namesakes = targetsByName?.get(name) ?? []
    const isUnique = namesakes.length === 1 && sourcesByName?.get(name)?.length === 1
    const directory = isUnique ? parentOf(namesakes[0]?.key ?? '') : directories.get(parentOf(source.key))
    const target = directory === undefined ? undefined : free.get(child(directory, name))
    if (!target || new SimilarityIndex(blobs, [source], LEAST_SIMILARITY_BY_NAME).like(target.entry).length === 0)
      continue
    pairs.set(source, target)
    free.delete(target.key)
  }
  return pairs
}

interface Match {
  source: End
  target: End
  similarity: number
}

function findMatches(blobs: Blobs, sources: File[], targets: File[]): Match[] {
  if (sources.length * targets.length > MOST_PAIRS) return []
  const index = new SimilarityIndex(blobs, sources, LEAST_SIMILARITY)
  return targets.flatMap((target) =>
    index
      .like(target.entry)
      .map(([source, similarity]) => ({ source, target, similarity }))
      .sort((a, b) => betterFirst(a, b) || byKey(a.source, b.source))
      .slice(0, CANDIDATES_PER_FILE),
  )
}

function betterFirst(a: Match, b: Match): number {
  const keepsName = ({ source, target }: Match): number => Number(nameOf(source.key) === nameOf(target.key))
  return b.similarity - a.similarity || keepsName(b) - keepsName(a)
}

function pairBestFirst(matches: Match[], [sourceOrder, targetOrder]: [Order, Order]): Pairs {
  const pairs: Pairs = new Map()
  const taken = new Set<End>()
  const ranked = matches.toSorted(
    (a, b) => betterFirst(a, b) || targetOrder(a.target, b.target) || sourceOrder(a.source, b.source),
  )
  for (const { source, target } of ranked) {
    if (pairs.has(source) || taken.has(target)) continue
    pairs.set(source, target)
    taken.add(target)
  }
  return pairs
}

function groupBy<T>(items: T[], groupOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>()
  for (const item of items) {
    const group = groupOf(item)
    if (!groups.get(group)?.push(item)) groups.set(group, [item])
  }
  return groups
}
