// Keeps closed files out of diffs, syncs, applies and restores.

import { cli, prose } from '../model/hints.ts'
import { CLOSED } from '../model/metadata.ts'
import { isWithin } from '../model/paths.ts'
import { type Gate, isClosed } from '../model/rules.ts'
import { compare } from '../tree/diff.ts'
import { graft } from '../tree/draft.ts'
import { pathOf } from '../tree/layout.ts'
import type { Entry, Key, Tree } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'
import { gateAt, gatesOf } from './gates.ts'

export const OPEN_IT = prose`open it first with ${cli`rule allow PATH`}`

/** Whether a tree entry stands in for a closed file, whose content is not stored. */
export function isPlaceholder(entry: Entry | undefined): boolean {
  return entry?.type === 'file' && entry.stamp === CLOSED
}

function conceals(gate: Gate | undefined): boolean {
  return isClosed(gate?.rule) || gate?.standIn !== undefined
}

/** Whether a rule keeps the file's content from the workspace. */
export function isConcealed(workspace: Workspace, key: Key): boolean {
  return conceals(gateAt(gatesOf(workspace), pathOf(workspace.layout, key)))
}

/** Returns the topmost closed keys at which two trees differ. */
export function closedBetween(workspace: Workspace, before: Tree, after: Tree): Key[] {
  const gates = gatesOf(workspace)
  const keys: Key[] = []
  if (!gates.some(conceals)) return keys
  compare(before, after, ({ key }) => {
    const path = pathOf(workspace.layout, key)
    const leadsToGate = gates.some((gate) => gate.path !== path && isWithin(gate.path, path))
    if (!leadsToGate && conceals(gateAt(gates, path))) keys.push(key)
    return leadsToGate
  })
  return keys
}

/** Returns `next`, with the closed paths left as `present` has them. */
export function sparingClosed(workspace: Workspace, present: Tree, next: Tree): Tree {
  return graft(next, present, closedBetween(workspace, present, next))
}

/**
 * Returns the closed keys that a restore or a discard to `next` must leave alone. It may delete a closed file that the
 * workspace itself made, but may not touch any other.
 */
export function closedInTheWay(workspace: Workspace, next: Tree): Key[] {
  const { base, head } = workspace.state
  return closedBetween(workspace, head, next).filter((key) => next.at(key) || base.at(key))
}
