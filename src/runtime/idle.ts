// Notices that a workspace is idle, and resumes it when it is used. `freeze` in lifecycle.ts is what pauses it.

import { introduce, raiseGatesQuietly } from '../access/index.ts'
import { toPawlError } from '../model/errors.ts'
import { outsideRequest } from '../model/request-context.ts'
import { loggedUnlessGone } from '../store/index.ts'
import type { Locked, WorkingCopy, Workspace } from '../workspace/index.ts'

/** The bounds on the interval between two checks for idleness. */
const LOOK_MS = { least: 250, most: 30_000 }
/** The share of one core below which processes count as idle. Even an idle server uses a little CPU time. */
const QUIET_SHARE = 0.03
/** This much CPU time always counts as idle, because it is measured in ticks and one may fall into any interval. */
const QUIET_MS = 20

/** Resumes the workspace if it is paused, and counts this as a use. Throws if its tenant has too much awake. */
export function thaw(workspace: Locked): Promise<void> {
  if (workspace.condition !== 'paused') return thawRegardless(workspace)
  return workspace.withRoomToWake(() => thawRegardless(workspace))
}

/** As `thaw`, whatever the tenant's limits, for a workspace that was not meant to be paused. */
export async function thawRegardless(workspace: Locked): Promise<void> {
  const { workingCopy } = workspace
  if (workingCopy && workspace.condition === 'paused') {
    // Saved memory may be from an older checkpoint or from another workspace, so resend the identity and the gates.
    if (workingCopy.instance.memory)
      await Promise.all([introduce(workspace, workingCopy), raiseGatesQuietly(workspace, workingCopy)])
    await workingCopy.instance.resume()
    workingCopy.noteResume()
    workspace.emitStateChange()
  }
  workingCopy?.noteUse()
}

/**
 * Calls `onIdle` when the workspace has been unused for its idle timeout, and resumes a paused workspace when it is
 * used. Call once for each connection to a supervisor. No timer runs while the workspace is paused.
 */
export function watchUse(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  onIdle: (workspace: Locked) => Promise<void>,
): void {
  let timer: NodeJS.Timeout | undefined
  let waking = false
  let last = { at: Date.now(), cpuMs: 0, carried: 0 }
  let armedFor = 0
  const timeoutMs = (): number => (workspace.policy.idleTimeoutSeconds ?? Number.POSITIVE_INFINITY) * 1000
  const isDue = (): boolean => Date.now() - workingCopy.usedAt >= timeoutMs() && !isAttended(workingCopy)

  const pauseIfIdle = async (): Promise<void> => {
    if (workingCopy.paused) return
    const now = {
      at: Date.now(),
      carried: workingCopy.tunnels.carried,
      ...(await workingCopy.channel.call('usage', {})),
    }
    const isComputing = now.cpuMs - last.cpuMs > Math.max(QUIET_MS, QUIET_SHARE * (now.at - last.at))
    if (isComputing || now.carried !== last.carried || isAttended(workingCopy)) workingCopy.noteActivity()
    last = now
    if (isDue())
      await workspace.withLock('none', (locked) =>
        isDue() && locked.workingCopy === workingCopy ? onIdle(locked) : undefined,
      )
  }
  const arm = (): void => {
    clearTimeout(timer)
    armedFor = workingCopy.paused || !workingCopy.channel.isOpen ? 0 : timeoutMs()
    if (armedFor === 0 || armedFor === Number.POSITIVE_INFINITY) return
    const delay = Math.min(LOOK_MS.most, Math.max(LOOK_MS.least, armedFor / 4))
    const check = (): Promise<void> =>
      pauseIfIdle().catch(loggedUnlessGone('could not pause an idle workspace')).then(arm)
    timer = setTimeout(() => outsideRequest(check, workspace), delay).unref()
  }
  workingCopy.listenForUse(() => {
    if (!workingCopy.paused && armedFor !== timeoutMs()) arm()
    if (!workingCopy.paused || waking) return
    waking = true
    void workspace
      .withLock('none', (locked) => thaw(locked))
      .catch((error) => {
        // Frozen processes would leave a visitor waiting for ever.
        if (toPawlError(error).code === 'limit') workingCopy.tunnels.hangUpAll()
        else loggedUnlessGone('could not resume the workspace', workspace)(error)
      })
      .then(() => (waking = false))
  })
  void workingCopy.channel.closed.then(() => {
    clearTimeout(timer)
    workspace.emitStateChange()
  })
  workspace.emitStateChange()
  arm()
}

function isAttended({ steps }: WorkingCopy): boolean {
  return steps.viewers.size > 0 || steps.readers.size > 0 || steps.commands.length > 0
}
