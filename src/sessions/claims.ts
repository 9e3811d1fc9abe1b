// Claims record who works on which task. A workspace and its forks share them, so a task has one worker among them all.

import type { StoredClaim } from '../control/index.ts'
import { AgentView } from '../history/index.ts'
import type { Task } from '../model/progress.ts'
import type { Claim } from '../state/task-graph.ts'
import type { Registry, Workspace } from '../workspace/index.ts'
import { tasksIfReadable } from './progress.ts'

export type HeldClaim = StoredClaim & Claim

/** The claims of a family at one moment, as one of its workspaces sees them. */
export interface SeenClaims {
  /** Returns the claim that is in force on a task. */
  claimOf(task: Task): HeldClaim | undefined
  /** Stores a task's claim, or deletes it. Returns false, and changes nothing, if somebody else has changed it since. */
  swap(id: string, next: HeldClaim | undefined): Promise<boolean>
}

export class Claims {
  private readonly registry: Registry

  constructor(registry: Registry) {
    this.registry = registry
  }

  async asSeenFrom(workspace: Workspace): Promise<SeenClaims> {
    const { registry } = this
    const claims = await registry.control.claims.list(workspace.family)
    const lists = new Map<Workspace, Task[]>()
    const hasEnded = (where: Workspace, id: string): boolean => {
      const tasks = lists.get(where) ?? tasksIfReadable(new AgentView(where))
      lists.set(where, tasks)
      return tasks.some(
        (task) => task.id.toLowerCase() === id && (task.status === 'done' || task.status === 'cancelled'),
      )
    }
    const claimOf = (task: Task): HeldClaim | undefined => {
      const id = task.id.toLowerCase()
      const stored = claims.get(id)
      const finisher =
        stored?.finishingIn !== undefined && registry.has(stored.finishingIn) && registry.get(stored.finishingIn)
      const claim = stored && finisher && hasEnded(finisher, id) ? finishedClaim(stored, finisher) : stored
      const where = claim && registry.has(claim.workspace) ? registry.get(claim.workspace) : undefined
      if (!claim || !where) return undefined
      if (claim.isFinished)
        return where !== workspace && task.status !== 'done' && hasEnded(where, id)
          ? { ...claim, expiresAt: undefined, finishedIn: where.name }
          : undefined
      const hasLapsed = claim.expiresAt !== undefined && Date.parse(claim.expiresAt) <= Date.now()
      return hasLapsed || (claim.during !== undefined && !where.workingState.open.includes(claim.during))
        ? undefined
        : claim
    }
    const swap = async (id: string, next: HeldClaim | undefined): Promise<boolean> => {
      const task = id.toLowerCase()
      if (!(await registry.control.claims.swap(workspace.family, task, claims.get(task), next))) return false
      if (next) claims.set(task, next)
      else claims.delete(task)
      return true
    }
    return { claimOf, swap }
  }
}

export function finishedClaim(claim: HeldClaim, { id }: Workspace): HeldClaim {
  return { ...claim, workspace: id, isFinished: true, finishingIn: undefined }
}
