// Plans and sends the edits that take a running workspace's files from one tree to another.
import { isWithin } from '../../model/paths.ts'
import type { Edit } from '../../model/scan-result.ts'
import { MiB } from '../../model/units.ts'
import { withContents, withProgress } from '../../store/index.ts'
import { editsBetween, type Planned } from '../../tree/edits.ts'
import { pathOf, SNAPSHOT_ZONES } from '../../tree/layout.ts'
import { namesIn, type Tree } from '../../tree/tree.ts'
import { type Locked, updateSettings, type WorkingCopy, type Workspace } from '../../workspace/index.ts'
import { discardWorkingCopy } from '../teardown.ts'

const BATCH = { edits: 500, bytes: 4 * MiB }

/** Updates a guest that has just started from a disk which shows a tree other than the head. */
export async function bringViewAlong(workspace: Locked, workingCopy: WorkingCopy): Promise<void> {
  const {
    store,
    state,
    workingState: { disk },
  } = workspace
  if (!disk?.shows) return
  const plan = [...viewEdits(workspace, store.tree(disk.shows), state.head)]
  try {
    if (plan.length > 0) {
      updateSettings(workspace, { workingState: { disk: { ...disk, condition: 'torn' } } })
      await sendEdits(workspace, workingCopy, plan)
    }
    updateSettings(workspace, { workingState: { disk: { ...disk, shows: undefined } } })
  } catch (error) {
    await discardWorkingCopy(workspace)
    throw error
  }
}

export function* viewEdits({ layout, workingState }: Workspace, before: Tree, after: Tree): Generator<Planned> {
  const roots = workingState.disk?.world.roots ?? []
  for (const zone of namesIn(before, after)) {
    for (const edit of editsBetween(zone, before.at(zone), after.at(zone), {
      layer: false,
      times: SNAPSHOT_ZONES.includes(zone),
    })) {
      // A tree from before an overlay was added lacks its top directory, which cannot be removed.
      if (edit.op === 'rmdir' && roots.some((root) => root.key === edit.path)) continue
      // The directories above an overlay are in the tree too, and are read-only.
      if (roots.some((root) => isWithin(edit.path, root.key))) yield { ...edit, path: pathOf(layout, edit.path) }
    }
  }
}

/** Carries out edits in the merged view of a running workspace. */
export async function sendEdits({ store }: Workspace, workingCopy: WorkingCopy, plan: Planned[]): Promise<void> {
  let edits: Edit[] = []
  let data: Buffer[] = []
  let bytes = 0
  await withProgress('updating the workspace', plan.length, async (advance) => {
    const flush = async (): Promise<void> => {
      await workingCopy.channel.call('edit', { edits, bytes: Buffer.concat(data) })
      await advance(edits.filter((edit) => edit.op !== 'write').length)
      ;[edits, data, bytes] = [[], [], 0]
    }
    for (const [edit, chunk] of withContents(store, plan)) {
      edits.push(edit)
      if (chunk) data.push(chunk)
      bytes += chunk?.length ?? 0
      if (edits.length >= BATCH.edits || bytes >= BATCH.bytes) await flush()
    }
    await flush()
  })
}
