import { setTimeout } from 'node:timers/promises'
import { toChange } from '../../evidence/describe.ts'
import { isWithin, toBytes } from '../../model/paths.ts'
import type { Change } from '../../protocol/api.ts'
import { keysOf, listChanges } from '../../tree/changes.ts'
import { pathOf } from '../../tree/layout.ts'
import { catchUp } from '../lifecycle.ts'
import { sparingClosed } from '../rules/closed.ts'
import type { Workspace } from '../workspace.ts'
import { absolutePath } from './helpers.ts'

const POLL_MS = 250

/**
 * Sends an empty list once it is ready, and then what changes at or below a path, whoever changes it. It follows the
 * checkpoints, so it needs no process inside, outlasts a stop, and neither wakes the workspace nor keeps it awake.
 */
export async function watchFiles(
  workspace: Workspace,
  given: string,
  send: (changes: Change[]) => void,
  gone: AbortSignal,
): Promise<void> {
  const path = toBytes(absolutePath(workspace, given))
  await workspace.inTurn(() => catchUp(workspace))
  let seen = workspace.state.head
  const report = (): void => {
    const { layout, state } = workspace
    const changes = listChanges(seen, sparingClosed(workspace, seen, state.head))
      .filter((change) => keysOf(change).some((key) => isWithin(pathOf(layout, key), path)))
      .map((change) => toChange(layout, change))
    seen = state.head
    if (changes.length > 0) send(changes)
  }
  workspace.headWatchers.add(report)
  send([])
  try {
    while (!gone.aborted && !workspace.removed) {
      await setTimeout(POLL_MS)
      if (workspace.condition === 'running' && !workspace.machine?.idle)
        await workspace.inTurn(() => catchUp(workspace))
    }
  } finally {
    workspace.headWatchers.delete(report)
  }
}
