// Removes from the working files what no checkpoint could store.
import { shown } from '../../evidence/index.ts'
import { isWithin } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import type { Notice } from '../../protocol/api.ts'
import { creation } from '../../store/index.ts'
import type { Planned } from '../../tree/edits.ts'
import { keyOf, PROJECT, pathOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import type { Locked, Workspace } from '../../workspace/index.ts'
import { captureChanges } from '../lifecycle.ts'
import { realPath } from '../selection.ts'
import { sendEdits } from '../view/edits.ts'
import { lossNotices, unstoredIn } from './unstored.ts'

/**
 * Takes the files that could not be stored back to the version that the head has, or deletes them if it has none.
 * It drops those below `keys`, or all of them if there are no keys. Call within `whileHeld`.
 */
export async function dropUnstored(workspace: Locked, keys: Key[]): Promise<Notice[]> {
  const { workingCopy, layout, state } = workspace
  const files = unstoredIn(workspace).filter(({ key }) => keys.length === 0 || keys.some((top) => isWithin(key, top)))
  if (!workingCopy || files.length === 0) return []
  const paths = files.map(({ key }) => ({ key, path: pathOf(layout, key) }))
  // All are deleted before any is written, because the disk may be full.
  const plan: Planned[] = [
    ...paths.map(({ path }): Planned => ({ op: 'erase', path })),
    ...paths.flatMap(({ key, path }) => [...creation(path, state.head.at(key))]),
  ]
  await sendEdits(workspace, workingCopy, plan)
  await captureChanges(workspace, { hold: true, full: true })
  return lossNotices(workspace, files)
}

/**
 * Frees space when the disk is too full for any checkpoint. It deletes from the working files those `paths` of the
 * project that the base lacks, since a discard would delete them anyway. Returns undefined if there are none.
 */
export async function eraseUncaptured(workspace: Workspace, paths: string[]): Promise<Notice | undefined> {
  const { workingCopy, layout, state } = workspace
  const keys = paths
    .map((given) => keyOf(layout, realPath(workspace, given)))
    .filter((key) => isWithin(key, PROJECT) && !state.base.at(key))
  if (!workingCopy || keys.length === 0) return undefined
  await sendEdits(
    workspace,
    workingCopy,
    keys.map((key): Planned => ({ op: 'erase', path: pathOf(layout, key) })),
  )
  const names = abridge(keys.map((key) => shown(layout, key)))
  return {
    code: 'data-dropped',
    message: `dropped for good, because the disk is too full for a checkpoint: what was not stored of ${names}`,
  }
}
