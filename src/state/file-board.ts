// Keeps tasks and claims in files, for use without a daemon. Nothing records what a check reads, so no task goes stale.
import { hostname } from 'node:os'
import { dirname } from 'node:path'
import { AGENT_FILES } from '../model/agent-files.ts'
import { formatProgress, parseProgress, type Task } from '../model/progress.ts'
import type { NewTask, TaskEnding, TaskInfo } from '../protocol/handoff.ts'
import type { Folder } from './folder.ts'
import type { Locks } from './locks.ts'
import { Records } from './records.ts'
import { passCheck } from './shell.ts'
import {
  type Claim,
  chooseTask,
  describeTasks,
  findTask,
  LEASE_SECONDS,
  leaseEnd,
  notYours,
  withEnding,
  withTask,
} from './task-graph.ts'
import type { Board, Claiming } from './tasks.ts'

const { progress: PROGRESS, local } = AGENT_FILES

export class FileBoard implements Board {
  private readonly folder: Folder
  private readonly locks: Locks
  private readonly claims: Records
  private readonly self = `${process.pid}@${hostname()}`

  constructor(folder: Folder, locks: Locks) {
    this.folder = folder
    this.locks = locks
    this.claims = new Records(folder, locks, `${local}/claims`)
  }

  async list(): Promise<TaskInfo[]> {
    const claims = new Map((await this.claims.all()).map(({ key, value }) => [key, value as Claim]))
    const claimOf = ({ id }: Task): Claim | undefined => {
      const claim = claims.get(id.toLowerCase())
      return Date.parse(claim?.expiresAt ?? '') > Date.now() ? claim : undefined
    }
    return describeTasks((await this.folder.load(PROGRESS, parseProgress)).tasks, { claimOf })
  }

  add(task: NewTask): Promise<TaskInfo> {
    return this.locks.hold(PROGRESS, () => this.edit(task.id, (tasks) => withTask(tasks, task)))
  }

  claim(claiming: Claiming): Promise<TaskInfo | undefined> {
    return this.locks.hold(PROGRESS, async () => {
      const task = chooseTask(await this.list(), claiming.id)
      return task && this.lease(task.id, claiming)
    })
  }

  renew(claiming: Claiming & { id: string }): Promise<TaskInfo> {
    return this.locks.hold(PROGRESS, async () => {
      const { id, owner } = findTask(await this.list(), claiming.id)
      if (owner !== (claiming.owner ?? this.self)) throw notYours(id, owner ? { owner } : undefined)
      return this.lease(id, claiming)
    })
  }

  async end(id: string, ending: TaskEnding, asker = this.self): Promise<TaskInfo> {
    const { check } = findTask(await this.list(), id)
    if (ending === 'done' && check) await passCheck(check, dirname(this.folder.root), `finish ${id}`)
    return this.locks.hold(PROGRESS, async () => {
      const { owner } = findTask(await this.list(), id)
      if (ending !== 'done' && owner && owner !== asker) throw notYours(id, { owner })
      // Remove the claim last, so that a crash in between cannot leave a finished task free to be claimed.
      await this.edit(id, (tasks) => withEnding(tasks, id, ending))
      await this.claims.remove(id.toLowerCase())
      return findTask(await this.list(), id)
    })
  }

  private async lease(id: string, { owner = this.self, leaseSeconds = LEASE_SECONDS }: Claiming): Promise<TaskInfo> {
    const claim = await this.claims.put(id.toLowerCase(), { owner, expiresAt: leaseEnd(leaseSeconds) })
    return { ...findTask(await this.list(), id), status: 'in_progress', ...claim }
  }

  private async edit(id: string, change: (tasks: Task[]) => Task[]): Promise<TaskInfo> {
    const { text, progress } = await this.folder.load(PROGRESS, (read) => ({
      text: read,
      progress: parseProgress(read),
    }))
    const tasks = change(progress.tasks)
    if (tasks !== progress.tasks) await this.folder.save(PROGRESS, formatProgress({ ...progress, tasks }, text))
    return findTask(await this.list(), id)
  }
}
