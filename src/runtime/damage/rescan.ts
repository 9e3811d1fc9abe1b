// Rebuilds a workspace's head from its working files, when a directory of the stored head is lost.

import { only } from '../../evidence/index.ts'
import { Reach, type Store } from '../../store/index.ts'
import { graft } from '../../tree/draft.ts'
import { OUTSIDE } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import { type Locked, updateSettings, type Workspace } from '../../workspace/index.ts'
import { captureChanges } from '../lifecycle.ts'

/** Steps of these kinds leave the project's part of the base as it is. */
const COMMANDS = ['run', 'tool', 'prompt', 'activity', 'background', 'checkpoint', 'file', 'note', 'commit', 'policy']

/** Whether every directory of a stored tree can be read. */
export function isWalkable(store: Store, id: string): boolean {
  const reach = new Reach(store)
  reach.addTree(id)
  return ![...reach.unwalked].some((each) => reach.objects.has(each))
}

/**
 * Rebuilds the head, and returns whether that was both needed and possible. Everything that the working files add to
 * their lower layers becomes one background step.
 */
export async function rescan(workspace: Locked): Promise<boolean> {
  const { store, state, workingState, engine } = workspace
  const { disk } = workingState
  if (!disk || !engine.hasPlainFiles || disk.condition === 'torn' || !engine.isWhole(workspace, disk)) return false
  if ([state.base, state.head].every(({ id }) => isWalkable(store, id)) || !isWalkable(store, disk.floor)) return false
  const base = lastWholeBase(workspace)
  if (!base) return false
  workspace.state = { base, head: graft(store.tree(disk.floor), base, [OUTSIDE]) }
  // The reset state and the `ahead` condition are stored together, so that after a crash the next start does the scan.
  updateSettings(workspace, { workingState: { disk: { ...disk, condition: 'ahead' } } })
  workspace.workingCopy?.captures.requireFullScan()
  await captureChanges(workspace, { full: true })
  return true
}

/**
 * Returns the latest readable base, going back only across commands. A command adds to the base only the host's files
 * outside the project, and the scan finds those again.
 */
function lastWholeBase({ store, log, state }: Workspace): Tree | undefined {
  if (isWalkable(store, state.base.id)) return state.base
  for (let step = log.lastStep; step > 0 && COMMANDS.includes(log.started(step)?.kind ?? ''); step--) {
    const id = only(log.ofStep(step - 1), 'ended')[0]?.base
    if (id && isWalkable(store, id)) return store.tree(id)
  }
  return undefined
}
