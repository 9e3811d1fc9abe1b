import { setTimeout } from 'node:timers/promises'
import { sparingClosed } from '../../access/index.ts'
import { toChange } from '../../evidence/index.ts'
import { isWithin, toBytes } from '../../model/paths.ts'
import type { Change } from '../../protocol/api.ts'
import { keysOf, listChanges } from '../../tree/changes.ts'
import { pathOf } from '../../tree/layout.ts'
import type { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { absolutePath } from './helpers.ts'

const POLL_MS = 250

/** Sends an empty list once the watch is ready, and then each change at or below a path, whoever makes it. */
export function watchFiles(
  workspace: Workspace,
  given: string,
  send: (changes: Change[]) => void,
  gone: AbortSignal,
): Promise<void> {
  const path = toBytes(absolutePath(workspace, given))
  const report = (before: Tree, after: Tree): void => {
    const { layout } = workspace
    const changes = listChanges(before, after)
      .filter((change) => keysOf(change).some((key) => isWithin(pathOf(layout, key), path)))
      .map((change) => toChange(layout, change))
    if (changes.length > 0) send(changes)
  }
  return followHead(workspace, () => send([]), report, gone)
}

/**
 * Calls `moved` each time the head changes, until `gone` aborts. It works from checkpoints, so it needs no process in
 * the workspace, survives a stop, and neither wakes the workspace nor keeps it awake.
 */
export async function followHead(
  workspace: Workspace,
  ready: () => void,
  moved: (before: Tree, after: Tree) => void,
  gone: AbortSignal,
): Promise<void> {
  await workspace.lockAndCapture()
  let seen = workspace.state.head
  const report = (): void => {
    const before = seen
    seen = workspace.state.head
    moved(before, sparingClosed(workspace, before, seen))
  }
  workspace.headWatchers.add(report)
  ready()
  try {
    while (!gone.aborted && !workspace.removed) {
      await setTimeout(POLL_MS)
      if (workspace.condition === 'running' && !workspace.workingCopy?.idle) await workspace.lockAndCapture()
    }
  } finally {
    workspace.headWatchers.delete(report)
  }
}
