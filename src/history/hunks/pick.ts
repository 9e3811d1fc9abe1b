// Works out what a choice of hunks does: to the base for an apply, and to the head for a discard.

import { bytesOf } from '../../evidence/index.ts'
import type { Reversal } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { nowNs } from '../../model/metadata.ts'
import { type BytePath, parentOf } from '../../model/paths.ts'
import type { HunkChoice } from '../../protocol/api.ts'
import { unstoredKeys } from '../../runtime/index.ts'
import { Draft, revertKeys } from '../../tree/draft.ts'
import { type PlacedEdit, splitHunk, withEdits, withoutEdits } from '../../tree/hunks.ts'
import { shownKey } from '../../tree/layout.ts'
import { isText, splitLines } from '../../tree/lines.ts'
import { type FileEntry, type Key, sameAccess, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { pendingUnits, textChangeOf, type Unit, versionOfUnit } from './units.ts'

/** An edited text file, with the part of its change that was chosen. */
export interface PartlyPicked {
  key: Key
  before: FileEntry
  after: FileEntry
  /** The lines of `before`. */
  old: string[]
  chosen: PlacedEdit[]
  others: PlacedEdit[]
  hasMode: boolean
}

export interface Picked {
  whole: Key[]
  partly: PartlyPicked[]
}

export interface Choice {
  hunks: HunkChoice[]
  /** The paths that the hunks were listed for. */
  paths: string[]
  /** The `stateId` that the caller saw, which must have been checked. It stands in for each hunk's `version`. */
  state: string | undefined
}

/** Finds the chosen hunks among the pending changes. Refuses if one is not there as the caller saw it. */
export function pickHunks(workspace: Workspace, verb: 'apply' | 'discard', { hunks, paths, state }: Choice): Picked {
  const units = new Map(pendingUnits(workspace, paths).map((unit) => [shownKey(workspace.layout, unit.key), unit]))
  const refusal = (code: 'invalid' | 'conflict' | 'not-found', why: string): PawlError =>
    new PawlError(code, prose`cannot ${verb}: ${why}.${NOTHING_CHANGED}`, { hint: 'look at the hunks again' })
  const picked: Picked = { whole: [], partly: [] }
  for (const [name, choices] of byFile(hunks)) {
    const [unit, path] = [units.get(name), choices[0]?.path]
    if (!unit) throw refusal('not-found', `${path} has no pending change that can go alone`)
    if (unstoredKeys(workspace).some((key) => unit.keys.has(key)))
      throw refusal('conflict', `${path} has newer content, which cannot be stored`)
    const present = versionOfUnit(workspace, unit)
    for (const { version } of choices) {
      if (version === undefined && state === undefined)
        throw refusal('invalid', `a hunk of ${path} has no \`version\`, and no \`state\` was given`)
      if (version !== undefined && version !== present)
        throw refusal('conflict', `${path} has changed since you looked`)
    }
    const headers = choices.map(({ header }) => header)
    const part = partOf(workspace, unit, headers, (header) =>
      refusal(
        'not-found',
        `${path} has no ${header === undefined ? 'such hunk' : `hunk ${JSON.stringify(header)} that can go alone`}`,
      ),
    )
    // A commit may have more of the file than is pending, such as a hunk that was applied, and a discard must leave that.
    if (part && (verb === 'discard' || !isAll(part))) picked.partly.push(part)
    else for (const key of unit.keys) picked.whole.push(key)
  }
  return picked
}

function byFile(hunks: HunkChoice[]): Map<BytePath, HunkChoice[]> {
  const files = new Map<BytePath, HunkChoice[]>()
  for (const hunk of hunks) {
    const path = bytesOf(hunk.path, hunk.pathBase64)
    if (!files.get(path)?.push(hunk)) files.set(path, [hunk])
  }
  return files
}

/** Returns the part of a unit that `headers` choose, or undefined if it goes only whole. No header stands for the mode. */
function partOf(
  { store }: Workspace,
  unit: Unit,
  headers: (string | undefined)[],
  missing: (header: string | undefined) => Error,
): PartlyPicked | undefined {
  const { old = [], hunks = [] } = textChangeOf(store, unit) ?? {}
  const [{ key, before, after }] = unit.changes
  const isModeChanged = Boolean(before && after && !sameAccess(before, after))
  const known = new Map<string | undefined, PlacedEdit[]>(
    [...hunks, ...hunks.flatMap(splitHunk)].map(({ header, edits }) => [header, edits]),
  )
  if (hunks.length === 0 || isModeChanged) known.set(undefined, [])
  for (const header of headers) if (!known.has(header)) throw missing(header)
  const wanted = new Set(headers.flatMap((header) => known.get(header) ?? []))
  const edits = hunks.flatMap((hunk) => hunk.edits)
  const [chosen, others] = [edits.filter((edit) => wanted.has(edit)), edits.filter((edit) => !wanted.has(edit))]
  const hasMode = headers.includes(undefined)
  if (hunks.length === 0 || before?.type !== 'file' || after?.type !== 'file') return undefined
  return { key, before, after, old, chosen, others, hasMode }
}

function isAll({ before, after, others, hasMode }: PartlyPicked): boolean {
  return others.length === 0 && (hasMode || sameAccess(before, after))
}

export function pickedKeys({ whole, partly }: Picked): Key[] {
  return [...whole, ...partly.map(({ key }) => key)]
}

/** Returns the base with the picked changes of `head`. */
export function withPicked({ store, state }: Workspace, { whole, partly }: Picked, head: Tree): Tree {
  const draft = new Draft(revertKeys(state.base, head, whole))
  for (const part of partly) draft.set(part.key, fileWith(store, part, part.chosen, part.hasMode))
  return draft.finish()
}

/** Returns the head without the picked changes, and the keys at which it differs. */
export function withoutPicked({ store, state }: Workspace, picked: Picked): { tree: Tree; keys: Key[] } {
  const draft = new Draft(revertKeys(state.head, state.base, picked.whole))
  for (const part of picked.partly) draft.set(part.key, fileWith(store, part, part.others, !part.hasMode))
  const tree = draft.finish()
  // A new directory goes with its last file.
  const withEmptied = (key: Key): Key[] => (tree.at(parentOf(key)) ? [key] : [key, ...withEmptied(parentOf(key))])
  return { tree, keys: pickedKeys(picked).flatMap(withEmptied) }
}

/** Says, for each file that loses only a part, how to take that part out of its staged and committed versions. */
export function reversalsOf({ partly }: Picked): Map<Key, Reversal> {
  return new Map(
    partly.map(({ key, old, chosen, others, hasMode }) => {
      const revert = (content: string): string | undefined => {
        const bytes = Buffer.from(content, 'latin1')
        if (chosen.length === 0) return content
        return isText(bytes) ? withoutEdits(old, splitLines(bytes), { dropped: chosen, kept: others }) : undefined
      }
      return [key, { hasMode, hasAllContent: chosen.length > 0 && others.length === 0, revert }]
    }),
  )
}

function fileWith(store: Workspace['store'], part: PartlyPicked, edits: PlacedEdit[], hasNewMode: boolean): FileEntry {
  const { mode, owner } = hasNewMode ? part.after : part.before
  const content = store.write(Buffer.from(withEdits(part.old, edits), 'latin1'))
  return { type: 'file', mode, owner, mtime: nowNs(), stamp: '', ...content }
}
