// The verbs that pause, resume, stop and resize a workspace. Each reports what it preserved.

import { setImmediate, setTimeout as sleep } from 'node:timers/promises'
import { type Unenforced, usableWithin } from '../engines/index.ts'
import { toPawlError } from '../model/errors.ts'
import type { Notice, Preserved } from '../protocol/api.ts'
import type { Resources, Transition } from '../protocol/live.ts'
import {
  applyLimits,
  captureChanges,
  checkWithinLimits,
  discardWorkingCopy,
  freeze,
  keepProcesses,
  limitNotices,
  stop,
  unstoredIn,
  unstoredNotices,
  wake,
} from '../runtime/index.ts'
import { logError, usingReserve } from '../store/index.ts'
import { type Caller, type Locked, updateSettings, type Workspace } from '../workspace/index.ts'
import { forgetAlwaysOn } from './always-on.ts'
import { ensureReady } from './provision.ts'

/**
 * How long the next supervisor gets to answer after one was killed for not answering. The first may just have been
 * busy.
 */
const SECOND_TRY_MS = 60_000

/**
 * Freezes the workspace's processes. Waits for `setup:` first, because other workspaces may be waiting for its result.
 */
export function pause(workspace: Workspace): Promise<Transition> {
  const verb = async (locked: Locked): Promise<Transition> => {
    await freeze(locked)
    forgetAlwaysOn(locked)
    return transition(workspace, workspace.workingCopy ? 'pause' : 'stop')
  }
  return workspace.provisioning.run(() => workspace.withLock('changes', verb))
}

export async function resume(workspace: Workspace, caller: Caller): Promise<Transition> {
  const hadProcesses = await workspace.withLock('changes', (locked) => locked.workingCopy !== undefined)
  const notices = await ensureReady(workspace, caller, true)
  return transition(workspace, hadProcesses ? 'pause' : 'stop', notices)
}

export async function stopWorkspace(workspace: Workspace, force = false): Promise<Transition> {
  const stopping = workspace.withLock('none', async (locked) => {
    await stop(locked).catch((error) => (force ? stopAfterFailure(locked, error) : Promise.reject(error)))
    forgetAlwaysOn(locked)
    if (!force) return unstoredNotices(locked)
    if (unstoredIn(locked).length > 0) await usingReserve(locked.store.home, () => discardWorkingCopy(locked))
    return locked.pendingNotices.splice(0)
  })
  return transition(workspace, 'stop', await (force ? withWatchdog(workspace, stopping) : stopping))
}

/**
 * Forces a stop after a normal one failed. A new supervisor can still read what a killed one left, so the working copy
 * is dropped only if this second try fails too.
 */
async function stopAfterFailure(workspace: Locked, failure: unknown): Promise<void> {
  await stop(workspace, true)
  if (workspace.workingState.disk) return
  workspace.pendingNotices.push({
    code: 'data-dropped',
    message: `dropped for good whatever was written since the last checkpoint, because it could not be stored: ${toPawlError(failure).message}`,
  })
}

/** Changes the workspace's CPU and memory limits. Null resets a limit to the policy's. */
export async function resize(
  workspace: Workspace,
  caller: Caller,
  wanted: { [name in keyof Resources]: number | null },
): Promise<Transition> {
  checkWithinLimits(await workspace.readLimits(), wanted)
  const { fixedSize } = workspace.engine
  const { wasUp, obstacle, notices } = await workspace.withLock('changes', async (locked) => {
    const previous = locked.config.resources
    const chosen = (name: keyof Resources): number | undefined =>
      wanted[name] === null ? undefined : (wanted[name] ?? previous?.[name])
    const resources = JSON.parse(JSON.stringify({ cpus: chosen('cpus'), memory: chosen('memory') })) as Resources
    const isUp = locked.workingCopy !== undefined
    return {
      wasUp: isUp,
      ...(await (fixedSize ? resizeByRestart(locked, caller, resources) : resizeLive(locked, resources))),
    }
  })
  if (wasUp && fixedSize) notices.push(...(await ensureReady(workspace, caller)))
  const resources = fixedSize?.sizeFor(workspace.resources) ?? usableWithin(workspace.limits, workspace.resources)
  return {
    ...transition(workspace, wasUp ? 'resize' : 'stop', notices),
    resources: { ...resources, enforced: !obstacle },
  }
}

interface Resized {
  obstacle?: Unenforced | undefined
  notices: Notice[]
}

async function resizeLive(workspace: Locked, resources: Resources): Promise<Resized> {
  const wasUp = workspace.workingCopy !== undefined
  // Only a running supervisor can tell whether this host enforces the limits.
  const workingCopy = workspace.workingCopy ?? (await wake(workspace))
  await applyLimits(workspace, workingCopy, resources)
  updateSettings(workspace, { config: { resources } })
  if (!wasUp) await stop(workspace)
  return { obstacle: workingCopy.inForce.limits?.obstacle, notices: limitNotices(workspace, workingCopy) }
}

/** Stops the present instance, but only once it is certain that one of the new size can start. */
async function resizeByRestart(workspace: Locked, caller: Caller, resources: Resources): Promise<Resized> {
  await workspace.engine.fixedSize?.prepare(workspace, workspace.resourcesWith(resources))
  await captureChanges(workspace, { full: true })
  const notices = await keepProcesses(workspace, caller, 'resize')
  await stop(workspace)
  updateSettings(workspace, { config: { resources } })
  return { notices }
}

/** Waits for `work`, and meanwhile ends a supervisor that does not answer, which would hold up every verb. */
export async function withWatchdog<T>(workspace: Workspace, work: Promise<T>): Promise<T> {
  const done = new AbortController()
  const watch = async (): Promise<void> => {
    for (let patience = workspace.engine.patienceMs; ; ) {
      let answered = false
      void workspace.workingCopy?.channel.tell('usage', {}).then(() => (answered = true))
      await sleep(patience, undefined, { signal: done.signal })
      // The daemon itself may have been the busy one, so let an answer that has already arrived be read.
      await setImmediate()
      if (answered) continue
      await workspace.engine.abort(workspace)
      patience = SECOND_TRY_MS
    }
  }
  watch().catch((error) => done.signal.aborted || logError('could not end a supervisor that hangs', error, workspace))
  return work.finally(() => done.abort())
}

function transition(workspace: Workspace, action: 'pause' | 'stop' | 'resize', notices: Notice[] = []): Transition {
  const preserved: Preserved = workspace.engine.preserves[action]
  return { workspace: workspace.name, state: workspace.condition, preserved, notices }
}
