// Syncs a workspace that follows the host while its processes run, so that a save reaches a watcher inside.

import { setTimeout } from 'node:timers/promises'
import {
  follow,
  gitOnHost,
  gitRunningInside,
  gitStoppedInside,
  gitStoppedOnHost,
  hostState,
  stepInTheWay,
  waitingFor,
} from '../../history/index.ts'
import { noticeOf } from '../../model/errors.ts'
import { nameOf, parentOf } from '../../model/paths.ts'
import { outsideRequest } from '../../model/request-context.ts'
import type { Notice } from '../../protocol/api.ts'
import { adoptLayout, updateClosedFiles, whileHeld } from '../../runtime/index.ts'
import type { Snapshot } from '../../sources/index.ts'
import { logFault, loggedUnlessGone } from '../../store/index.ts'
import { isOwnCheckout } from '../../tree/git/checkouts.ts'
import { isInGit } from '../../tree/git/directory.ts'
import type { Key } from '../../tree/tree.ts'
import type { Caller, Locked, Registry, WorkingCopy, Workspace } from '../../workspace/index.ts'
import { restartingServices } from '../provision.ts'
import { classifierFor } from './classify.ts'
import { forgetShown, showOnce } from './notices.ts'
import { Pace } from './pace.ts'

/** How often the kernel's queue of changes is read: while the host is quiet, and for a second after a change. */
const POLL_MS = { quiet: 25, busy: 5 }
const BUSY_MS = 1000
/** When a new follower first compares the whole project. A short command is over by then, and pays nothing. */
const FIRST_SCAN_MS = 400
/** Without inotify the project is scanned this often, or less often if a scan takes over a tenth of that. */
const SCAN_MS = 1000
const RETRY_MS = 200
/** A stopped Git operation is seen to end only by a capture, so this is how often one is made for that purpose. */
const CAPTURE_MS = 2000
/** The user is told what a save waits for once it has waited this long. */
const PATIENCE_MS = 3000
const RESTARTER: Caller = { actor: 'pawl', trigger: 'follow', role: 'admin' }

/** Gives each workspace that follows the host a follower, whenever it may have running processes. */
export function followSaves(registry: Registry, isStopping: () => boolean, afterWork: () => void): void {
  const followed = new WeakSet<WorkingCopy>()
  registry.eventBus.listen((event, { id }) => {
    if (event.type === 'state' ? event.state !== 'running' : event.type !== 'step-started') return
    const workspace = registry.get(id)
    const { workingCopy, config, project } = workspace
    if (!config.follow || !project.snapshot || !workingCopy || followed.has(workingCopy)) return
    followed.add(workingCopy)
    const follower = new Follower(workspace, workingCopy, project.snapshot, afterWork)
    void outsideRequest(
      () => follower.run(isStopping).catch(loggedUnlessGone('could not follow the host')),
      workspace,
    ).then(() => followed.delete(workingCopy))
  })
}

class Follower {
  private readonly workspace: Workspace
  private readonly workingCopy: WorkingCopy
  private readonly snapshot: Snapshot
  private readonly afterWork: () => void
  private readonly pace = new Pace()
  /** The keys that changed since the last poll. The value says that the writer has not closed the file. */
  private readonly changed = new Map<Key, boolean>()
  /** The Git directories in which an operation on the host may be under way. */
  private readonly gitDirs: Set<Key>
  private changedAt = Number.NEGATIVE_INFINITY
  /** When to compare the project with the host even if no change is reported. */
  private scanAt: number | undefined = performance.now() + FIRST_SCAN_MS
  private scanMs = SCAN_MS
  private capturedAt = 0
  private blockedSince: number | undefined

  constructor(workspace: Workspace, workingCopy: WorkingCopy, snapshot: Snapshot, afterWork: () => void) {
    this.workspace = workspace
    this.workingCopy = workingCopy
    this.snapshot = snapshot
    this.afterWork = afterWork
    this.gitDirs = new Set([workspace.layout.gitDir])
  }

  /** Returns once the workspace has no running process. The next command then syncs before it starts. */
  async run(isStopping: () => boolean): Promise<void> {
    const listener = (key: Key, isOpen: boolean): unknown =>
      this.changed.set(key, isOpen && this.changed.get(key) !== false)
    this.snapshot.listeners.add(listener)
    try {
      for (let pause = POLL_MS.quiet; ; ) {
        await setTimeout(pause, undefined, { ref: false })
        if (isStopping() || !this.isActive) return
        const now = this.poll()
        const isDue = this.pace.due(now) !== undefined || now >= (this.scanAt ?? Number.POSITIVE_INFINITY)
        pause = isDue ? await this.attempt() : now - this.changedAt < BUSY_MS ? POLL_MS.busy : POLL_MS.quiet
      }
    } finally {
      this.snapshot.listeners.delete(listener)
    }
  }

  private get isActive(): boolean {
    const { workspace, workingCopy } = this
    const isRunning = !workspace.removed && workspace.workingCopy === workingCopy && workspace.condition === 'running'
    // A command's step opens a moment before its process starts.
    return isRunning && (!workingCopy.idle || workspace.workingState.open.length > 0)
  }

  /** Takes in the changes that the kernel has reported, and returns the time. */
  private poll(): number {
    const now = performance.now()
    if (!this.snapshot.poll()) this.scanAt ??= now + this.scanMs
    if (this.changed.size === 0) return now
    const classify = classifierFor(this.workspace, this.changed.size)
    for (const [key, isOpen] of this.changed) {
      if (nameOf(key) === 'index.lock' && isInGit(key) && isOwnCheckout(this.workspace.layout, parentOf(key)))
        this.gitDirs.add(parentOf(key))
      const change = classify(key, isOpen)
      if (change) this.pace.note(...change, now)
    }
    this.changed.clear()
    this.changedAt = now
    return now
  }

  /** Syncs unless something is in the way. Returns how long to pause. */
  private async attempt(): Promise<number> {
    const { workspace, workingCopy } = this
    const startedAt = performance.now()
    let obstacle: string | undefined
    try {
      const { notices } = await restartingServices(workspace, RESTARTER, async () => {
        const outcome = await workspace.withLock('none', (locked) => this.sync(locked))
        obstacle = outcome.obstacle
        return { notices: outcome.notices ?? [] }
      })
      showOnce(workspace, workingCopy, notices)
    } catch (error) {
      this.settle()
      // The cause may go away without a save, as when the user trusts a changed pawl.yaml.
      this.scanAt = performance.now() + this.scanMs
      const notice = noticeOf(error, 'your saves do not reach the workspace: ')
      if (this.isActive && showOnce(workspace, workingCopy, [notice])) logFault('could not sync a save', error)
    }
    const now = performance.now()
    this.blockedSince = obstacle ? (this.blockedSince ?? now) : undefined
    if (obstacle && now - (this.blockedSince ?? now) > PATIENCE_MS)
      showOnce(workspace, workingCopy, [{ code: 'not-following', message: waitingFor(obstacle) }])
    // Leave the workspace to its processes and to other verbs for at least half of the time.
    return obstacle ? RETRY_MS : Math.min(now - startedAt, SCAN_MS)
  }

  private async sync(workspace: Locked): Promise<{ obstacle?: string; notices?: Notice[] }> {
    const { workingCopy } = this
    if (!this.isActive) return {}
    const startedAt = performance.now()
    const early = stepInTheWay(workspace) ?? gitOnHost(workspace, [...this.gitDirs])
    if (early) return this.scanAt === undefined || this.pace.due(startedAt) ? { obstacle: early } : this.postpone()
    await adoptLayout(workspace)
    workspace.project.rulebook.checkTrusted()
    const host = await hostState(workspace)
    const isBehind = host.digest !== workspace.state.base.digest
    this.scanMs = Math.max(SCAN_MS, 10 * (performance.now() - startedAt))
    // The scan begins to watch new directories, and may so reveal that a burst is not over.
    const now = this.poll()
    if (this.changedAt === now && !this.pace.due(now) && this.scanAt === undefined) return {}
    if (!isBehind) {
      this.settle()
      return {}
    }
    const stopped = now - this.capturedAt < CAPTURE_MS ? gitStoppedInside(workspace) : undefined
    const busy = gitStoppedOnHost(workspace, host, [...this.gitDirs]) ?? stopped ?? (await gitRunningInside(workspace))
    if (busy) return { obstacle: busy }

    const { base } = workspace.state
    const outcome = await whileHeld(workspace, async () => {
      this.capturedAt = now
      if (!this.isActive) return {}
      // Look again, now that no process inside can start.
      const obstacle =
        gitStoppedInside(workspace) ?? (await gitRunningInside(workspace)) ?? gitOnHost(workspace, [...this.gitDirs])
      if (obstacle) return { obstacle }
      this.settle()
      const notices = await follow(workspace)
      if (notices.length === 0) forgetShown(workingCopy)
      return { notices }
    })
    if (workspace.state.base !== base) {
      await updateClosedFiles(workspace)
      this.afterWork()
    }
    return outcome
  }

  /** Puts off a scan. No save is known to be waiting, so there is nothing to tell the user. */
  private postpone(): object {
    this.scanAt = performance.now() + RETRY_MS
    return {}
  }

  /** Records that every change so far has been dealt with. */
  private settle(): void {
    const now = performance.now()
    this.pace.noteSync(this.pace.due(now) ?? 'output', now)
    this.scanAt = undefined
  }
}
