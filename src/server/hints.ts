// Makes the hints in an answer name the workspace that the request was about.
import { addressError, addressNotice, type Subject } from '../model/hints.ts'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import type { Notice } from '../protocol/api.ts'
import type { Workspace } from '../workspace/index.ts'

/** What hints should name. The daemon does not know a client's directory, so only the client can add `--project`. */
export function subjectOf(workspace: Workspace | undefined, input?: unknown): Subject {
  if (!workspace) return { project: (input as Subject | undefined)?.project === null ? null : undefined }
  return {
    project: workspace.project.source.directory ? undefined : null,
    workspace: workspace.name === DEFAULT_WORKSPACE ? undefined : workspace.name,
  }
}

/** Runs `work`, and makes the hints in its error, or in the `notices` of its result, name `subject`. */
export async function withHintsFor<T>(subject: Subject, work: () => T | Promise<T>): Promise<T> {
  try {
    const result = await work()
    const notices = (result as { notices?: Notice[] } | undefined)?.notices
    return notices?.length ? { ...result, notices: addressNotices(notices, subject) } : result
  } catch (failure) {
    throw addressError(failure, subject)
  }
}

export function addressNotices(notices: Notice[], subject: Subject): Notice[] {
  return notices.map((notice) => ({ ...notice, ...addressNotice(notice, subject) }))
}
