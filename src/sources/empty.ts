// A tenant's workspaces with no project share one stand-in project. It is an empty home directory that does not exist on
// the host.
import { LOCAL_TENANT } from '../model/names.ts'
import { type BytePath, child } from '../model/paths.ts'
import { Draft } from '../tree/draft.ts'
import { EMPTY_HOME, type Layout, OUTSIDE, PROJECT } from '../tree/layout.ts'
import { directory, Tree } from '../tree/tree.ts'
import type { ProjectSource } from './source.ts'

/** The root in the catalog of a tenant's stand-in project. */
export function bareRoot(tenant: string): BytePath {
  return tenant === LOCAL_TENANT ? '' : `tenant:${tenant}`
}

/** Whether a project's root in the catalog is a directory on this machine. */
export function isDirectoryRoot(root: BytePath): boolean {
  return root.startsWith('/')
}

export const BARE_LAYOUT: Layout = {
  project: EMPTY_HOME,
  zones: [{ key: PROJECT, path: EMPTY_HOME }],
  skipped: [],
  gitDir: child(PROJECT, '.git'),
}

/** Builds the tree anew each time, because the store remembers a tree as saved even if it is collected later. */
export function bareTree(): Tree {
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

export function emptySource(key: BytePath): ProjectSource {
  return { key, places: { project: EMPTY_HOME, home: EMPTY_HOME }, initialTree: bareTree }
}
