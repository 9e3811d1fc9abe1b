// Undoes applies, by reverting their changes to the host's files.

import { absenceIn } from '../access/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, NOTHING_CHANGED, prose } from '../model/hints.ts'
import { parentOf } from '../model/paths.ts'
import type { Notice } from '../protocol/api.ts'
import { commitAndCheckOut, listed } from '../runtime/index.ts'
import { anyChange } from '../tree/changes.ts'
import { topDifferences } from '../tree/diff.ts'
import { graft } from '../tree/draft.ts'
import { positionOf } from '../tree/git/refs.ts'
import { isOutside, pathOf } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import { type Key, same, Tree } from '../tree/tree.ts'
import { type Locked, substituteLost, type Transaction, type Workspace } from '../workspace/index.ts'
import { withoutAutorun } from './apply/autorun/hold.ts'
import { checkNoOperation, lookAtHost, mergeOntoHost, writeHost } from './apply/host-merge.ts'
import { refsIn, shortName } from './branches/sides.ts'
import { conflictError } from './merging.ts'

/**
 * Reverts all of `applies` on the host, or none. Each is the host after and before one apply, latest first. `record`
 * adds the resulting change of the host to `transaction`.
 */
export function undoOnHost(
  workspace: Locked,
  transaction: Transaction,
  target: number,
  applies: [from: Tree, to: Tree][],
  record: (host: [Tree, Tree]) => void,
): ReturnType<typeof commitAndCheckOut> {
  return workspace.project.writing.run(async () => {
    let host = Tree.empty
    for (const [from, to] of applies.toReversed()) host = await lookAtHost(workspace, from, to)
    let [reverted, source] = [host, host]
    for (const [from, to] of applies) {
      checkNoOperation(workspace, `undo step ${target}`, host, 'the host', [from, to])
      const apart = switchedSince(workspace, from, reverted, to)
      if (apart)
        throw new PawlError('refused', prose`cannot undo step ${target}: ${apart}.${NOTHING_CHANGED}`, {
          hint: 'switch back first',
        })
      const merged = mergeOntoHost(workspace, from, reverted, to, { renames: true })
      if (merged.conflicts.length > 0) {
        const hint = prose`take back your later edits first; ${cliIn(workspace.subject)`show ${target} --patch`} prints what the step did`
        throw conflictError(workspace, `undo step ${target}`, merged.conflicts, 'changed on the host since', hint)
      }
      reverted = merged.tree
      source = to
    }
    const lost = substituteLost(workspace, host, reverted)
    reverted = lost?.applyTo(reverted) ?? reverted
    record([host, reverted])
    // Outside the project, commands see the host's own files wherever nothing is pending, so they see the revert too.
    const exposed = topDifferences(host, reverted).filter(({ key }) => isOutside(key))
    const { base, head } = workspace.state
    const keys = exposed.flatMap(({ key }) => (same(head.at(key), base.at(key)) ? key : []))
    // Where the host's files are not shown, the working copy may lack the file and even its parent directories.
    const isAbsent = absenceIn(workspace)
    const highestAbsent = (key: Key): Key[] =>
      isAbsent(pathOf(workspace.layout, key)) ? [highestAbsent(parentOf(key))[0] ?? key] : []
    const showing = graft(graft(head, reverted, keys), Tree.empty, keys.flatMap(highestAbsent))
    // A redo needs objects that the host may have pruned, and the workspace still has.
    source = mergeTrees(
      { base: host, ours: source, theirs: workspace.state.head },
      { blobs: workspace.store, objects: 'union' },
    ).tree
    const earlier = applies.map(([, to]) => to)
    const notices = [...(lost?.notices ?? []), ...(await autorunNotices(workspace, host, reverted))]
    const commit = async (): Promise<void> => {
      notices.push(...(await writeHost(workspace, transaction, [host, reverted], source, earlier)))
    }
    const landed = await commitAndCheckOut(workspace, transaction, { showing, commit })
    return [...notices, ...landed]
  })
}

/**
 * Warns if an undo brings back a file that the host would run. That version may be from before a hook named the file.
 */
async function autorunNotices(workspace: Workspace, host: Tree, reverted: Tree): Promise<Notice[]> {
  const { heldBack } = await withoutAutorun(workspace, [host, reverted], [], process.env)
  const keys = heldBack.map(({ key }) => key).filter((key) => reverted.at(key))
  if (keys.length === 0) return []
  return [
    {
      code: 'risky-change',
      message: `this brought back an earlier version of ${listed(workspace, keys)}, which apply would hold back`,
      hint: 'read it before you next use Git, an agent or an editor here',
    },
  ]
}

function switchedSince(workspace: Workspace, from: Tree, host: Tree, to: Tree): string | undefined {
  const { store, layout } = workspace
  const [then, now] = [from, host].map((tree) => positionOf(store, tree, layout.gitDir).branch)
  if (then === now) return undefined
  if (anyChange(from, to, (key) => !isOutside(key)))
    return `the host is no longer on ${then?.replace('refs/heads/', 'branch ') ?? 'that commit'}`
  // A branch that was delivered without its files would go back without them too.
  const [delivered, earlier] = [from, to].map((tree) => now && refsIn(workspace, tree).get(now))
  return now && delivered !== earlier ? `the host has checked out branch ${shortName(now)} since` : undefined
}
