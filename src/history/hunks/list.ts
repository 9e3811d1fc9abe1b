// Lists the hunks that a reviewer can choose among.

import { isWithin, pathFields, readable } from '../../model/paths.ts'
import { type Audience, render } from '../../model/wording.ts'
import type { Hunk } from '../../protocol/api.ts'
import { selectKeys } from '../../runtime/index.ts'
import { formatHunk, splitHunk, type TextHunk } from '../../tree/hunks.ts'
import { ignoredInReview } from '../../tree/ignore.ts'
import { PROJECT, shownKey } from '../../tree/layout.ts'
import { formatPatch } from '../../tree/patch.ts'
import { type Entry, type Key, sameAccess } from '../../tree/tree.ts'
import type { Captured, Workspace } from '../../workspace/index.ts'
import { heldUntilNamed } from '../apply/offer.ts'
import { pendingUnits, textChangeOf, type Unit, versionOfUnit } from './units.ts'

/** Lists the hunks of the pending changes. As in a diff for a person, ignored files count only if they are named. */
export async function listHunks(workspace: Captured, paths: string[], audience: Audience): Promise<Hunk[]> {
  const { store, layout, state } = workspace
  const held = await heldUntilNamed(workspace)
  const ignoredRootOf = ignoredInReview(store, layout, [state.base, state.head])
  const named = selectKeys(workspace, paths, [state.base, state.head])
  return pendingUnits(workspace, paths).flatMap((unit) => {
    const hold = held.find(({ key }) => !named.includes(key) && [...unit.keys].some((each) => isWithin(each, key)))
    const isNamed = named.some((key) => key !== PROJECT && isWithin(unit.key, key))
    if (!hold && !isNamed && [...unit.keys].every(ignoredRootOf)) return []
    const file = {
      ...pathFields(shownKey(layout, unit.key)),
      version: versionOfUnit(workspace, unit),
      heldBack: hold && render(hold.reason, audience),
    }
    return hunksOf(workspace, unit).map((hunk) => ({ ...file, ...hunk }))
  })
}

function hunksOf(workspace: Workspace, unit: Unit): Pick<Hunk, 'kind' | 'header' | 'text' | 'parts'>[] {
  const { store, layout } = workspace
  const [{ kind, before, after }, other] = unit.changes
  const change = textChangeOf(store, unit)
  if (!change) {
    const nameOf = (key: Key): string => shownKey(layout, key).replace(/^\//, '')
    const patches = unit.changes.map(({ key, from = key, ...sides }) =>
      formatPatch(store, { from: nameOf(from), to: nameOf(key), ...sides }, false),
    )
    const text = patches.join('') || (before && after ? modeLines(before, after) : '')
    return [{ kind: other ? 'modified' : kind, text: readable(text) }]
  }
  const show = (hunk: TextHunk): { header: string; text: string } => ({
    header: hunk.header,
    text: readable(formatHunk(change.old, hunk)),
  })
  const hunks = change.hunks.map((hunk) => ({
    kind,
    ...show(hunk),
    parts: hunk.edits.length > 1 ? splitHunk(hunk).map(show) : undefined,
  }))
  return before && after && !sameAccess(before, after)
    ? [{ kind: 'mode', text: modeLines(before, after) }, ...hunks]
    : hunks
}

function modeLines(before: Entry, after: Entry): string {
  const show = ({ mode, owner }: Entry): string => `${mode.toString(8)}${owner ? ` (${owner})` : ''}`
  return `old mode ${show(before)}\nnew mode ${show(after)}\n`
}
