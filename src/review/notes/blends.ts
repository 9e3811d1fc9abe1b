// Works out the provenance of notes that no step wrote: those that a merge made, and the user's edits of a served note.

import type { State } from '../../graph/index.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { isQuoted, keepProvenance, linesIn, type Provenance, provenanceOf, type Text, textOf } from './provenance.ts'
import { changedNotes, judgeNote, type Verdict } from './verdicts.ts'

const CONFLICT_MARKER = /^(<{7}|>{7}|\|{7}) /

/**
 * Records the provenance of the notes that changed between two states. `others` are the further trees that `after` was
 * merged from. A text that these cannot account for stays unknown.
 */
export function traceBlends(workspace: Workspace, before: State, after: State, others: Tree[] = []): void {
  const trace = (from: Tree, to: Tree, standing: (key: Key, text: Text) => Provenance | undefined): void => {
    for (const { key, path, entry } of changedNotes(from, to)) {
      const text = isQuoted(path) ? textOf(workspace, entry) : undefined
      const provenance = text?.isNote && !provenanceOf(workspace, text.id) && standing(key, text)
      if (text && provenance) keepProvenance(workspace, new Map([[text.id, provenance]]))
    }
  }
  const judged = (key: Key, tree: Tree, host: Tree): Verdict[] => {
    const entry: Entry | undefined = tree.at(key)
    return entry?.type === 'file' ? [judgeNote(workspace, key, entry, host)] : []
  }
  trace(before.base, after.base, (key, text) => {
    const [old] = judged(key, before.base, before.base)
    const lines = new Set(old?.status === 'served' && provenanceOf(workspace, old.text.id) ? linesIn(old.text) : [])
    return linesIn(text).some((line) => lines.has(line))
      ? { by: 'user', sessions: [text.stamp.session ?? []].flat() }
      : undefined
  })
  trace(before.head, after.head, (key, text) => {
    const parents = [
      ...judged(key, after.base, after.base),
      ...[before.head, ...others].flatMap((tree) => judged(key, tree, before.base)),
    ]
    return parents.some((parent) => parent.text.id === text.id) ? undefined : blend(workspace, text, parents)
  })
}

/**
 * Returns a merged note's provenance, which is that of the least trusted parent that alone supplied one of its lines.
 * Undefined if a line comes from no parent.
 */
function blend(workspace: Workspace, text: Text, parents: Verdict[]): Provenance | undefined {
  let unexplained = linesIn(text).filter((line) => !CONFLICT_MARKER.test(line))
  let worst: Verdict | undefined
  for (const parent of ['served', 'unreviewed', 'withheld'].flatMap((status) =>
    parents.filter((each) => each.status === status),
  )) {
    const lines = new Set(linesIn(parent.text))
    if (unexplained.some((line) => lines.has(line))) worst = parent
    unexplained = unexplained.filter((line) => !lines.has(line))
  }
  if (!worst || unexplained.length > 0) return undefined
  const { doubt = worst.reason, doubtedIn, home, isForWorkingNote } = provenanceOf(workspace, worst.text.id) ?? {}
  const vouched = parents.some(
    ({ status, text: { stamp } }) => status === 'served' && (stamp.source === 'user' || stamp.accepted),
  )
  return {
    by: vouched ? 'user' : 'agent',
    sessions: [text.stamp.session ?? []].flat(),
    ...(worst.status !== 'served' && { doubt, doubtedIn, home, isForWorkingNote }),
  }
}
