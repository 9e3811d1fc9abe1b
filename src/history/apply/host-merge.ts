// Carries a change onto the user's real files: for apply, and for undoing one.

import { absenceIn, ruleFor } from '../../access/index.ts'
import { shown } from '../../evidence/index.ts'
import { supplyObjects } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { type BytePath, below, isWithin, parentOf } from '../../model/paths.ts'
import { isClosed } from '../../model/rules.ts'
import { Focus } from '../../model/scan-result.ts'
import type { Notice } from '../../protocol/api.ts'
import { lookOutside } from '../../runtime/index.ts'
import { needsProject, takeLeftovers, withLogins } from '../../sources/index.ts'
import { bothDirectories, topDifferences } from '../../tree/diff.ts'
import { graft } from '../../tree/draft.ts'
import { checkedOutElsewhere, isOwnCheckout } from '../../tree/git/checkouts.ts'
import { changedGitDirs } from '../../tree/git/directory.ts'
import { carriesOn, operationInProgress, stoppedAlike } from '../../tree/git/operations.ts'
import { stackAround } from '../../tree/git/reftable/stack.ts'
import { isOutside, OUTSIDE, pathOf, SNAPSHOT_ZONES } from '../../tree/layout.ts'
import { type Merged, mergeTrees } from '../../tree/merge.ts'
import type { Conflict, MergeOptions } from '../../tree/merge-types.ts'
import { databaseOf, isDatabase, partsOf, unitAt } from '../../tree/sqlite/unit.ts'
import { same, type Tree } from '../../tree/tree.ts'
import type { Transaction, Workspace } from '../../workspace/index.ts'
import { freshenIfMoved, hostZones } from '../merging.ts'
import { noteDelivered } from './delivered.ts'
import { checkNotInUse } from './in-use.ts'
import { refreshHostIndexes } from './stat-cache.ts'

/**
 * Returns the host's files. The paths at which `from` and `to` differ are rescanned, since a watcher can miss a write.
 */
export async function lookAtHost(workspace: Workspace, from: Tree, to: Tree): Promise<Tree> {
  const differences = topDifferences(from, to)
  const suspect = differences.filter((difference) => !isOutside(difference.key) && !bothDirectories(difference))
  const zones = await hostZones(
    workspace,
    suspect.map(({ key }) => stackAround(key, [from, to]) ?? key),
  )
  const focus = new Focus()
  for (const difference of differences.filter(({ key }) => isWithin(key, OUTSIDE))) {
    focus.add(below(difference.key, OUTSIDE), !bothDirectories(difference))
    // The host's SQLite database may have a journal or write-ahead log that the workspace never saw.
    const database = databaseOf(difference.key)
    if (!isDatabase(workspace.store, [unitAt(from, database), unitAt(to, database)])) continue
    for (const part of partsOf(database)) focus.add(below(part, OUTSIDE), false)
  }
  const isAbsent = absenceIn(workspace)
  const isPrivate = (path: BytePath): boolean => isAbsent(path) || isClosed(ruleFor(workspace, path)?.rule)
  return graft(await lookOutside(workspace.store, from, focus, { isPrivate }), zones, SNAPSHOT_ZONES)
}

export function mergeOntoHost(
  workspace: Workspace,
  from: Tree,
  host: Tree,
  to: Tree,
  options: Partial<MergeOptions>,
): Merged {
  const { store, layout } = workspace
  const pinned: MergeOptions['pinned'] = (gitDir, repository) => checkedOutElsewhere(store, layout, gitDir, repository)
  return mergeTrees(
    { base: from, ours: host, theirs: to },
    { blobs: store, objects: 'keep', freshen: freshenIfMoved(from, host), pinned, ...options },
  )
}

/**
 * Refuses if a repository in `tree` is halfway through a rebase or merge, and the change touches the project. It lets a
 * change through that starts from that same point and works on the operation, unless `mayCarryOn` is false.
 */
export function checkNoOperation(
  workspace: Workspace,
  verb: string,
  tree: Tree,
  where: string,
  [from, to]: [Tree, Tree],
  { mayCarryOn = true } = {},
): void {
  const { store, layout } = workspace
  if (SNAPSHOT_ZONES.every((zone) => same(from.at(zone), to.at(zone)))) return
  for (const key of [layout.gitDir, ...changedGitDirs(from, to).map((changed) => changed.key)]) {
    const operation = isOwnCheckout(layout, key) && operationInProgress(store, tree.subtree(key))
    if (!operation) continue
    const isShared = mayCarryOn && stoppedAlike(store, tree.subtree(key), from.subtree(key))
    if (isShared && carriesOn(store, layout, key, [from, to])) continue
    const repository = key === layout.gitDir ? '' : ` (${shown(layout, key)})`
    throw new PawlError(
      'refused',
      prose`cannot ${verb}: ${where} is in the middle of ${operation === 'am' ? '`git am`' : `a ${operation}`}${repository}.${NOTHING_CHANGED}`,
      {
        hint: `finish it there with \`git ${operation} --continue\`, or give it up with \`git ${operation} --abort\``,
      },
    )
  }
}

/**
 * Refuses, also with `--force`, a conflict in a reftable outside the project that is not about single refs. One version
 * is then damaged, or the host changed it before pawl had read it, so it is unknown which refs the workspace moved.
 */
export function checkNoStackOutside({ layout, subject }: Workspace, conflicts: Conflict[], trees: Tree[]): void {
  const [stack] = conflicts.flatMap(({ key, with: refs }) => (!refs && isOutside(key) && stackAround(key, trees)) || [])
  if (!stack) return
  const repository = shown(layout, parentOf(stack))
  const message = prose`cannot apply: pawl cannot tell which refs the workspace moved in ${repository}.${NOTHING_CHANGED}`
  throw new PawlError('conflict', message, {
    hint: prose`drop the workspace's with ${cliIn(subject)`discard ${repository}`}, and push again`,
    paths: [repository],
  })
}

/**
 * Takes the host's files from `before` to `after`, and commits `transaction` as part of that. `source` holds any Git
 * objects that the host lacks. An undo passes `earlier`: the host as it was before each change that it takes back,
 * latest first. Returns notices about the versions that had to be kept beside the user's files.
 */
export async function writeHost(
  workspace: Workspace,
  transaction: Transaction,
  [before, after]: [Tree, Tree],
  source: Tree,
  earlier: Tree[] = [],
): Promise<Notice[]> {
  const { store, layout } = workspace
  const { writer } = workspace.project.source
  if (!writer) throw needsProject('apply', workspace.project.source)
  await supplyObjects(store, layout, before, after, source)
  // An undo brings back the user's own files, so they do not count as delivered.
  if (earlier.length === 0) noteDelivered(workspace, before, after)
  await writer.replaceFiles({
    project: workspace.project.id,
    ...withLogins(store, layout, workspace.project.rulebook.findings.loginFiles ?? [], [before, after]),
    earlier,
    check: () => checkNotInUse(workspace, before, after),
    pathOf: (key) => pathOf(layout, key),
    commit: (within) => transaction.commit({ within }),
  })
  await refreshHostIndexes(workspace, before, after, [workspace.state.head, ...earlier])
  return takeLeftovers(store.catalog, workspace.project.id)
}
