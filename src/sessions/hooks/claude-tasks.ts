// Mirrors Claude Code's own task list into pawl's, so that the same checks apply. Tasks are matched by title.

import { AgentView } from '../../history/index.ts'
import { PawlError } from '../../model/errors.ts'
import { oneLine } from '../../model/text.ts'
import { SECRET_IN_CHECK } from '../../state/task-graph.ts'
import { sha256 } from '../../tree/content.ts'
import type { Caller, Workspace } from '../../workspace/index.ts'
import type { SessionContext } from '../context.ts'
import { keepsState } from '../handoff-note.ts'
import { readProgress } from '../progress.ts'
import { addTask, endTask } from '../tasks.ts'
import type { HookEvent } from './events.ts'

/**
 * Adds or finishes the pawl task that matches a Claude Code task event. Throws `check-failed` if the agent must not
 * mark the task done. Takes the workspace's lock itself.
 */
export async function followTask(
  sessionContext: SessionContext,
  workspace: Workspace,
  caller: Caller,
  event: HookEvent,
): Promise<void> {
  const title = oneLine(workspace.redactor.text(event.task_subject ?? ''), 200)
  const check = /^check:[ \t]*`?(.+?)`?[ \t]*$/im.exec(event.task_description ?? '')?.[1]
  const view = await workspace.withLock('none', (locked) => AgentView.of(locked))
  const { tasks } = readProgress(view).progress
  const isSame = (name: string | undefined): boolean => name?.toLowerCase() === title.toLowerCase()
  let id = tasks.find((task) => isSame(task.id) || isSame(task.title) || isSame(`${task.id}: ${task.title}`))?.id
  // Do not create `.agent/` in a project that has none, just for a to-do item without a check.
  if (id === undefined && title && (check || keepsState(view))) {
    const slug =
      title
        .toLowerCase()
        .match(/[a-z0-9]+/g)
        ?.slice(0, 5)
        .join('-')
        .slice(0, 48) ?? 'task'
    id = tasks.some((task) => task.id.toLowerCase() === slug)
      ? `${slug}-${sha256(title).replace(/\W/g, '').slice(0, 4)}`
      : slug
    await addTask(sessionContext, workspace, caller, { id, title, check })
  }
  if (id !== undefined && event.hook_event_name === 'TaskCompleted')
    await endTask(sessionContext, workspace, caller, { id, ending: 'done' })
}

/** Whether to report the error to the agent: a check failed, or could not be stored because it holds a secret. */
export function isVeto(error: unknown): error is PawlError {
  return error instanceof PawlError && (error.code === 'check-failed' || error.cause === SECRET_IN_CHECK)
}
