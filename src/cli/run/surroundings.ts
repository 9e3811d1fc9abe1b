import type { Workspace } from '../../client/workspace.ts'
import { isWithin } from '../../model/paths.ts'
import { definedOnly } from '../../model/programs.ts'
import type { RunRequest } from '../../protocol/run.ts'
import { absolute, connection } from '../context.ts'
import { ownEnvironment } from '../invocation.ts'

/**
 * Returns the directory, environment and umask that make a command start as if it were typed here. A remote daemon gets
 * only the terminal's variables. The workspace's directory is used where the current one would mean nothing: with no
 * project, or outside a remote project.
 */
export function surroundings({ project, directory }: Workspace): Pick<RunRequest, 'cwd' | 'env' | 'umask'> {
  const { url, inside } = connection()
  const here = absolute('.')
  const cwd = inside || (project !== null && (!url || isWithin(here, directory))) ? here : directory
  if (!url) return { cwd, env: ownEnvironment(), umask: process.umask() }
  const { TERM, COLORTERM, NO_COLOR } = process.env
  return { cwd, env: definedOnly({ TERM, COLORTERM, NO_COLOR }) }
}
