// Keeps an apply from replacing a file that a host process has open for writing. The process would go on writing to the
// replaced version, and those writes would be lost.
import { programOf, type Writer, Writers } from '../../linux/processes/writers.ts'
import { PawlError } from '../../model/errors.ts'
import { NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { below, child, isWithin, parentOf, readable } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import { originsOf } from '../../sources/index.ts'
import type { Blobs } from '../../tree/content.ts'
import { compare, differsItself } from '../../tree/diff.ts'
import { revertKeys } from '../../tree/draft.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { ignoredIn } from '../../tree/ignore.ts'
import { isOutside, type Layout, PROJECT, pathOf, shownKey } from '../../tree/layout.ts'
import type { HeldBack } from '../../tree/offer.ts'
import { databaseOf, unitKeys } from '../../tree/sqlite/unit.ts'
import { type Key, same, type Tree } from '../../tree/tree.ts'
import { serverOf } from './data-directories.ts'

interface Place {
  store: Blobs
  layout: Layout
}

/** Takes the changes to files that are in use out of what an apply offers. They stay pending. */
export function sparingFilesInUse(
  place: Place,
  { base, host, offered }: { base: Tree; host: Tree; offered: Tree },
): { tree: Tree; heldBack: HeldBack[] } {
  const { store } = place
  const useOf = usesOn(place, host, [base, offered])
  const changed = changedKeys(base, offered, (key) => !isInGit(`${key}/`) && !same(host.at(key), offered.at(key)))
  const held = new Map<Key, string>()
  // If the host renamed a file, the workspace's edit lands on the new name, so that name is the one to check.
  const gone = new Set(changed.filter((key) => base.at(key) && !host.at(key)))
  const moves = gone.size > 0 ? originsOf(base, host, { blobs: store, matters: (key) => gone.has(key) }) : []
  const renamedOnHost = new Map([...moves].filter(([, from]) => gone.has(from)).map(([to, from]) => [from, to]))
  for (const key of changed) {
    const use = useOf(renamedOnHost.get(key) ?? key)
    if (use) held.set(use.directory && isWithin(key, use.directory) ? use.directory : key, use.reason)
  }
  if (held.size === 0) return { tree: offered, heldBack: [] }

  const origins = originsOf(base, offered, { blobs: store, matters: () => true })
  const renames = [...origins].filter(([key]) => offered.at(key)?.type === 'file')
  const partners = new Map<Key, Key[]>()
  for (const [a, b] of renames.flatMap(([to, from]) => [[to, from] as const, [from, to] as const]))
    partners.set(a, [...(partners.get(a) ?? []), b])
  for (const [key, reason] of held) {
    const inside = offered.at(key)?.type === 'dir' || base.at(key)?.type === 'dir'
    const members = inside ? [...partners.keys()].filter((each) => isWithin(each, key)) : [key]
    const others = members.flatMap((each) => [
      ...(partners.get(each) ?? []),
      ...unitKeys(each, [base, offered], store),
      ...replacedParent(each, offered),
    ])
    for (const other of others) {
      if (!isCovered(other, held) && !same(base.at(other), offered.at(other)))
        held.set(other, `it goes with ${name(place, key)}: ${reason}`)
    }
  }
  const tree = revertKeys(offered, base, [...held.keys()])
  return {
    tree,
    heldBack: [...held].map(([key, reason]) => ({ key, reason: `${reason}; stop it, and apply again`, isFinal: true })),
  }
}

/** Refuses to take the host from `before` to `after` if that changes a file which is in use. */
export function checkNotInUse(place: Place, before: Tree, after: Tree): void {
  const useOf = usesOn(place, before, [after])
  const uses = new Map<Key, string>()
  for (const key of changedKeys(before, after, () => true)) {
    const use = useOf(key)
    if (use) uses.set(use.directory ?? key, use.reason)
  }
  if (uses.size === 0) return
  const paths = [...uses.keys()].map((key) => name(place, key))
  throw new PawlError('refused', prose`cannot replace ${abridge(paths)}: ${[...uses.values()][0]}.${NOTHING_CHANGED}`, {
    hint: 'stop that program, and try again',
    paths,
  })
}

interface Use {
  reason: string
  /** The data directory that is in use as a whole. */
  directory?: Key
}

/** Returns a function that says how the host's file at a key is in use, or undefined if it is not. */
function usesOn(place: Place, host: Tree, others: Tree[]): (key: Key) => Use | undefined {
  const { store, layout } = place
  const writers = new Writers()
  const servers = new Map<Key, Use | undefined>()
  const serverAround = (directory: Key): Use | undefined => {
    if (!directory.includes('/') || isInGit(`${directory}/`)) return undefined
    if (!servers.has(directory)) servers.set(directory, serverAround(parentOf(directory)) ?? serverIn(directory))
    return servers.get(directory)
  }
  const serverIn = (directory: Key): Use | undefined => {
    const server =
      host.at(directory)?.type === 'dir' &&
      serverOf(writers, {
        path: pathOf(layout, directory),
        // Outside the project, a tree has only the files that the workspace touched.
        mayHold: (file) => isOutside(directory) || host.at(child(directory, file)) !== undefined,
        isIgnored: () =>
          isWithin(directory, PROJECT) && ignoredIn(store, layout, host)(below(directory, PROJECT), true),
      })
    return server ? { directory, reason: `${describe(server)} is running with this data directory` } : undefined
  }
  const writerOf = (key: Key): Use | undefined => {
    const unit = unitKeys(key, [host, ...others], store)
    const files = isOutside(key) ? [...unit, databaseOf(key)] : unit.filter((each) => host.at(each)?.type === 'file')
    for (const file of new Set(files.includes(key) ? [key, ...files] : files)) {
      const writer = writers.of(pathOf(layout, file))
      if (writer)
        return { reason: `${describe(writer)} has ${file === key ? 'it' : name(place, file)} open for writing` }
    }
    return undefined
  }
  return (key) => serverAround(parentOf(key)) ?? writerOf(key)
}

function changedKeys(before: Tree, after: Tree, counts: (key: Key) => boolean): Key[] {
  const keys: Key[] = []
  compare(before, after, (difference) => {
    if (!counts(difference.key)) return false
    if (differsItself(difference)) keys.push(difference.key)
    return true
  })
  return keys
}

/** A file or symlink that takes the place of a directory above `key`. */
function replacedParent(key: Key, offered: Tree): Key[] {
  let parent = parentOf(key)
  while (!offered.at(parent)) parent = parentOf(parent)
  return offered.at(parent)?.type === 'dir' ? [] : [parent]
}

function isCovered(key: Key, held: Map<Key, string>): boolean {
  return key !== '' && (held.has(key) || isCovered(parentOf(key), held))
}

function describe({ pid }: Writer): string {
  if (!pid) return 'a process that pawl may not inspect'
  return `${programOf(pid) ?? 'a process'} (pid ${pid})`
}

function name({ layout }: Place, key: Key): string {
  return readable(shownKey(layout, key))
}
