// Claims record who works on which task. A workspace and its forks share them, so a task has one worker among them all.

import { AgentView } from '../history/index.ts'
import type { Task } from '../model/progress.ts'
import type { Claim } from '../state/task-graph.ts'
import type { Registry, Workspace } from '../workspace/index.ts'
import { tasksIfReadable } from './progress.ts'

export interface HeldClaim extends Claim {
  /** Who may renew or release the claim, whatever `owner` name they gave. */
  holder: string
  /** The workspace where the claim was made and, in `during`, the step of the session that it ends with. */
  workspace: number
  during?: number | undefined
  /** The task was finished or cancelled in that workspace. Until that is merged, other forks must not redo it. */
  isFinished?: true | undefined
}

export class Claims {
  private readonly registry: Registry

  constructor(registry: Registry) {
    this.registry = registry
  }

  /** Returns a lookup for the claim in force on a task, as seen from `workspace`. The claims are read once, now. */
  asSeenFrom(workspace: Workspace): (task: Task) => HeldClaim | undefined {
    const { registry } = this
    const rows = registry.store.catalog.all<{ task: string; body: string }>(
      'SELECT task, body FROM claims WHERE family = ?',
      workspace.family,
    )
    const claims = new Map(rows.map(({ task, body }) => [task, JSON.parse(body) as HeldClaim]))
    const lists = new Map<Workspace, Task[]>()
    const hasEnded = (where: Workspace, id: string): boolean => {
      const tasks = lists.get(where) ?? tasksIfReadable(new AgentView(where))
      lists.set(where, tasks)
      return tasks.some(
        (task) => task.id.toLowerCase() === id && (task.status === 'done' || task.status === 'cancelled'),
      )
    }
    return (task) => {
      const id = task.id.toLowerCase()
      const claim = claims.get(id)
      const where = claim && registry.has(claim.workspace) ? registry.get(claim.workspace) : undefined
      if (!claim || !where) return undefined
      if (claim.isFinished)
        return where !== workspace && task.status !== 'done' && hasEnded(where, id)
          ? { ...claim, expiresAt: undefined, finishedIn: where.name }
          : undefined
      const hasLapsed = claim.expiresAt !== undefined && Date.parse(claim.expiresAt) <= Date.now()
      return hasLapsed || (claim.during !== undefined && !where.settings.open.includes(claim.during))
        ? undefined
        : claim
    }
  }

  /** Stores a task's claim, or deletes it if `claim` is undefined. */
  keep({ family }: Workspace, id: string, claim: HeldClaim | undefined): void {
    const { catalog } = this.registry.store
    catalog.transaction(() =>
      claim
        ? catalog.run('INSERT OR REPLACE INTO claims VALUES (?, ?, ?)', family, id.toLowerCase(), JSON.stringify(claim))
        : catalog.run('DELETE FROM claims WHERE family = ? AND task = ?', family, id.toLowerCase()),
    )
  }
}
