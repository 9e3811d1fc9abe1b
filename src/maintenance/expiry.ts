// Removes, pauses or stops a workspace when its time to live is over.

import { forgetAlwaysOn, withWatchdog } from '../exec/index.ts'
import { fewAtOnce } from '../model/locks.ts'
import { isCustomer } from '../model/names.ts'
import { noteWorkspace, outsideRequest } from '../model/request-context.ts'
import { captureChanges, freeze, stop } from '../runtime/index.ts'
import { logError } from '../store/index.ts'
import { type Locked, type Registry, updateSettings, type Workspace } from '../workspace/index.ts'
import { removeWorkspace } from './removal/remove.ts'

const LONGEST_WAIT_MS = 60_000

/** Ends each workspace when its time is up. Returns a function to call whenever an expiry time has changed. */
export function watchExpiry(registry: Registry, afterRemoval: () => void): () => void {
  let timer: NodeJS.Timeout | undefined
  /** The workspaces that are being ended, or that just failed to end. They are skipped so as not to hold up others. */
  const taken = new Set<number>()
  const throttled = fewAtOnce()
  const end = async (id: number): Promise<void> => {
    taken.add(id)
    try {
      const workspace = registry.get(id)
      noteWorkspace(workspace)
      await withWatchdog(
        workspace,
        workspace.withLock('none', (locked) => throttled(() => expire(registry, locked))),
      )
      taken.delete(id)
      afterRemoval()
    } catch (error) {
      logError('could not end an expired workspace', error)
      setTimeout(() => taken.delete(id) && arm(), LONGEST_WAIT_MS)
    }
  }
  const arm = (): void => {
    clearTimeout(timer)
    const due = registry.table.expiring(taken.size + 1).find(({ id }) => !taken.has(id))
    // The wait is capped, because a timer stands still while the computer sleeps.
    const delay = due && Math.max(0, Math.min(Date.parse(due.at) - Date.now(), LONGEST_WAIT_MS))
    if (!due) return
    timer = setTimeout(() => {
      // Do not wait for this workspace, which may be busy, before turning to the next.
      if (Date.parse(due.at) <= Date.now()) void outsideRequest(() => end(due.id), { id: due.id }).then(arm)
      arm()
    }, delay)
  }
  registry.eventBus.listen(({ type }, { id }) => {
    if (type === 'created' && registry.get(id).info.expiresAt) arm()
  })
  arm()
  return arm
}

async function expire(registry: Registry, workspace: Locked): Promise<void> {
  const { onExpiry, sandbox, expiresAt, endsAt } = workspace.ownership
  const [isExpired, hasEnded] = [expiresAt, endsAt].map((time) => Date.parse(time ?? '') <= Date.now())
  if (!isExpired && !hasEnded) return
  // E2B's protocol has no way to bring a sandbox back, and its clients make them by the thousand.
  const keep = isCustomer(workspace.tenant) ? 'nothing' : sandbox ? 'evidence' : 'files'
  await (onExpiry && !hasEnded
    ? pauseOrStop(workspace, onExpiry)
    : removeWorkspace(registry, workspace, { force: true, keep }))
}

/** Pauses or stops a workspace, and clears its expiry time so that it is kept for good. */
export async function pauseOrStop(workspace: Locked, how: 'pause' | 'stop'): Promise<void> {
  await captureChanges(workspace)
  await (how === 'pause' ? freeze(workspace) : stop(workspace))
  forgetAlwaysOn(workspace)
  updateSettings(workspace, { ownership: { expiresAt: undefined } })
}

/**
 * Call once a workspace's expiry has changed from `before`, with no lock held. If it now lives longer, so do the forks
 * that have their expiry from it, which would otherwise be removed while it goes on. A paused E2B sandbox has no expiry,
 * so its forks have none until it resumes. If it is then to pause again, they are too.
 */
export async function extendForks(registry: Registry, parent: Workspace, before: string | undefined): Promise<void> {
  const { expiresAt, onExpiry, sandbox } = parent.ownership
  const isExtended = before === undefined ? sandbox && expiresAt : expiresAt === undefined || expiresAt > before
  if (!isExtended) return
  const family = registry.table.idsOfFamily(parent.family).map((id) => registry.get(id))
  const passOn = async (from: Workspace): Promise<void> => {
    const inherits = ({ ownership: own }: Workspace): boolean =>
      own.forkedFrom?.id === from.id && own.inheritsExpiry === true && own.expiresAt === before && !own.sandbox
    for (const fork of family.filter(inherits)) {
      await fork
        .withLock(
          'none',
          (locked) => inherits(locked) && updateSettings(locked, { ownership: { expiresAt, onExpiry } }),
        )
        .catch((error) => fork.removed || Promise.reject(error))
      await passOn(fork)
    }
  }
  await passOn(parent)
}
