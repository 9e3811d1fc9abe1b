// Reads the tasks in `.agent/progress.json`, and finds the last good version of a damaged file.
import { shown } from '../evidence/index.ts'
import type { AgentView } from '../history/index.ts'
import { AGENT_FILES } from '../model/agent-files.ts'
import { decodeText, tryDecodeText } from '../model/encoding.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, type Hint, prose } from '../model/hints.ts'
import { unreadable } from '../model/json.ts'
import { type Progress, parseProgress, type Task } from '../model/progress.ts'
import { same } from '../tree/tree.ts'
import type { Workspace } from '../workspace/index.ts'
import { withRemovedTasks } from './judged-tasks.ts'

const CHECKPOINTS_SEARCHED = 5000

/** Reads progress.json. If the file is damaged, the error's hint says how to recover its last good version. */
export function readProgress(view: AgentView): { progress: Progress; text: string | undefined } {
  const bytes = view.bytes(AGENT_FILES.progress)
  const path = shown(view.workspace.layout, view.key(AGENT_FILES.progress))
  try {
    const text = bytes && decodeText(bytes, path)
    const progress = parseProgress(text)
    return { progress: { ...progress, tasks: withRemovedTasks(view, progress.tasks) }, text }
  } catch (cause) {
    if (!(cause instanceof PawlError)) throw cause
    throw unreadable(path, cause, () => wayBack(view))
  }
}

/** The tasks, or none if progress.json is damaged. For callers that must work whatever the file holds. */
export function tasksIfReadable(view: AgentView): Task[] {
  try {
    return readProgress(view).progress.tasks
  } catch (error) {
    if (error instanceof PawlError) return []
    throw error
  }
}

function wayBack(view: AgentView): Hint {
  const { workspace } = view
  const key = view.key(AGENT_FILES.progress)
  const isTheUsers = same(view.tree.at(key), view.users.at(key))
  const step = lastGoodStep(workspace, key)
  const correct = `correct it${isTheUsers ? '' : ' in the workspace'}`
  if (step === undefined) return `${correct}; no checkpoint has a good version`
  return prose`${correct}, or take its last good version, from step ${step}, with ${cliIn(workspace.subject)`task recover`}`
}

export function lastGoodStep({ log, store }: Workspace, key: string): number | undefined {
  const expired = log.expired()
  const tried = new Set<string>()
  return log.latest('ended', CHECKPOINTS_SEARCHED).find(({ step, head }) => {
    const entry = expired.has(step) ? undefined : store.tree(head).at(key)
    if (entry?.type !== 'file' || tried.has(entry.content)) return false
    tried.add(entry.content)
    try {
      const text = tryDecodeText(store.read(entry))
      return text !== undefined && Boolean(parseProgress(text))
    } catch {
      return false
    }
  })?.step
}
