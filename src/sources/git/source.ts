// The source of a project that is a Git URL. It has no access to the server's files, variables or logins.
import { type Git, gitIn } from '../../git/index.ts'
import { child, toText } from '../../model/paths.ts'
import { logged, type Store, snapshotLimits } from '../../store/index.ts'
import { Draft } from '../../tree/draft.ts'
import { EMPTY_HOME, type Layout, OUTSIDE } from '../../tree/layout.ts'
import { directory, Tree } from '../../tree/tree.ts'
import { bareRoot, bareTree } from '../empty.ts'
import { ProjectTable } from '../project-table.ts'
import type { ProjectRow, ProjectSource } from '../source.ts'
import { Clone, checkSize } from './clone.ts'
import { GIT_LAYOUT, type GitOrigin, layoutAt, originOfRoot } from './origin.ts'
import { GitSnapshot } from './snapshot.ts'
import { SEALED_ENVIRONMENT } from './transport/online.ts'

/** A project's layout, with the paths at which this machine has its files. */
export function layoutOnHost(store: Store, project: number): Layout | undefined {
  const row = new ProjectTable(store.catalog).get(project)
  if (!row) return undefined
  return originOfRoot(row.root) ? layoutAt(store.path('clones', row.id)) : (JSON.parse(row.layout) as Layout)
}

export function gitSource(store: Store, row: ProjectRow, origin: GitOrigin): ProjectSource {
  const clone = new Clone(store.path('clones', row.id), origin)
  const snapshot = new GitSnapshot(store, row, clone, emptyHome)
  const git = (): Git => gitIn(toText(clone.directory), SEALED_ENVIRONMENT, { GIT_DIR: '.git' })
  return {
    key: row.root,
    places: { project: GIT_LAYOUT.project, home: EMPTY_HOME },
    networkRulesOf: bareRoot(row.tenant),
    repository: {
      environment: () => SEALED_ENVIRONMENT,
      locate: () => layoutAt(clone.directory),
      git,
    },
    remote: {
      origin,
      fetch: (access) => snapshot.withClone(() => clone.update(access), access.limits),
      fetchBranch: (access, branch) => snapshot.withClone(() => clone.fetchBranch(access, branch)),
      push: (access, branch, commit) => snapshot.withClone(() => clone.push(access, branch, commit)),
      checkSize: async (commit) => void (await checkSize(git(), commit, snapshotLimits())),
      bytes: () => Math.max(snapshot.bytes, clone.bytes),
      deleteClone: () => void snapshot.deleteClone().catch(logged('could not delete a clone')),
      seed: (tree) => snapshot.seed(tree),
    },
    initialTree: emptyHome,
    openSnapshot: () => snapshot,
  }
}

function emptyHome(): Tree {
  return new Draft(bareTree()).set(child(OUTSIDE, EMPTY_HOME.slice(1)), directory(Tree.empty)).finish()
}
