// Moves a workspace to its project's new layout, as after a change of `skip:`. Paths then move between zones, so the
// working copy and its mounts must be rebuilt.

import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { type BytePath, isWithin } from '../model/paths.ts'
import { keysOf, listChanges } from '../tree/changes.ts'
import { compare } from '../tree/diff.ts'
import { Draft } from '../tree/draft.ts'
import { isOutside, keyOf, type Layout, pathOf, sameLayout } from '../tree/layout.ts'
import type { Key, Tree } from '../tree/tree.ts'
import { type Locked, Transaction, updateSettings } from '../workspace/index.ts'
import type { CaptureOptions } from './capture/capture.ts'
import { listUnstored, unstoredHint, unstoredIn } from './capture/unstored.ts'
import { captureChanges } from './lifecycle.ts'
import { updateClosedFiles } from './rules/enforce.ts'
import { listed } from './selection.ts'
import { discardWorkingCopy } from './teardown.ts'

/**
 * Updates the workspace to the project's current layout and closed files. Call before comparing a workspace with the
 * host. It refuses if a new layout would hide pending work.
 */
export async function adoptLayout(workspace: Locked): Promise<void> {
  await rezone(workspace)
  await updateClosedFiles(workspace)
}

/** As `adoptLayout`, and then captures changes. Most verbs that compare a workspace with the host begin with this. */
export async function adoptLayoutAndCapture(workspace: Locked, how?: CaptureOptions): Promise<void> {
  await adoptLayout(workspace)
  await captureChanges(workspace, how)
}

async function rezone(workspace: Locked): Promise<void> {
  const { project, subject, layout: old } = workspace
  project.reload()
  if (sameLayout(old, project.layout)) return
  const host = await project.refresh()
  const { layout } = project
  if (sameLayout({ ...old, gitDir: layout.gitDir }, layout)) {
    updateSettings(workspace, { workingState: { layout } })
    return
  }

  await captureChanges(workspace, { full: true })
  const what = 'what the snapshot leaves out has changed (`skip:` in pawl.yaml, or the place of .git)'
  if (unstoredIn(workspace).length > 0)
    throw new PawlError('refused', `${what}, and no checkpoint has ${listUnstored(workspace)}`, {
      hint: unstoredHint(workspace),
    })
  if (workspace.workingCopy?.idle === false) {
    throw new PawlError('refused', `${what} while processes run in the workspace`, {
      hint: prose`end them with ${cliIn(subject)`stop`}`,
    })
  }
  const { base, head } = workspace.state
  const stranded = listChanges(base, head)
    .flatMap(keysOf)
    .filter((key) => keyOf(layout, pathOf(old, key)) !== key)
  if (stranded.length > 0) {
    throw new PawlError('refused', `${what}, and changes are pending there: ${listed(workspace, stranded)}`, {
      hint: prose`put it back and apply them first, or drop them with ${cliIn(subject)`discard PATH`}`,
    })
  }
  await discardWorkingCopy(workspace)
  const moved = [...old.skipped, ...layout.skipped].filter(
    (path) => old.skipped.includes(path) !== layout.skipped.includes(path),
  )
  const transaction = new Transaction(workspace)
  transaction.state = {
    base: rezoned(base, host, [old, layout], moved),
    head: rezoned(head, host, [old, layout], moved),
  }
  Object.assign(transaction.workingState, { layout, layer: project.layer?.id })
  transaction.commit()
}

/**
 * Returns the keys at which two trees differ and whose paths belong to another zone in `layout`. A checkpoint from
 * before a layout change can have such keys.
 */
export function movedKeys(layout: Layout, before: Tree, after: Tree): Key[] {
  const moved: Key[] = []
  const borders = [...layout.zones.map(({ path }) => path), ...layout.skipped]
  compare(before, after, ({ key }) => {
    const path = pathOf(layout, key)
    const leadsToSkipped = isOutside(key) && layout.skipped.some((directory) => isWithin(directory, path))
    const hasMoved = !isInZone(layout, key) && !leadsToSkipped
    if (hasMoved) moved.push(key)
    return !hasMoved && borders.some((border) => isWithin(border, path))
  })
  return moved
}

/**
 * Returns `tree` with the `moved` directories in their new zones. Nothing is pending in them, so they are taken as the
 * host has them.
 */
function rezoned(tree: Tree, host: Tree, layouts: Layout[], moved: BytePath[]): Tree {
  const draft = new Draft(tree, host)
  for (const key of moved.flatMap((path) => layouts.map((layout) => keyOf(layout, path)))) {
    draft.set(key, isOutside(key) ? undefined : host.at(key))
  }
  return draft.finish()
}

/** Whether `key` is the key that this layout gives to its path. */
export function isInZone(layout: Layout, key: Key): boolean {
  return keyOf(layout, pathOf(layout, key)) === key
}
