// Brings another workspace's work into this one.

import { differVisibly } from '../evidence/describe.ts'
import type { Taking } from '../evidence/events.ts'
import { PawlError } from '../model/errors.ts'
import type { Moved, Notice } from '../protocol/api.ts'
import { graft } from '../tree/draft.ts'
import { changedGitDirs } from '../tree/git/directory.ts'
import { isOutside, OUTSIDE, sameLayout } from '../tree/layout.ts'
import { mergeTrees } from '../tree/merge.ts'
import type { Side } from '../tree/merge-types.ts'
import { type Key, same, Tree } from '../tree/tree.ts'
import { ancestorFor, carry } from './carry.ts'
import { type Checkpoint, presentCheckpoint } from './checkpoints.ts'
import { resultsToPassOn } from './checks/results.ts'
import { checkNoOperation } from './host-merge.ts'
import { addLink, has, Lineage, withdrawn } from './lineage.ts'
import { conflictError, listed, parkedNotices, readStep } from './merging.ts'
import type { Registry } from './registry.ts'
import { adoptLayout } from './rezone.ts'
import { closedBetween, OPEN_IT } from './rules/closed.ts'
import { Transaction } from './transaction.ts'
import { land, whileHeld } from './view.ts'
import type { Caller, State, Workspace } from './workspace.ts'

export interface MergeChoices {
  /** Whose version stands at a conflict, which then refuses nothing. */
  prefer?: Side | undefined
  markers?: boolean | undefined
}

/** A conflict changes nothing. It takes the turns of both workspaces, one after the other. */
export function merge(
  registry: Registry,
  workspace: Workspace,
  other: Workspace,
  caller: Caller,
  choices: MergeChoices,
): Promise<Moved> {
  if (other === workspace)
    throw new PawlError('invalid', `cannot merge ${other.name} into itself`, {
      hint: 'choose the workspace that is to take the work with -w',
    })
  if (other.project !== workspace.project) throw new PawlError('invalid', `${other.name} belongs to another project`)
  return registry.lock.shared(async () => {
    const theirs = await other.inOwnTurn(async () => {
      await adoptLayout(other)
      return presentCheckpoint(other, caller)
    })
    return workspace.inOwnTurn(async () => {
      await adoptLayout(workspace)
      if (!sameLayout(workspace.layout, other.layout))
        throw new PawlError('refused', "the project's pawl.yaml changed just now. Nothing was changed.", {
          hint: 'try again',
        })
      return whileHeld(workspace, () => take(workspace, other, theirs, caller, choices), true)
    })
  })
}

async function take(
  workspace: Workspace,
  other: Workspace,
  checkpoint: Checkpoint,
  caller: Caller,
  { prefer, markers }: MergeChoices,
): Promise<Moved> {
  const { store, flag, state, project } = workspace
  const { from: agreed, redoes } = lastAgreement(workspace, other, checkpoint)
  // Outside the project, a path in one image has nothing to do with the same path in another, or on the host.
  const isAlike = workspace.image?.id === other.image?.id
  const [from, theirs] = [
    isAlike ? agreed : insideOnly(agreed),
    { ...checkpoint, ...(!isAlike && insideOnly(checkpoint)) },
  ]
  const closed = [workspace, other].flatMap((each) => closedBetween(each, from.head, theirs.head))
  const to = { base: theirs.base, head: graft(theirs.head, from.head, closed) }
  checkNoOperation(workspace, 'merge', to.head, other.name, [from.head, to.head])
  checkNoOperation(workspace, 'merge', state.head, workspace.name, [from.head, to.head])
  const host = { side: 'ours', parking: `refs/pawl/${other.name}` } as const
  const { before, after, conflicts, marked, parked } = carry(workspace, from, to, {
    prefer,
    markers,
    host,
    theirName: other.name,
  })

  // Caches and histories outside the project differ after any work at all.
  const real = conflicts.filter(({ key }) => !isOutside(key))
  if (real.length > 0 && !prefer) {
    const choose = `let one side win with \`pawl merge${flag} ${other.name} --ours\` or \`--theirs\``
    const hint = markers ? choose : `write the conflicts into the files with --markers, or ${choose}`
    throw conflictError(workspace, `merge ${other.name}`, real, 'changed in both workspaces', hint)
  }
  const notices: Notice[] = parkedNotices(parked)
  const tell = (keys: Key[], words: (paths: string) => string, hint?: string): unknown =>
    keys.length > 0 && notices.push({ message: words(listed(workspace, [...new Set(keys)])), hint })
  if (!isAlike && !same(checkpoint.base.at(OUTSIDE), checkpoint.head.at(OUTSIDE)))
    notices.push({ message: `left out what ${other.name} changed outside the project, where it sees other files` })
  const winner = prefer === 'theirs' ? other.name : workspace.name
  tell(
    conflicts.map(({ key }) => key),
    (paths) => `both changed ${paths}; the version of ${winner} stands`,
  )
  tell(marked, (paths) => `conflicts are marked in ${paths}`, 'resolve them in the workspace')
  const unmerged = closed.filter((key) => !same(theirs.base.at(key), theirs.head.at(key)))
  tell(unmerged, (paths) => `left out ${paths}: a rule closes it`, `${OPEN_IT}, and merge again`)
  if (real.length === 0 && !differVisibly(workspace, before.head, after.head)) return { notices }

  // A branch that could not move was not taken, or merging back would move the other's off its commit.
  const unmoved = parked.length > 0 ? changedGitDirs(from.head, to.head).map(({ key }) => key) : []
  const [ancestor, base, head] = [from.head, to.base, graft(to.head, from.head, unmoved)].map((tree) =>
    store.saveTree(tree),
  ) as [string, string, string]
  const transaction = new Transaction(workspace)
  transaction.state = before
  const allMarked = new Set([...(workspace.settings.marked ?? []), ...(other.settings.marked ?? []), ...marked])
  if (allMarked.size > 0) transaction.settings.marked = [...allMarked]
  const step = transaction.start('merge', caller, { merged: { id: other.id, name: other.name, step: theirs.step } })
  transaction.add(step, {
    type: 'joined',
    taking: { workspace: other.id, step: theirs.step, change: [ancestor, head] },
    redoes,
  })
  for (const result of resultsToPassOn(other))
    if (result.at > (workspace.log.checks().get(result.name)?.at ?? '')) transaction.add(step, result)
  transaction.change(step, after)
  transaction.end(step)
  const link = {
    workspace: workspace.id,
    step,
    source: other.id,
    source_step: theirs.step,
    at: theirs.ended.at,
    base,
    head,
  }
  const commit = (): void => transaction.commit({ within: () => addLink(store, project.id, link) })
  notices.push(...(await land(workspace, transaction, { showing: before.head, commit, from: [to.head] })))
  return { step: readStep(workspace, step), notices }
}

function insideOnly({ base, head }: State): State {
  return { base: graft(base, Tree.empty, [OUTSIDE]), head: graft(head, Tree.empty, [OUTSIDE]) }
}

/** The state from which both went on, without the work that either has merged and then taken back. */
function lastAgreement(workspace: Workspace, other: Workspace, theirs: Checkpoint): { from: State; redoes: Taking[] } {
  const { store, log, id } = workspace
  const lineage = new Lineage(store, workspace.project.id)
  const pasts = [lineage.pastOf([id, Number.MAX_SAFE_INTEGER]), lineage.pastOf([other.id, theirs.step])] as const
  // Workspaces that never met have only the host in common, so what the other has pending is taken.
  const start = graft(theirs.base, Tree.empty, [OUTSIDE])
  const common = lineage.commonState(...pasts) ?? { base: start, head: start }
  const isShared = (taking: Taking): boolean => pasts.every((past) => has(past, taking.workspace, taking.step))
  const redoes = withdrawn(log).filter(isShared)
  const head = [...redoes, ...withdrawn(other.log, theirs.step).filter(isShared)].reduce(
    (ours, { change: [before, after] }) =>
      mergeTrees(
        { base: store.tree(after), ours, theirs: store.tree(before) },
        { blobs: store, objects: 'union', prefer: 'theirs' },
      ).tree,
    common.head,
  )
  return { from: { base: common.base, head: ancestorFor({ base: common.base, head }, theirs) }, redoes }
}
