// Works out what a choice of hunks does: to the base for an apply, and to the head for a discard.

import { bytesOf } from '../../evidence/index.ts'
import type { Reversal } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { nowNs } from '../../model/metadata.ts'
import { type BytePath, parentOf, readable } from '../../model/paths.ts'
import type { HunkChoice } from '../../protocol/api.ts'
import { type HunkVerb, readEditedHunk } from '../../protocol/edited-hunk.ts'
import { unstoredKeys } from '../../runtime/index.ts'
import { Draft, revertKeys } from '../../tree/draft.ts'
import { editsInPlaceOf, formatHunk, splitHunk, withEdits, withoutEdits } from '../../tree/hunks.ts'
import { shownKey } from '../../tree/layout.ts'
import { type Hunk as Edit, isText, splitLines } from '../../tree/lines.ts'
import { mergeText } from '../../tree/merge-text.ts'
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
  chosen: Edit[]
  others: Edit[]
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

type Refusal = (code: 'invalid' | 'conflict' | 'not-found', why: string) => PawlError

/** Finds the chosen hunks among the pending changes. Refuses if one is not there as the caller saw it. */
export function pickHunks(workspace: Workspace, verb: HunkVerb, { hunks, paths, state }: Choice): Picked {
  const units = new Map(pendingUnits(workspace, paths).map((unit) => [shownKey(workspace.layout, unit.key), unit]))
  const refusal: Refusal = (code, why) =>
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
    const part = partOf(workspace, verb, unit, choices, (code, why) => refusal(code, `${path} ${why}`))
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

/** Returns the part of a unit that is chosen, or undefined if it goes only whole. No header stands for the mode. */
function partOf(
  { store }: Workspace,
  verb: HunkVerb,
  unit: Unit,
  choices: HunkChoice[],
  refusal: Refusal,
): PartlyPicked | undefined {
  const { old = [], hunks = [] } = textChangeOf(store, unit) ?? {}
  const [{ key, before, after }] = unit.changes
  const known = new Map([...hunks, ...hunks.flatMap(splitHunk)].map((hunk) => [hunk.header, hunk]))
  const isPlainOffered = hunks.length === 0 || (before && after && !sameAccess(before, after))
  const isDivisible = hunks.length > 0 && before?.type === 'file' && after?.type === 'file'
  const found = choices.map(({ header, edited }) => {
    const hunk = header === undefined ? undefined : known.get(header)
    if (header === undefined && !isPlainOffered) throw refusal('not-found', 'has no such hunk')
    if (header !== undefined && !hunk)
      throw refusal('not-found', `has no hunk ${JSON.stringify(header)} that can go alone`)
    if (edited !== undefined && !(hunk && isDivisible)) throw refusal('invalid', 'has a change that cannot be edited')
    return { hunk, edited }
  })
  if (!isDivisible) return undefined

  const plain = new Set(found.flatMap(({ hunk, edited }) => (hunk && edited === undefined ? hunk.edits : [])))
  const wanted = new Set(plain)
  const outcomes = found.flatMap(({ hunk, edited }) => {
    if (!hunk || edited === undefined) return []
    if (hunk.edits.some((edit) => wanted.has(edit))) throw refusal('invalid', 'has an edited hunk that is chosen twice')
    for (const edit of hunk.edits) wanted.add(edit)
    const lines = readEditedHunk(verb, formatHunk(old, hunk), Buffer.from(edited).toString('latin1'))
    if ('problem' in lines) throw refusal('invalid', `has an edited hunk in which ${readable(lines.problem)}`)
    return editsInPlaceOf(old, hunk, lines)
  })
  // The outcome of an edited hunk is what an apply writes, and what a discard leaves.
  const edits = hunks.flatMap((hunk) => hunk.edits)
  const taken = verb === 'apply' ? plain : wanted
  const [chosen, others]: [Edit[], Edit[]] = [
    edits.filter((edit) => taken.has(edit)),
    edits.filter((edit) => !taken.has(edit)),
  ]
  const surviving = verb === 'apply' ? chosen : others
  for (const edit of outcomes) surviving.push(edit)
  surviving.sort((a, b) => a.start - b.start)
  return { key, before, after, old, chosen, others, hasMode: found.some(({ hunk }) => !hunk) }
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
export function reversalsOf({ store }: Workspace, { partly }: Picked): Map<Key, Reversal> {
  return new Map(
    partly.map(({ key, after, old, chosen, others, hasMode }) => {
      const revert = (content: string): string | undefined => {
        const bytes = Buffer.from(content, 'latin1')
        if (chosen.length === 0) return content
        if (!isText(bytes)) return undefined
        const reverted = withoutEdits(old, splitLines(bytes), { dropped: chosen, kept: others })
        if (reverted !== undefined) return reverted
        // Lines that go touch lines that stay, as in an edited hunk. A merge parts them if this version has both.
        const merged = mergeText(store.read(after), bytes, Buffer.from(withEdits(old, others), 'latin1'))
        return merged.conflicts.length === 0 ? merged.bytes.toString('latin1') : undefined
      }
      return [key, { hasMode, hasAllContent: chosen.length > 0 && others.length === 0, revert }]
    }),
  )
}

function fileWith(store: Workspace['store'], part: PartlyPicked, edits: Edit[], hasNewMode: boolean): FileEntry {
  const { mode, owner } = hasNewMode ? part.after : part.before
  const content = store.write(Buffer.from(withEdits(part.old, edits), 'latin1'))
  // A part of a file that was made from damaged data is no sounder than the whole.
  const damaged = edits.length > 0 && store.suspects.causeOf(part.after.content)
  if (damaged) store.suspects.add(content.content, damaged)
  return { type: 'file', mode, owner, mtime: nowNs(), stamp: '', ...content }
}
