// Outside the project a workspace sees the live host. When its change there is undone, the host's own file must show
// again, so the workspace's entry is removed from the upper directory. Deleting the file through the overlay would hide
// the host's file too, and writing the old content would hide the host's later edits.
import { lstatSync } from 'node:fs'
import { absenceIn, gatesOf } from '../../access/index.ts'
import { isOpaqueDirectory, removeWhiteout, type UpperPath } from '../../engines/index.ts'
import type { State } from '../../graph/index.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { below, innermost, isWithin, native } from '../../model/paths.ts'
import { isRestricted } from '../../model/rules.ts'
import { bothDirectories, compare } from '../../tree/diff.ts'
import { Draft, graft } from '../../tree/draft.ts'
import { OUTSIDE, pathOf } from '../../tree/layout.ts'
import { directory, type Key, same, Tree } from '../../tree/tree.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'

export interface Uncovering {
  /** The paths at which the host has an entry that must show again. */
  places: (UpperPath & { key: Key })[]
  /** A further such path involves a gate, or a mount of the home directory. Only a restart can set those up again. */
  isGated: boolean
}

/** Finds the highest paths outside the project at which the workspace is about to have no change of its own. */
export function planUncovering(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  showing: Tree,
  { base, head }: State,
): Uncovering {
  const plan: Uncovering = { places: [], isGated: false }
  if (!workspace.seesHost) return plan
  const { layout } = workspace
  const visit: Parameters<typeof compare>[2] = (difference) => {
    const { key, after } = difference
    const path = pathOf(layout, key)
    const root = innermost(workingCopy.roots, ({ target }) => target, path)
    const holdsRoot = workingCopy.roots.some(({ target }) => isWithin(target, path))
    if (!root?.live || holdsRoot || !same(after, base.at(key))) return bothDirectories(difference)
    const place = {
      key,
      directory: workspace.directory,
      overlay: workingCopy.roots.indexOf(root),
      path: below(path, root.target),
    }
    if (bothDirectories(difference) && !isOpaqueDirectory(place)) return true
    if (!after && !isOnHost(workspace, path)) return false
    const isGated =
      gatesOf(workspace).some(
        (gate) => isRestricted(gate.rule) && (isWithin(gate.path, path) || isWithin(path, gate.path)),
      ) ||
      (after?.type === 'dir' && workingCopy.inForce.home?.entries.some((entry) => isWithin(entry.path, path)))
    if (isGated) plan.isGated = true
    else plan.places.push(place)
    return false
  }
  compare(showing.subtree(OUTSIDE), head.subtree(OUTSIDE), visit, OUTSIDE)
  return plan
}

/**
 * Removes the workspace's own entries at these places, and returns the keys at which the host's are still hidden.
 * `show` edits the view from one tree to another.
 */
export async function uncover(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  showing: Tree,
  places: Uncovering['places'],
  show: (before: Tree, after: Tree) => Promise<void>,
): Promise<Key[]> {
  if (places.length === 0) return []
  const keys = places.map(({ key }) => key)
  // The overlay may have cached that a deleted path is absent. Making it and deleting it again clears that.
  const filled = new Draft(showing)
  for (const key of keys) if (!showing.at(key)) filled.set(key, directory(Tree.empty))
  const occupied = filled.finish()
  const mustFreeze = !workingCopy.idle && !workingCopy.paused
  try {
    if (mustFreeze) await workingCopy.instance.pause()
    await show(showing, occupied)
    await show(occupied, graft(occupied, Tree.empty, keys))
    return places.flatMap((place) =>
      removeWhiteout(place) || !isOnHost(workspace, pathOf(workspace.layout, place.key)) ? [] : place.key,
    )
  } finally {
    if (mustFreeze) await workingCopy.instance.resume()
  }
}

function isOnHost(workspace: Workspace, path: string): boolean {
  return !absenceIn(workspace)(path) && tolerate([...VANISHED, 'EACCES'], () => lstatSync(native(path))) !== undefined
}
