// Tells the user that an apply leaves out what a command did to their own files in a temporary directory.
import { cliIn, prose } from '../../model/hints.ts'
import { isWithin } from '../../model/paths.ts'
import { worded } from '../../model/wording.ts'
import { TEMPORARY_DIRECTORIES } from '../../policy/scratch.ts'
import type { Notice } from '../../protocol/api.ts'
import { listed } from '../../runtime/index.ts'
import { listChanges } from '../../tree/changes.ts'
import { sha256 } from '../../tree/content.ts'
import { graft } from '../../tree/draft.ts'
import { keyOf, pathOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import { updateSettings, type Workspace } from '../../workspace/index.ts'

/**
 * Names the host's files that were changed but are scratch, once for each change. Hidden ones are left out, as they are
 * programs' own.
 */
export function temporaryFileNotices(workspace: Workspace, { dryRun }: { dryRun?: boolean | undefined }): Notice[] {
  const { state, layout, scratch, subject, seesHost, project } = workspace
  if (!seesHost) return []
  const { home } = project.rulebook.places
  const roots = TEMPORARY_DIRECTORIES.map((directory) => keyOf(layout, directory))
  const digests = new Map<Key, string>()
  for (const { key, from = key, before, after } of listChanges(state.base, graft(state.base, state.head, roots))) {
    const path = pathOf(layout, from)
    if (before?.type === 'file' && scratch.has(from) && !path.includes('/.') && !isWithin(path, home))
      digests.set(from, sha256(JSON.stringify([from, key, after?.type === 'file' && after.content])).slice(0, 16))
  }
  const reported = new Set(workspace.workingState.reportedTemporary)
  const keys = [...digests].flatMap(([key, digest]) => (reported.has(digest) ? [] : key))
  if (keys.length === 0) return []
  if (!dryRun) updateSettings(workspace, { workingState: { reportedTemporary: [...digests.values()] } })
  return [
    worded({
      code: 'left-out',
      message: `left out the changes to ${listed(workspace, keys)}, because temporary directories are scratch`,
      hint: prose`name what you want: ${cliIn(subject)`apply PATH`}`,
    }),
  ]
}
