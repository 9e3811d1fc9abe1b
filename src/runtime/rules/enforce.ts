// Brings a workspace's files and gates into line with its rules.

import {
  concealed,
  gateAt,
  gatesOf,
  isPlaceholder,
  isWhole,
  raiseGates,
  raiseGatesQuietly,
  resolvedFor,
  withClosedMarked,
} from '../../access/index.ts'
import { child, parentOf } from '../../model/paths.ts'
import { type Gate, isClosed } from '../../model/rules.ts'
import { ANY_DEPTH } from '../../policy/pattern.ts'
import type { Notice } from '../../protocol/api.ts'
import { graft } from '../../tree/draft.ts'
import { isOutside, keyOf, pathOf, sameLayout } from '../../tree/layout.ts'
import { type Entry, type Key, namesIn, same, Tree, treeOf } from '../../tree/tree.ts'
import { type Captured, type Locked, Transaction, type WorkingState, type Workspace } from '../../workspace/index.ts'
import { commitAndCheckOut, whileHeld } from '../view/view.ts'

/**
 * Updates the workspace's trees for closed files. Placeholders are added and removed as the host's closed files come
 * and go, and real content replaces a placeholder once a rule opens the file. No step made these changes, so they go
 * into both the base and the head, and none is logged.
 */
export async function updateClosedFiles(workspace: Locked): Promise<void> {
  const { project, layout, engine } = workspace
  const usesHost = resolvedFor(workspace).rules.some(({ pattern }) => pattern.rest.includes(ANY_DEPTH))
  if (
    !usesHost &&
    (project.rulebook.findings.secrets || !project.snapshot || layout.zones.length === 0) &&
    !workspace.workingState.indexMarked &&
    (engine.usesHostSystem || layout.skipped.length === 0) &&
    Object.keys({ ...workspace.workingState.closed, ...closedRoots(workspace) }).length === 0
  )
    return
  const onHost = await project.refresh()
  if (!sameLayout(project.layout, layout)) return
  const isShut = (key: Key): boolean => isClosed(gateAt(gatesOf(workspace), pathOf(layout, key))?.rule)
  const host = engine.usesHostSystem ? onHost : concealed(onHost, Object.keys(closedRoots(workspace)), isShut)
  const areRootsRecorded = (): boolean =>
    JSON.stringify(workspace.workingState.closed ?? {}) === JSON.stringify(closedRoots(workspace))
  const { head } = workspace.state
  if (areRootsRecorded() && keysToRefresh(workspace, host).length === 0 && withClosedMarked(workspace, head) === head)
    return
  await whileHeld(workspace, async () => {
    const keys = keysToRefresh(workspace, host)
    const from = graft(
      host,
      Tree.empty,
      keys.filter((key) => gateAt(gatesOf(workspace), pathOf(layout, key))?.rule === 'hide'),
    )
    const transaction = new Transaction(workspace)
    transaction.workingState.closed = closedRoots(workspace)
    const refreshed = graft(workspace.state.head, from, keys)
    transaction.state = { base: graft(workspace.state.base, from, keys), head: withClosedMarked(workspace, refreshed) }
    if (transaction.state.head !== refreshed) transaction.workingState.indexMarked = true
    await commitAndCheckOut(workspace, transaction)
    const { workingCopy } = workspace
    if (workingCopy) await raiseGatesQuietly(workspace, workingCopy)
  })
}

const rootsOfGates = new WeakMap<Gate[], NonNullable<WorkingState['closed']>>()

/** Returns the keys in the snapshot's zones at which a gate closes a file or directory, each with its rule. */
export function closedRoots(workspace: Workspace): NonNullable<WorkingState['closed']> {
  const gates = gatesOf(workspace)
  const known = rootsOfGates.get(gates)
  if (known) return known
  const closed = gates.filter(({ rule }) => isClosed(rule))
  const entries = closed.map(({ path, rule }) => [keyOf(workspace.layout, path), rule] as const)
  const roots = Object.fromEntries(entries.filter(([key]) => !isOutside(key)))
  rootsOfGates.set(gates, roots)
  return roots
}

/**
 * Returns the keys at which the workspace must take the host's entry, or must lose its entry because of a `hide` rule.
 */
function keysToRefresh(workspace: Workspace, host: Tree): Key[] {
  const { layout, state, workingState, workingCopy } = workspace
  const gates = gatesOf(workspace)
  const keys: Key[] = []
  const visit = (key: Key, theirs: Entry | undefined, base: Entry | undefined, head: Entry | undefined): void => {
    const path = pathOf(layout, key)
    const rule = gateAt(gates, path)?.rule
    const isUntouched = same(base, head)
    if (rule === 'hide' && isWhole(gates, path)) {
      if (base && isUntouched) keys.push(key)
    } else if (!base && !head) {
      if (theirs && (isClosed(rule) ? theirs.type === 'dir' || isPlaceholder(theirs) : workingState.closed?.[key]))
        keys.push(key)
    } else if (base?.type === 'dir' && head?.type === 'dir') {
      for (const name of namesIn(treeOf(theirs), base.tree))
        visit(
          child(key, name),
          treeOf(theirs).entries.get(name),
          base.tree.entries.get(name),
          head.tree.entries.get(name),
        )
    } else if (isUntouched && isPlaceholder(base)) {
      if (!isPlaceholder(theirs) && (!isClosed(rule) || !theirs)) keys.push(key)
    } else if (isUntouched && isPlaceholder(theirs)) {
      // Do not replace a file with a placeholder while a process may have it open.
      if (workingCopy?.idle ?? true) keys.push(key)
    }
  }
  const roots = Object.keys({ ...workingState.closed, ...closedRoots(workspace) })
  for (const key of roots) {
    // A placeholder is no reason to bring back a directory that the workspace has deleted, or has not got yet.
    const hasParent = [state.base, state.head].every((tree) => tree.at(parentOf(key))?.type === 'dir')
    if (hasParent) visit(key, host.at(key), state.base.at(key), state.head.at(key))
  }
  return keys
}

/** Puts changed rules into force, in the workspace's files and for its running processes. */
export async function enforce(workspace: Captured): Promise<Notice[]> {
  try {
    await updateClosedFiles(workspace)
  } catch (error) {
    // Whatever is wrong with the project, a stricter rule must still reach the running processes.
    if (workspace.workingCopy) await raiseGates(workspace, workspace.workingCopy)
    throw error
  }
  return workspace.workingCopy ? raiseGates(workspace, workspace.workingCopy) : []
}
