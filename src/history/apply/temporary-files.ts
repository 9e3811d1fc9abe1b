// Tells the user that an apply leaves out what a command did to their own files in a temporary directory.
import { cliIn, prose } from '../../model/hints.ts'
import { isWithin } from '../../model/paths.ts'
import { worded } from '../../model/wording.ts'
import { TEMPORARY_DIRECTORIES } from '../../policy/scratch.ts'
import type { Notice } from '../../protocol/api.ts'
import { listed } from '../../runtime/index.ts'
import { listChanges } from '../../tree/changes.ts'
import { graft } from '../../tree/draft.ts'
import { keyOf, pathOf } from '../../tree/layout.ts'
import type { Workspace } from '../../workspace/index.ts'

/** Names the host's files that were changed but are scratch. Hidden ones are left out, as they are programs' own. */
export function temporaryFileNotices(workspace: Workspace): Notice[] {
  const { state, layout, scratch, subject, seesHost, project } = workspace
  if (!seesHost) return []
  const { home } = project.rulebook.places
  const roots = TEMPORARY_DIRECTORIES.map((directory) => keyOf(layout, directory))
  const keys = listChanges(state.base, graft(state.base, state.head, roots)).flatMap(({ key, from = key, before }) => {
    const path = pathOf(layout, from)
    return before?.type === 'file' && scratch.has(from) && !path.includes('/.') && !isWithin(path, home) ? from : []
  })
  if (keys.length === 0) return []
  return [
    worded({
      message: `left out the changes to ${listed(workspace, keys)}, because temporary directories are scratch`,
      hint: prose`name what you want: ${cliIn(subject)`apply PATH`}`,
    }),
  ]
}
