// A checkpoint does not hold a file's ACL, extended attributes or group. So a new version gets them from the file that
// it replaces, and pawl remembers those of a deleted file for an undo.
import { chmodSync, lchownSync, lstatSync } from 'node:fs'
import {
  ACCESS_ACL,
  DEFAULT_ACL,
  getAttribute,
  listAttributes,
  modeAllowedBy,
  NO_ATTRIBUTES,
  removeAttribute,
  setAttribute,
} from '../../linux/attributes.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { withShortPath } from '../../linux/long-paths.ts'
import { errnoOf, PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { type BytePath, below, child, native, parentOf, readable } from '../../model/paths.ts'
import { creation, type Store } from '../../store/index.ts'
import { bothDirectories, topDifferences, walk } from '../../tree/diff.ts'
import { Draft } from '../../tree/draft.ts'
import type { Planned } from '../../tree/edits.ts'
import { isInGit } from '../../tree/git/directory.ts'
import { type Layout, pathOf } from '../../tree/layout.ts'
import { type Entry, type Key, type Tree, treeOf } from '../../tree/tree.ts'
import { originsOf } from '../origins.ts'
import type { HostFiles } from './host-files.ts'
import type { Swap } from './journal-plan.ts'

interface Attributes {
  gid: number
  /** Extended attributes, ACLs among them, in base64. */
  values: Record<string, string>
}

type Access = Pick<Entry, 'type' | 'mode' | 'owner'>

/**
 * Each distinct set of attributes, with the keys that had it. Keys with the default group and no attributes are left
 * out.
 */
type Remembered = [Attributes, Key[]][]

/**
 * The prefix of the catalog's facts that hold remembered attributes. Each name ends in the id of a tree of the host,
 * and the fact lasts as long as that tree.
 */
const FACT = 'attributes '
/**
 * These attributes vouch for a file's content or grant it privileges, so they are not copied to a different content.
 */
const OF_THE_CONTENT = ['security.capability', 'security.ima', 'security.evm']
const SETGID = 0o2000
const PLAIN: Attributes = { gid: process.getegid?.() ?? 0, values: {} }
const isRoot = process.getuid?.() === 0

export interface TakenAttributes {
  /**
   * The attributes for each new version. An entry that is new to the host has none, and inherits from its directory.
   */
  wanted: Map<Key, Attributes>
  /** Stores the attributes of the old versions, for an undo. Call it in the transaction that records the change. */
  remember(): void
}

export function takeAttributes(
  store: Store,
  host: HostFiles,
  swaps: Swap[],
  { before, after, earlier }: { before: Tree; after: Tree; earlier: Tree[] },
): TakenAttributes {
  const present = new Map<Key, Attributes>()
  for (const swap of swaps) {
    for (const [key] of entriesAt(before, swap.key)) {
      const attributes = tolerate(VANISHED, () => readAttributes(host.at(child(swap.path, below(key, swap.key)))))
      if (attributes) present.set(key, attributes)
    }
  }
  const origins = originsOf(before, after, { blobs: store, matters: (key) => isOfNote(present.get(key) ?? PLAIN) })
  const movedAway = new Set(origins.values())
  const recall = recallFrom(store, earlier)
  const wantedFor = (key: Key, entry: Entry): Attributes | undefined => {
    const source = origins.get(key) ?? key
    const [old, live, recalled] = [before.at(source), present.get(source), recall(key, entry)]
    if (!live || old?.type !== entry.type || (recalled && source === key && movedAway.has(key))) return recalled
    if (old.type !== 'file' || entry.type !== 'file' || old.content === entry.content) return live
    const values = [
      ...Object.entries(live.values).filter(([name]) => !OF_THE_CONTENT.includes(name)),
      ...Object.entries(recalled?.values ?? {}).filter(([name]) => OF_THE_CONTENT.includes(name)),
    ]
    return { gid: live.gid, values: Object.fromEntries(values) }
  }
  const wanted = new Map<Key, Attributes>()
  for (const [key, entry] of swaps.flatMap((swap) => entriesAt(after, swap.key))) {
    const attributes = wantedFor(key, entry)
    if (attributes) wanted.set(key, attributes)
  }
  return { wanted, remember: () => remember(store, before, present) }
}

/**
 * Yields the edits that stage each new version beside the old one. A staged file stays private until it has its ACL and
 * group.
 */
export function* stagingEdits(
  host: HostFiles,
  swaps: Swap[],
  after: Tree,
  wanted: Map<Key, Attributes>,
): Generator<Planned> {
  for (const swap of swaps) {
    const top = below(swap.aside, '/')
    for (const edit of creation(top, after.at(swap.key))) {
      const key = child(swap.key, below(edit.path, top))
      const attributes = edit.op === 'file' || edit.op === 'mkdir' ? wanted.get(key) : undefined
      const entry = attributes && after.at(key)
      // The caller has carried out an edit by the time that it asks for the next.
      yield attributes && edit.op === 'file' ? { ...edit, entry: { ...edit.entry, mode: 0o600 } } : edit
      if (entry) writeAttributes(host.at(`/${edit.path}`), entry, attributes, child(swap.path, below(key, swap.key)))
    }
  }
}

/** Gives `draft` the ACL, attributes and group of the file at `path`, which it is about to replace. */
export function copyAttributes(path: BytePath, draft: BytePath): void {
  const { mode, uid, gid } = lstatSync(native(path))
  writeAttributes(draft, { type: 'file', mode: mode & 0o7777, owner: `${uid}:${gid}` }, readAttributes(path), path)
}

/**
 * A workspace does not see a directory's default ACL, so it may have made a file more open than that ACL allows.
 * Gives `after` with the modes of such new files narrowed.
 */
export function withinDefaultAcls(layout: Layout, before: Tree, after: Tree): Tree {
  const allowed = new Map<Key, number | undefined>()
  const allowedIn = (directory: Key): number | undefined => {
    if (!allowed.has(directory)) {
      const acl = tolerate([...VANISHED, 'EACCES'], () =>
        withShortPath(pathOf(layout, directory), (short) => getAttribute(short, DEFAULT_ACL)),
      )
      allowed.set(directory, acl && modeAllowedBy(acl))
    }
    return allowed.get(directory)
  }
  const fresh = topDifferences(before, after).filter((each) => each.after && !bothDirectories(each))
  const draft = new Draft(after)
  let origins: Map<Key, Key> | undefined
  for (const [key, entry] of fresh.flatMap((difference) => entriesAt(after, difference.key))) {
    if (entry.type === 'link' || before.at(key)?.type === entry.type || isInGit(key)) continue
    origins ??= originsOf(before, after)
    const [origin, bits] = [origins.get(key), allowedIn(parentOf(key))]
    if (entry.type === 'dir') allowed.set(key, origin ? allowedIn(origin) : bits)
    if (!origin && bits !== undefined) draft.set(key, { ...entry, mode: entry.mode & (0o7700 | bits) })
  }
  return draft.finish()
}

/**
 * Whether a file has attributes worth following through a rename. `security.*` does not count: under SELinux every file
 * has a label, which a new file gets from its directory.
 */
function isOfNote({ gid, values }: Attributes): boolean {
  return gid !== PLAIN.gid || Object.keys(values).some((name) => !name.startsWith('security.'))
}

/** The entry at `key` and all below it, parents first. */
function entriesAt(tree: Tree, key: Key): [Key, Entry][] {
  const entry = tree.at(key)
  return entry ? [[key, entry], ...walk(treeOf(entry), key)] : []
}

function readAttributes(path: BytePath): Attributes {
  const values = listAttributes(path).flatMap((name) => {
    const value = tolerate(['EACCES', 'EPERM'], () => getAttribute(path, name))
    return value ? [[name, value.toString('base64')] as const] : []
  })
  return { gid: lstatSync(native(path)).gid, values: Object.fromEntries(values) }
}

/** Sets the owner, group, attributes and mode of `draft`, which is the staged version of the file at `path`. */
function writeAttributes(draft: BytePath, entry: Access, { gid, values }: Attributes, path: BytePath): void {
  // The owner comes first, because a change of owner clears capabilities. Only root's checkpoints record one.
  if (isRoot) setMetadataAt(draft, { owner: entry.owner, mode: entry.type === 'dir' ? 0o700 : 0o600 })
  else if (lstatSync(native(draft)).gid !== gid) setGroup(draft, entry, { gid, values }, path)
  for (const name of listAttributes(draft))
    if ([ACCESS_ACL, DEFAULT_ACL].includes(name) && !values[name]) removeAttribute(draft, name)
  // An ACL comes last, because it may take away the permission to set the others.
  const isAcl = (name: string): boolean => name.startsWith('system.')
  for (const [name, value] of Object.entries(values).sort(([a], [b]) => Number(isAcl(a)) - Number(isAcl(b)))) {
    try {
      setAttribute(draft, name, Buffer.from(value, 'base64'))
    } catch (cause) {
      if (![...NO_ATTRIBUTES, 'EPERM', 'EACCES', 'EINVAL'].includes(errnoOf(cause) ?? '')) throw cause
      if (isAcl(name)) throw cannotKeep(path, `its ACL (${errnoOf(cause)})`, 'remove the ACL with `setfacl -b`')
    }
  }
  // A directory gets its final mode once it is filled.
  chmodSync(native(draft), entry.type === 'dir' ? 0o700 | (entry.mode & SETGID) : entry.mode)
}

function setGroup(draft: BytePath, { mode }: Access, { gid, values }: Attributes, path: BytePath): void {
  if (tolerate(['EPERM', 'EINVAL', ...NO_ATTRIBUTES], () => lchownSync(native(draft), -1, gid) ?? true)) return
  // The group makes no difference where it has the same rights as everybody else.
  if (((mode >> 3) & 0o7) === (mode & 0o7) && !values[ACCESS_ACL] && !values[DEFAULT_ACL]) return
  throw cannotKeep(path, `its group ${gid}, of which you are no member`, 'give it a group of yours with `chgrp`')
}

function cannotKeep(path: BytePath, what: string, remedy: string): PawlError {
  return new PawlError('refused', prose`cannot replace ${readable(path)} and keep ${what}.${NOTHING_CHANGED}`, {
    hint: `${remedy}, or name the other paths`,
    paths: [readable(path)],
  })
}

function remember({ catalog, packs }: Store, host: Tree, present: Map<Key, Attributes>): void {
  for (const name of catalog.factNames(FACT)) if (!packs.has(name.slice(FACT.length))) catalog.deleteFact(name)
  const sets = new Map<string, Remembered[number]>()
  for (const [key, attributes] of new Map([...byKey(catalog.fact(FACT + host.id) ?? []), ...present])) {
    const id = JSON.stringify(attributes)
    if (!sets.get(id)?.[1].push(key)) sets.set(id, [attributes, [key]])
  }
  sets.delete(JSON.stringify(PLAIN))
  catalog.keepFact<Remembered>(FACT + host.id, [...sets.values()])
}

/**
 * Returns a function that finds, for an undo, the attributes that an entry had when the earliest of the undone changes
 * replaced it.
 */
function recallFrom({ catalog }: Store, earlier: Tree[]): (key: Key, entry: Entry) => Attributes | undefined {
  const records = earlier.toReversed().flatMap((tree) => {
    const remembered = catalog.fact<Remembered>(FACT + tree.id)
    return remembered ? [{ tree, attributes: byKey(remembered) }] : []
  })
  return (key, entry) => {
    const fitting = records.filter(({ tree }) => {
      const old = tree.at(key)
      return old?.type === 'file' && entry.type === 'file' ? old.content === entry.content : old?.type === entry.type
    })
    return fitting.map(({ attributes }) => attributes.get(key)).find(Boolean) ?? (fitting[0] && PLAIN)
  }
}

function byKey(remembered: Remembered): Map<Key, Attributes> {
  return new Map(remembered.flatMap(([attributes, keys]) => keys.map((key) => [key, attributes] as const)))
}
