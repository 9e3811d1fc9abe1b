// Merges the refs of a Git directory as a map, and its reflogs and stashes as lists.
import { child } from '../../model/paths.ts'
import { graft } from '../draft.ts'
import { changedSide, each, type Merging, type Side, type Three } from '../merge-types.ts'
import type { Key, Tree } from '../tree.ts'
import { copyRefs, withRefStorage } from './copy-refs.ts'
import { isScratch } from './directory.ts'
import {
  canReadRefs,
  changedReflogs,
  changedRefs,
  findReflog,
  nestedFinder,
  type Refs,
  ROOT_REFS,
  readAllRefs,
  reflogIdentity,
  reflogTarget,
  STASH,
  sameRefStorage,
  writeRefs,
} from './refs.ts'
import { STACK_LOCK, usesReftable } from './reftable/stack.ts'

/** Whether the refs can be merged. If a reftable is damaged, the only way is to keep ours, or take sound ones whole. */
export function canMergeRefs({ blobs }: Merging, { base, ours, theirs }: Three<Tree>): boolean {
  if (sameRefStorage(base, theirs)) return true
  if (!canReadRefs(blobs, theirs)) return false
  return sameRefStorage(base, ours) || (canReadRefs(blobs, base) && canReadRefs(blobs, ours))
}

/** Returns `given`, which has our refs, with the merged ones. */
export function mergeRefs(merging: Merging, key: Key, trees: Three<Tree>, given: Tree): Tree {
  const { blobs } = merging
  const { base, ours, theirs } = trees
  if (sameRefStorage(base, theirs)) return given
  // A Git that was killed leaves its lock, which goes when that step is taken back.
  const onto = base.at(STACK_LOCK) && !theirs.at(STACK_LOCK) ? graft(given, theirs, [STACK_LOCK]) : given
  if (!canReadRefs(blobs, ours)) return withRefStorage(blobs, onto, theirs)
  const merged = mergeByName(merging, key, trees, onto)
  // Their format wins after a `git refs migrate`, as their config does. Their tables are also taken if ours have not
  // changed, so that both sides go on sharing files.
  const isMigrated = usesReftable(base) === usesReftable(ours) && usesReftable(base) !== usesReftable(theirs)
  if (!isMigrated && !(usesReftable(theirs) && sameRefStorage(base, ours))) return merged
  return copyRefs(blobs, withRefStorage(blobs, onto, theirs), merged)
}

function mergeByName(merging: Merging, key: Key, trees: Three<Tree>, onto: Tree): Tree {
  const { blobs, host } = merging
  const refs = each(trees, (tree) => readAllRefs(blobs, tree))
  const pinned = merging.pinned?.(key, trees.ours)
  const updates = new Map<string, string | undefined>()
  const unmoved = new Set<string>()
  const displaced: string[] = []
  const losing = new Map<string, string | undefined>()
  const staying = [...refs.ours.keys()].filter((name) => refs.theirs.has(name) || !refs.base.has(name))
  const clashingWith = nestedFinder(staying)
  for (const name of changedRefs(refs.base, refs.theirs)) {
    const values = each(refs, (side) => side.get(name))
    if (name === STASH || values.ours === values.theirs) continue
    const clashing = values.theirs && !values.ours ? clashingWith(name) : []
    const blocked = pinned?.has(name) || clashing.length > 0
    const side = (blocked ? undefined : changedSide(values)) ?? resolveRefConflict(merging, key, name, values, losing)
    if (side === 'ours' || (blocked && host?.side === 'ours')) {
      unmoved.add(name)
      continue
    }
    updates.set(name, values.theirs)
    for (const other of clashing) {
      displaced.push(other)
      updates.set(other, undefined)
      if (!other.startsWith('refs/remotes/')) losing.set(other, refs.ours.get(other))
    }
  }
  park(merging, losing, refs.ours, updates)
  const logs = mergeReflogs(merging, trees, unmoved)
  for (const name of displaced) logs.set(name, undefined)
  if (refs.base.get(STASH) !== refs.theirs.get(STASH)) {
    const top = reflogTarget((logs.has(STASH) ? logs.get(STASH) : findReflog(blobs, onto, STASH))?.at(-1))
    if (top !== refs.ours.get(STASH)) updates.set(STASH, top)
  }
  return writeRefs(blobs, onto, { refs: updates, logs, from: trees.theirs })
}

/**
 * Picks the side for a ref that conflicts or must not move. In a merge with the host, the host wins, and the other
 * side's commit is added to `losing`.
 */
function resolveRefConflict(
  merging: Merging,
  gitDir: Key,
  name: string,
  values: Three<string | undefined>,
  losing: Map<string, string | undefined>,
): Side {
  const { host } = merging
  if (name.startsWith('refs/remotes/')) return host?.side ?? 'ours'
  if (isScratch(name) && ROOT_REFS.includes(name)) return merging.prefer ?? 'ours'
  if (!host || ROOT_REFS.includes(name)) {
    merging.conflicts.push({ key: child(gitDir, name) })
    return merging.prefer ?? 'ours'
  }
  losing.set(name, values[host.side === 'ours' ? 'theirs' : 'ours'])
  return host.side
}

/**
 * Adds to `updates` a ref under `host.parking` for each of the `losing` values. Where a ref that was parked earlier is in
 * the way, the directory gets a number, so that no parked commit is ever lost.
 */
function park(
  { host, parked }: Merging,
  losing: Map<string, string | undefined>,
  ours: Refs,
  updates: Map<string, string | undefined>,
): void {
  if (!host || losing.size === 0) return
  const taken = new Map([...ours, ...updates].filter(([name, value]) => value && name.startsWith(host.parking)))
  for (const [name, value] of losing) {
    if (!value || value.startsWith('ref: ')) continue
    const isInTheWay = (place: string): boolean =>
      (taken.get(place) ?? value) !== value || nestedFinder([...taken.keys()])(place).length > 0
    const rest = name.replace(/^refs\//, '')
    let place = child(host.parking, rest)
    for (let number = 2; isInTheWay(place); number++) place = child(`${host.parking}-${number}`, rest)
    taken.set(place, value)
    updates.set(place, value)
    if (!parked.includes(place)) parked.push(place)
  }
}

function mergeReflogs(
  { blobs, host }: Merging,
  trees: Three<Tree>,
  unmoved: Set<string>,
): Map<string, string[] | undefined> {
  const logs = new Map<string, string[] | undefined>()
  for (const name of changedReflogs(blobs, trees.base, trees.theirs)) {
    if (unmoved.has(name)) continue
    const found = each(trees, (tree) => findReflog(blobs, tree, name))
    if (found.ours?.join('\n') === found.base?.join('\n')) {
      logs.set(name, found.theirs)
    } else {
      const { base, ours, theirs } = each(found, (list) => list ?? [])
      // The workspace's stashes go on top of the host's in a sync as in an apply, or the two lists would never agree.
      const isSwapped = name === STASH && host?.side === 'theirs'
      const lines = mergeLists(isSwapped ? { base, ours: theirs, theirs: ours } : { base, ours, theirs })
      logs.set(name, lines.length > 0 ? lines : undefined)
    }
  }
  return logs
}

function mergeLists(lists: Three<string[]>): string[] {
  const has = each(lists, (lines) => new Set(lines.map(reflogIdentity)))
  const dropped = (line: string): boolean => has.base.has(reflogIdentity(line)) && !has.theirs.has(reflogIdentity(line))
  const added = (line: string): boolean => !has.base.has(reflogIdentity(line)) && !has.ours.has(reflogIdentity(line))
  return [...lists.ours.filter((line) => !dropped(line)), ...lists.theirs.filter(added)]
}
