// The automatic sync of a workspace that follows the host. It never fails, and never rewrites a commit.
import { absenceIn } from '../access/index.ts'
import { cliIn, prose } from '../model/hints.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import { commitAndCheckOut, listed, refreshCopies, unstoredKeys, whileHeld } from '../runtime/index.ts'
import { withoutStaleContests } from '../tree/contested.ts'
import { graft } from '../tree/draft.ts'
import { movedCheckouts } from '../tree/git/checkouts.ts'
import { commonDirOf } from '../tree/git/directory.ts'
import { operationInProgress } from '../tree/git/operations.ts'
import { type Key, same, type Tree } from '../tree/tree.ts'
import { type Caller, type Locked, Transaction, type Workspace } from '../workspace/index.ts'
import { committedOnHost } from './branches/checkout.ts'
import { contestedOperation } from './branches/contested-operation.ts'
import { hostOnOwnBranch } from './branches/other-branch.ts'
import { fastForward } from './branches/rebase.ts'
import { catchUpBase, describeApart, otherBranchNotice, relationTo } from './branches/relation.ts'
import { type Sides, shortName, sidesOf } from './branches/sides.ts'
import { describeTakenBack, takenBack } from './branches/taken-back.ts'
import { hostState, whyApart } from './merging.ts'
import { findHost, planSync, take } from './sync.ts'

const FOLLOWER: Caller = { actor: 'pawl', trigger: 'follow', role: 'admin' }

/** Which branches each workspace was last said to be on. Working apart is no fault, so a command says it only once. */
const toldApart = new WeakMap<Workspace, string>()

/** Takes the host's changes. Conflicting paths are left alone, and cause a notice. */
export async function follow(workspace: Locked): Promise<Notice[]> {
  if (workspace.seesHost) await followOutside(workspace)
  const { config, subject, store, layout } = workspace
  if (!config.follow) return []
  const seen = await hostState(workspace)
  if (seen.digest === workspace.state.base.digest) return []
  if (config.followSuspended) return [suspensionNotice(workspace)]
  // While Git keeps the two apart they always differ, and processes need not be held to find that nothing can be taken.
  if (relationTo(workspace, seen) !== 'in-step') {
    const { sides, notices } = await whatFollows(workspace, seen)
    if (sides.theirs.digest === workspace.state.base.digest) return notices
  }
  return whileHeld(workspace, async () => {
    const host = await findHost(workspace)
    const { sides, notices } = await whatFollows(workspace, host.base)
    if (sides.theirs.digest === workspace.state.base.digest) return notices
    // After a conflict Git's refs stay too. If a branch moved without one of its files, the next commit would revert
    // that file.
    const anchored = (): Key[] => movedCheckouts(store, layout, sides.base, sides.theirs).map(commonDirOf)
    // The host's version must not replace a file that no checkpoint has.
    const kept = unstoredKeys(workspace).filter((key) => !same(sides.base.at(key), sides.theirs.at(key)))
    const plan = planSync(workspace, host, sides, false, anchored, kept)
    notices.push(...(await take(workspace, FOLLOWER, plan)).notices)
    const unresolved = plan.conflicts.map(({ key }) => key)
    if (unresolved.length === 0) return notices
    const message = `the host also changed ${listed(workspace, unresolved)}; the workspace keeps its own version`
    return [
      ...notices,
      worded({ code: 'host-changed', message, hint: prose`merge them with ${cliIn(subject)`sync --markers`}` }),
    ]
  })
}

/** Says what Git keeps from following the host, if anything. */
export async function apartNotices(workspace: Workspace, host: Tree): Promise<Notice[]> {
  if (relationTo(workspace, host) === 'other-branch') return [otherBranchNotice(workspace, host)]
  return (await whatFollows(workspace, host)).notices
}

/** Whether following would bring the host's saves. */
export function takesFiles(workspace: Workspace, host: Tree): boolean {
  if (contestedOperation(workspace, sidesOf(workspace, host))) return false
  const relation = relationTo(workspace, host)
  return relation === 'same-branch' || (relation === 'in-step' && !whyApart(workspace, sidesOf(workspace, host)))
}

export function suspensionNotice({ subject }: Workspace): Notice {
  return worded({
    code: 'not-following',
    message: 'not following the host, since a sync was undone',
    hint: prose`follow it again with ${cliIn(subject)`sync`}`,
  })
}

/** The trees to merge. `theirs` has only those of the host's changes that may arrive unasked. */
async function whatFollows(workspace: Workspace, host: Tree): Promise<{ sides: Sides; notices: Notice[] }> {
  const contested = contestedOperation(workspace, sidesOf(workspace, host))
  if (contested) {
    const notices = [
      worded({ code: 'not-following', message: `not following the host: ${contested.why}`, hint: contested.hint }),
    ]
    return { sides: sidesOf(workspace, workspace.state.base), notices }
  }
  const relation = await catchUpBase(workspace, host)
  const { layout, state, subject } = workspace
  const isElsewhere = relation === 'other-branch'
  const reachable = isElsewhere ? await hostOnOwnBranch(workspace, host) : host
  const { sides, rebases } = await fastForward(workspace, sidesOf(workspace, reachable))
  const sync = cliIn(subject)`sync`
  const lost = await takenBack(workspace, sidesOf(workspace, host))
  if (rebases.length > 0 || lost.length > 0) {
    // Saves go on arriving, so that a development server still reloads. Commits wait for the rebase.
    const waiting = [...committedOnHost(workspace, state.base, reachable), commonDirOf(layout.gitDir)]
    const saves = sidesOf(workspace, graft(reachable, state.base, waiting))
    const names = rebases.map(({ branch }) => shortName(branch)).join(', ')
    const { why, hint } =
      lost.length > 0
        ? describeTakenBack(workspace, lost)
        : {
            why: `both the host and the workspace have new commits on ${names}`,
            hint: prose`put the workspace's on top of the host's with ${sync}; an apply does that too`,
          }
    const notice = worded({ code: 'not-following', message: why, hint })
    return { sides: whyApart(workspace, saves) ? sidesOf(workspace, state.base) : saves, notices: [notice] }
  }
  const apart = whyApart(workspace, sides)
  if (apart) {
    // A sync refuses too until then.
    const operation = operationInProgress(workspace.store, state.head.subtree(layout.gitDir))
    const notices = [
      operation
        ? {
            code: 'not-following' as const,
            message: `not following the host until the workspace's ${operation} has ended`,
          }
        : worded({
            code: 'not-following',
            message: `not following the host: ${apart}`,
            hint: prose`merge all the same with ${sync}`,
          }),
    ]
    return { sides: sidesOf(workspace, state.base), notices }
  }
  const isNews = isElsewhere && toldApart.get(workspace) !== describeApart(workspace, host).where
  toldApart.set(workspace, isElsewhere ? describeApart(workspace, host).where : '')
  return { sides, notices: isNews ? [otherBranchNotice(workspace, host)] : [] }
}

/**
 * Updates the workspace's unchanged copies of host files outside the project. Every workspace sees the live host there,
 * so this is not logged as a step.
 */
export async function followOutside(workspace: Locked): Promise<void> {
  const { store } = workspace
  const { state } = workspace
  const isCurrent =
    withoutStaleContests(state.base, state.head) === state.base &&
    (await refreshCopies(store, state, absenceIn(workspace))).base.digest === state.base.digest
  if (isCurrent) return
  await whileHeld(workspace, async () => {
    const fresh = await refreshCopies(store, workspace.state, absenceIn(workspace), unstoredKeys(workspace))
    const transaction = new Transaction(workspace)
    transaction.state = { base: withoutStaleContests(fresh.base, fresh.head), head: fresh.head }
    await commitAndCheckOut(workspace, transaction)
  })
}
