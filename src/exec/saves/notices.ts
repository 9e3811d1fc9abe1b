// Shows the notices of the syncs that happen while commands run. Each is shown once, however many saves repeat it.

import { sourceOf } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import type { WorkingCopy, Workspace } from '../../workspace/index.ts'

const shown = new WeakMap<WorkingCopy, Set<string>>()

/** Records that the user is about to see these notices. Returns them without duplicates. */
export function noteShown(workingCopy: WorkingCopy, notices: Notice[]): Notice[] {
  const byMessage = new Map(notices.map((notice) => [notice.message, notice]))
  if (byMessage.size > 0) shown.set(workingCopy, new Set([...(shown.get(workingCopy) ?? []), ...byMessage.keys()]))
  return [...byMessage.values()]
}

/** Call after a sync that had nothing to report, so that a trouble which comes back is shown again. */
export function forgetShown(workingCopy: WorkingCopy): void {
  shown.delete(workingCopy)
}

/**
 * Sends new notices to the clients of the running commands. If there is no client, the next verb shows them.
 * Returns whether any was new.
 */
export function showOnce(workspace: Workspace, workingCopy: WorkingCopy, notices: Notice[]): boolean {
  const fresh = noteShown(
    workingCopy,
    notices.filter(({ message }) => !shown.get(workingCopy)?.has(message)),
  )
  if (fresh.length === 0) return false
  const attended = [...workingCopy.steps.runs].filter(
    ([, { client, ending, isRaw }]) => client?.warn && !client.isGone() && !ending && !isRaw,
  )
  if (attended.length === 0) workspace.pendingNotices.push(...fresh)
  for (const [step, run] of attended) {
    // An agent keeps redrawing its screen, so its notices wait for the end of the session.
    if (run.hasTerminal && workspace.log.started(step)?.agent)
      for (const notice of fresh) run.noteTrouble(notice.code, sourceOf(notice, 'message') ?? notice.message)
    else run.client?.warn?.(fresh)
  }
  return true
}
