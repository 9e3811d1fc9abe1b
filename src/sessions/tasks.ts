// The verbs for tasks. Each workspace has its own progress.json, but shares the claims with its forks. The verbs take
// the workspace's lock themselves.

import { AgentView, isPerson, type Rewriting, rewrite } from '../history/index.ts'
import { AGENT_FILES } from '../model/agent-files.ts'
import { PawlError } from '../model/errors.ts'
import { formatProgress, type Task } from '../model/progress.ts'
import type { Moved } from '../protocol/api.ts'
import type { NewTask, TaskEnding, TaskInfo } from '../protocol/handoff.ts'
import { CheckJudge } from '../review/index.ts'
import { openCheckpoint } from '../runtime/index.ts'
import {
  chooseTask,
  describeTasks,
  findTask,
  LEASE_SECONDS,
  leaseEnd,
  notYours,
  secretInCheck,
  withEnding,
  withTask,
} from '../state/task-graph.ts'
import type { Claiming } from '../state/tasks.ts'
import type { Caller, Workspace } from '../workspace/index.ts'
import { checkOfTask, passCheck, type Setting } from './checks.ts'
import { finishedClaim, type HeldClaim, type SeenClaims } from './claims.ts'
import type { SessionContext } from './context.ts'
import { giveCheck, withGivenChecks } from './judged-tasks.ts'
import { lastGoodStep, readProgress } from './progress.ts'
import { liveSessions } from './records.ts'

export function tasksIn({ claimOf }: SeenClaims, view: AgentView, caller: Caller): TaskInfo[] {
  const { workspace } = view
  const judge = new CheckJudge(view, caller)
  const tasks = withGivenChecks(view, readProgress(view).progress.tasks)
  const described = describeTasks(tasks, {
    claimOf,
    checkOf: (task) => judge.judge(checkOfTask(workspace, task)),
  })
  return described.map((task, at) => ({
    ...task,
    ignoredCheck: tasks[at]?.ignoredCheck,
    unverified: task.unverified ?? ((task.status === 'done' && tasks[at]?.isCheckAdded) || undefined),
  }))
}

export function listTasks(sessionContext: SessionContext, workspace: Workspace, caller: Caller): Promise<TaskInfo[]> {
  return workspace.withLock('none', async (locked) => {
    const view = await AgentView.of(locked)
    return tasksIn(await sessionContext.claims.asSeenFrom(locked), view, caller)
  })
}

/** Adds a task. A person may add the same task again with another check, which then replaces the earlier one. */
export function addTask(
  sessionContext: SessionContext,
  workspace: Workspace,
  caller: Caller,
  task: NewTask,
): Promise<TaskInfo> {
  return workspace.withLock('none', async (locked) => {
    const { redactor } = locked
    if (task.check && redactor.knowsOneIn(task.check)) throw secretInCheck(task.id, 'the value of a secret')
    const added = { ...task, title: task.title && redactor.text(task.title) }
    await rewrite(locked, caller, ['task', 'add', task.id], (view) => ({
      ...withTasks(view, (tasks) => withTask(tasks, added, isPerson(caller))),
      within: () => void (isPerson(caller) && giveCheck(view, task)),
    }))
    return findTask(tasksIn(await sessionContext.claims.asSeenFrom(locked), new AgentView(locked), caller), task.id)
  })
}

/** Claims a task. A stale task's check runs again first, and the task is offered only if that fails. */
export async function claimTask(
  sessionContext: SessionContext,
  workspace: Workspace,
  caller: Caller,
  claiming: Claiming & Setting,
): Promise<TaskInfo | undefined> {
  const rechecked = new Map<string, Partial<TaskInfo>>()
  for (;;) {
    const chosen = await workspace.withLock('none', async (locked) => {
      const view = await AgentView.of(locked)
      // If a fork claims the chosen task first, the lease is refused and another task is chosen.
      for (;;) {
        const claims = await sessionContext.claims.asSeenFrom(locked)
        const tasks = tasksIn(claims, view, caller).map((task) =>
          task.status === 'stale' ? { ...task, ...rechecked.get(task.id) } : task,
        )
        const task = chooseTask(tasks, claiming.id)
        if (!task || (task.status === 'stale' && !task.failing)) return task
        const leased = await lease(claims, locked, caller, task, claiming)
        if (leased) return leased
      }
    })
    if (chosen?.status !== 'stale') return chosen
    const outcome = await passCheck(workspace, caller, checkOfTask(workspace, chosen), '', claiming).then(
      () => ({ status: 'done' as const }),
      (error) => (error.code === 'check-failed' ? { failing: true as const } : Promise.reject(error)),
    )
    rechecked.set(chosen.id, outcome)
  }
}

export function renewClaim(
  sessionContext: SessionContext,
  workspace: Workspace,
  caller: Caller,
  claiming: Claiming & { id: string },
): Promise<TaskInfo> {
  return workspace.withLock('none', async (locked) => {
    const view = await AgentView.of(locked)
    for (;;) {
      const claims = await sessionContext.claims.asSeenFrom(locked)
      const task = findTask(tasksIn(claims, view, caller), claiming.id)
      const claim = claims.claimOf({ id: task.id, status: 'pending' })
      if (!claim || claim.isFinished || !isHeldBy(claim, locked, caller, claiming.owner)) throw notYours(task.id, claim)
      const leased = await lease(claims, locked, caller, task, { ...claiming, owner: claim.owner })
      if (leased) return leased
    }
  })
}

export async function endTask(
  sessionContext: SessionContext,
  workspace: Workspace,
  caller: Caller,
  { id, ending, owner, ...setting }: { id: string; ending: TaskEnding; owner?: string | undefined } & Setting,
): Promise<TaskInfo> {
  const checked = findTask(await listTasks(sessionContext, workspace, caller), id)
  if (ending === 'done' && checked.check)
    await passCheck(workspace, caller, checkOfTask(workspace, checked), `finish ${checked.id}`, setting)
  return workspace.withLock('none', async (locked) => {
    const task = findTask(readProgress(await AgentView.of(locked)).progress.tasks, id)
    const isFinishing = ending === 'done' || ending === 'cancel'
    let claims: SeenClaims
    let claim: HeldClaim | undefined
    // The claim says where the task is being finished before the step is stored. So at no moment, even after a crash, does
    // a fork find a finished task free.
    do {
      claims = await sessionContext.claims.asSeenFrom(locked)
      claim = claims.claimOf(task)
      if (claim && ending !== 'done' && !isPerson(caller) && !isHeldBy(claim, locked, caller, owner))
        throw notYours(checked.id, claim)
    } while (claim && isFinishing && !(await claims.swap(id, { ...claim, finishingIn: locked.id })))
    await rewrite(locked, caller, ['task', ending, checked.id], (view) =>
      withTasks(view, (tasks) => withEnding(tasks, id, ending)),
    )
    // A claim that was finished here earlier is kept, for the forks that do not have that work yet.
    if (claim || ending === 'release')
      await claims.swap(id, claim && isFinishing ? finishedClaim(claim, locked) : undefined)
    return findTask(tasksIn(await sessionContext.claims.asSeenFrom(locked), new AgentView(locked), caller), id)
  })
}

/** Replaces a damaged progress.json with its last good version, as a step that can be undone. */
export function recoverTasks(workspace: Workspace, caller: Caller): Promise<Moved> {
  return workspace.withLock('none', (locked) =>
    rewrite(locked, caller, ['task', 'recover'], (view) => {
      try {
        readProgress(view)
        return { files: [] }
      } catch (error) {
        const key = view.key(AGENT_FILES.progress)
        const step = error instanceof PawlError && error.code === 'damaged' ? lastGoodStep(locked, key) : undefined
        if (step === undefined) throw error
        return {
          files: [[key, new AgentView(locked, openCheckpoint(locked, String(step)).head).bytes(AGENT_FILES.progress)]],
        }
      }
    }),
  )
}

function withTasks(view: AgentView, change: (tasks: Task[]) => Task[]): Rewriting {
  const { progress, text } = readProgress(view)
  const tasks = change(progress.tasks)
  return {
    files:
      tasks === progress.tasks ? [] : [[view.key(AGENT_FILES.progress), formatProgress({ ...progress, tasks }, text)]],
  }
}

/** Returns the claimed task, or undefined if its claim has changed since `claims` was read. */
async function lease(
  claims: SeenClaims,
  workspace: Workspace,
  caller: Caller,
  task: TaskInfo,
  claiming: Claiming,
): Promise<TaskInfo | undefined> {
  const during = liveSessions(workspace).find(({ id }) => id === caller.session)?.step
  const seconds = claiming.leaseSeconds ?? (during === undefined ? LEASE_SECONDS : undefined)
  const holder = holderOf(workspace, caller)
  const claim = { owner: claiming.owner ?? holder, expiresAt: seconds === undefined ? undefined : leaseEnd(seconds) }
  const isOurs = await claims.swap(task.id, { ...claim, holder, workspace: workspace.id, during })
  return isOurs ? { ...task, status: 'in_progress', ...claim } : undefined
}

function holderOf({ name }: Workspace, { session, actor }: Caller): string {
  return session ?? `${actor}@${name}`
}

function isHeldBy(claim: HeldClaim, workspace: Workspace, caller: Caller, owner: string | undefined): boolean {
  return claim.holder === holderOf(workspace, caller) && (owner ?? claim.owner) === claim.owner
}
