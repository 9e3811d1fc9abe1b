// Groups the pending changes into the units that can be applied or discarded alone.

import { isPlaceholder, sparingClosed } from '../../access/index.ts'
import { isWithin, parentOf } from '../../model/paths.ts'
import { versionOf } from '../../review/index.ts'
import { selectKeys, within } from '../../runtime/index.ts'
import { keysOf, listChanges, type TreeChange } from '../../tree/changes.ts'
import { type Blobs, sha256 } from '../../tree/content.ts'
import { dataDirectoryOf } from '../../tree/data-directories.ts'
import { editsBetween, groupEdits, type TextHunk } from '../../tree/hunks.ts'
import { PROJECT, pathOf } from '../../tree/layout.ts'
import { isText, MAX_TEXT_BYTES, splitLines } from '../../tree/lines.ts'
import { takeChanges } from '../../tree/partial.ts'
import { withoutReads } from '../../tree/sqlite/reads.ts'
import { unitKeys } from '../../tree/sqlite/unit.ts'
import { type Entry, type Key, substance } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

/**
 * One changed file, or several that go only together: those of a database, or a directory and the file that took its
 * place.
 */
export interface Unit {
  key: Key
  /** All the keys that move with it. */
  keys: Set<Key>
  changes: [TreeChange, ...TreeChange[]]
}

export interface TextChange {
  old: string[]
  hunks: TextHunk[]
}

/** Returns the pending changes at `paths`, or all in the project, as units. */
export function pendingUnits(workspace: Workspace, paths: string[]): Unit[] {
  const units = new Map<Key, Unit>()
  for (const change of pendingChanges(workspace, paths).flatMap((each) => unpaired(workspace, each))) {
    const { key = change.key, keys = keysOf(change) } = bondOf(workspace, change.key) ?? {}
    const unit = units.get(key)
    unit?.changes.push(change)
    for (const each of keys) unit?.keys.add(each)
    if (!unit) units.set(key, { key, keys: new Set(keys), changes: [change] })
  }
  return [...units.values()]
}

function pendingChanges(workspace: Workspace, paths: string[]): TreeChange[] {
  const { store, layout, scratch } = workspace
  const { base, head } = workspace.state
  // Naming one file of a unit stands for all of it.
  const named = selectKeys(workspace, paths, [base, head]).flatMap((key) => [key, bondOf(workspace, key)?.key ?? key])
  const work = scratch.leaveOut(base, withoutReads(store, base, sparingClosed(workspace, base, head)), named)
  const isWanted = (key: Key): boolean =>
    named.length > 0 ||
    isWithin(key, PROJECT) ||
    (layout.zones.length > 0 && isWithin(pathOf(layout, key), layout.project))
  return listChanges(base, named.length > 0 ? takeChanges(base, work, within(named)) : work).filter(
    ({ key, before, after }) => isWanted(key) && ![before, after].every((side) => !side || isPlaceholder(side)),
  )
}

/** Turns a rename into a deletion and an addition if either end belongs with other files. */
function unpaired(workspace: Workspace, change: TreeChange): TreeChange[] {
  const { key, from, before, after } = change
  if (!from || !keysOf(change).some((each) => bondOf(workspace, each))) return [change]
  return [
    { key: from, kind: 'deleted', before, after: undefined },
    { key, kind: 'added', before: undefined, after },
  ]
}

/** If `key` cannot go alone: the key of its unit, and the keys that must go with it. */
function bondOf({ store, state: { base, head } }: Workspace, key: Key): { key: Key; keys: Key[] } | undefined {
  const directory = dataDirectoryOf(key, [base, head])
  for (let at = key; at !== ''; at = parentOf(at)) {
    const [old, fresh] = [base.at(at), head.at(at)]
    if (old && fresh && (old.type === 'dir') !== (fresh.type === 'dir')) return { key: directory ?? at, keys: [at] }
  }
  if (directory) return { key: directory, keys: [key] }
  const [database = key, ...companions] = unitKeys(key, [base, head], store)
  return companions.length > 0 ? { key: database, keys: [database, ...companions] } : undefined
}

/** Identifies both sides of a unit, so that a choice of hunks is not taken for one in other files. */
export function versionOfUnit({ state: { base, head } }: Workspace, { keys }: Unit): string {
  const idOf = (entry: Entry | undefined): string | undefined =>
    entry?.type === 'dir' ? substance(entry) : versionOf(entry)
  return sha256(JSON.stringify([...keys].map((key) => [key, idOf(base.at(key)), idOf(head.at(key))]))).slice(0, 22)
}

/** Returns the hunks of a text file that was edited, added or deleted. Other changes have no lines to choose among. */
export function textChangeOf(blobs: Blobs, { key, keys, changes: [change, other] }: Unit): TextChange | undefined {
  if (other || keys.size > 1 || key !== change.key) return undefined
  const [old, fresh] = [change.before, change.after].map((entry) => linesIn(blobs, entry))
  const hunks = old && fresh ? groupEdits(old, editsBetween(old, fresh)) : []
  return old && hunks.length > 0 ? { old, hunks } : undefined
}

/** A text file's lines. A missing file has none, and anything else gives undefined. */
export function linesIn(blobs: Blobs, entry: Entry | undefined): string[] | undefined {
  if (!entry) return []
  const bytes = entry.type === 'file' && entry.size <= MAX_TEXT_BYTES ? blobs.read(entry) : undefined
  return bytes && isText(bytes) ? splitLines(bytes) : undefined
}
