// How the workspace's checkout relates to the host's, and the base from which the two are merged.
import { cliIn, type Hint, prose } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { checkedOutElsewhere, describePosition } from '../../tree/git/checkouts.ts'
import { commonDirOf } from '../../tree/git/directory.ts'
import { samePosition } from '../../tree/git/refs.ts'
import type { Tree } from '../../tree/tree.ts'
import { Transaction, type Workspace } from '../../workspace/index.ts'
import { hasPendingWork } from '../merging.ts'
import { checkOut } from './checkout.ts'
import { canMoveBranches, forkPoint, positionsOf, refsIn, repositoryIn, shortName, sidesOf } from './sides.ts'
import { takenBack } from './taken-back.ts'

export type Relation =
  /** At most one side has moved its checkout, so the files are merged as they are. */
  | 'in-step'
  /** Both have moved, and are on the same branch. */
  | 'same-branch'
  /** The two are on different branches, like two worktrees. Refs move between them, and files do not. */
  | 'other-branch'

export function relationTo(workspace: Workspace, host: Tree): Relation {
  const sides = sidesOf(workspace, host)
  const { base, ours, theirs } = positionsOf(workspace, sides)
  // On another branch, nothing is taken from the host's checkout, so its state does not matter.
  const unlessStuck = (relation: Relation): Relation =>
    theirs.commit && canMoveBranches(workspace, [sides.base, sides.ours, ...(relation === 'same-branch' ? [host] : [])])
      ? relation
      : 'in-step'
  if (ours.branch === theirs.branch) {
    if (samePosition(base, ours) || samePosition(base, theirs)) return 'in-step'
    return unlessStuck(ours.branch || ours.commit === theirs.commit ? 'same-branch' : 'other-branch')
  }
  const { store, layout } = workspace
  const taken = checkedOutElsewhere(store, layout, commonDirOf(layout.gitDir), repositoryIn(workspace, host))
  // The host cannot switch to a branch that another of its worktrees has checked out.
  if (ours.branch && ours.branch !== base.branch && taken.has(ours.branch)) return unlessStuck('other-branch')
  const [known, onHost] = [sides.base, host].map((tree) => ours.branch && refsIn(workspace, tree).get(ours.branch))
  if (samePosition(base, theirs) && (!onHost || onHost === known || onHost === ours.commit)) return 'in-step'
  const stays = workspace.config.ownBranch === (ours.branch ?? 'HEAD') && (!ours.branch || onHost !== undefined)
  return stays || !samePosition(base, ours) || hasPendingWork(workspace) ? unlessStuck('other-branch') : 'in-step'
}

/**
 * Moves the base to the latest commit that the workspace shares with the host. Git inside can bring in the host's
 * commits, as with `git rebase main`, and their changes must not count as the workspace's own. No file changes, so no
 * step is logged. The base stays while the workspace has taken back a commit that the host keeps, because only the base
 * shows that. `mayGoBack` accepts that the commit returns.
 */
export async function catchUpBase(workspace: Workspace, host: Tree, mayGoBack = false): Promise<Relation> {
  const relation = relationTo(workspace, host)
  if (relation === 'in-step') return relation
  const sides = sidesOf(workspace, host)
  const { base, ours, theirs } = positionsOf(workspace, sides)
  const [known, onHost] = [sides.base, host].map((tree) => ours.branch && refsIn(workspace, tree).get(ours.branch))
  const isShared = relation === 'same-branch' || (onHost !== undefined && onHost !== known)
  const candidates = isShared ? [known, onHost ?? theirs.commit] : [known, base.commit, theirs.commit]
  const commit = await forkPoint(workspace, sides, ours.commit ?? '', candidates)
  // If the workspace's branch is elsewhere on the host, the base has the commit checked out without a branch.
  const position = { branch: isShared || known === commit ? ours.branch : undefined, commit }
  if (!commit || samePosition(base, position)) return relation
  if (!mayGoBack && (await takenBack(workspace, sides)).some(({ branch }) => branch === ours.branch)) return relation
  const transaction = new Transaction(workspace)
  transaction.move({ base: await checkOut(workspace, sides, sides.base, position) })
  if (relation === 'other-branch') transaction.config.ownBranch = ours.branch ?? 'HEAD'
  transaction.commit({ durable: false })
  return relationTo(workspace, host)
}

/** Says which branches the two sides are on, and how to bring them together again. */
export function describeApart(workspace: Workspace, host: Tree): { where: string; hint: Hint } {
  const { base, ours, theirs } = positionsOf(workspace, sidesOf(workspace, host))
  const pawl = cliIn(workspace.subject)
  const target = theirs.branch ? [shortName(theirs.branch)] : ['--detach', theirs.commit?.slice(0, 7) ?? '']
  const first = workspace.config.follow ? '' : prose`${pawl`sync`} and `
  const carry = prose`${first}${pawl`run -- git switch ${target}`}`
  // A switch takes no commits along.
  const along = base.commit === ours.commit ? 'take the work along' : "go to the host's branch"
  const name = `${workspace.name}-${ours.branch ? shortName(ours.branch).replace(/[^a-zA-Z0-9]+/g, '-') : 'work'}`
  return {
    where: `the host is on ${describePosition(theirs)}, and the workspace on ${describePosition(ours)}`,
    hint: hasPendingWork(workspace)
      ? prose`keep the work in a fork with ${pawl`fork ${name}`}, and rejoin the host with ${pawl`discard`}; or ${along} with ${carry}`
      : prose`rejoin the host with ${carry}`,
  }
}

export function otherBranchNotice(workspace: Workspace, host: Tree): Notice {
  const { where, hint } = describeApart(workspace, host)
  const { base, ours } = positionsOf(workspace, sidesOf(workspace, host))
  const hasCommits = ours.branch && ours.commit !== base.commit
  return worded({
    code: 'other-branch',
    message: `${where}, so branches move between them and files do not`,
    hint: hasCommits ? prose`deliver the workspace's branch with ${cliIn(workspace.subject)`apply`}` : hint,
  })
}
