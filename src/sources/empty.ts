// Workspaces with no project share one stand-in project. It is an empty home directory that does not exist on the host.
import { type BytePath, child } from '../model/paths.ts'
import { Draft } from '../tree/draft.ts'
import { type Layout, OUTSIDE, PROJECT } from '../tree/layout.ts'
import { directory, Tree } from '../tree/tree.ts'
import type { ProjectSource } from './source.ts'

/** The stand-in project's root in the catalog. */
export const NO_PROJECT: BytePath = ''
export const EMPTY_HOME: BytePath = '/home/user'

export const BARE_LAYOUT: Layout = {
  project: EMPTY_HOME,
  zones: [{ key: PROJECT, path: EMPTY_HOME }],
  skipped: [],
  gitDir: child(PROJECT, '.git'),
}

/** Builds the tree anew each time, because the store remembers a tree as saved even if it is collected later. */
function bareTree(): Tree {
  return new Draft(Tree.empty)
    .set(PROJECT, directory(Tree.empty))
    .set(child(OUTSIDE, 'tmp'), { ...directory(Tree.empty), mode: 0o1777 })
    .set(child(OUTSIDE, 'var/tmp'), { ...directory(Tree.empty), mode: 0o1777 })
    .finish()
}

export const BARE_ENVIRONMENT = {
  HOME: EMPTY_HOME,
  USER: 'user',
  LANG: 'C.UTF-8',
  PATH: `${EMPTY_HOME}/.local/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin`,
}

export const emptySource: ProjectSource = {
  key: NO_PROJECT,
  places: { project: EMPTY_HOME, home: EMPTY_HOME },
  initialTree: bareTree,
}
