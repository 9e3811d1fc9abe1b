// A task is judged by the check that a person gave it, whatever a command has written into progress.json since.

import type { AgentView } from '../history/index.ts'
import type { Task } from '../model/progress.ts'
import type { NewTask } from '../protocol/handoff.ts'
import { givenChecks, keepGivenCheck, removedTasks } from '../review/index.ts'

export interface JudgedTask extends Task {
  /** The check that progress.json has in place of the person's. */
  ignoredCheck?: string | undefined
  /** A person made the task without a check, and a command added one. */
  isCheckAdded?: boolean | undefined
}

export function withGivenChecks({ workspace, users }: AgentView, tasks: Task[]): JudgedTask[] {
  const givenTo = givenChecks(workspace, users)
  return tasks.map((task) => {
    const [given, written = ''] = [givenTo(task.id), task.check]
    const isReplaced = Boolean(given) && given !== written
    return {
      ...task,
      check: isReplaced ? given : task.check,
      ignoredCheck: isReplaced ? written : undefined,
      isCheckAdded: given === '' && written !== '',
    }
  })
}

/** `tasks`, followed by the person's unfinished tasks that a command removed, which stay until they are ended. */
export function withRemovedTasks({ workspace, users }: AgentView, tasks: Task[]): Task[] {
  const ids = new Set(tasks.map(({ id }) => id.toLowerCase()))
  const removed = removedTasks(workspace, users).filter(({ id }) => !ids.has(id.toLowerCase()))
  return removed.length > 0 ? [...tasks, ...removed] : tasks
}

export function giveCheck({ workspace, users }: AgentView, { id, check = '' }: NewTask): void {
  keepGivenCheck(workspace, users, id, check.trim())
}
