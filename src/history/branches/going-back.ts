// Keeps HEAD, the files and the base together when an undo or a restore takes the checkout back. The host's commits may
// have arrived since, and whatever the base has and the workspace lacks is pending as a reversal of the user's work.
import { type Changed, hasExpired, isApplied, type Logged } from '../../evidence/index.ts'
import type { State } from '../../graph/index.ts'
import type { Checkpoint } from '../../runtime/index.ts'
import { type Position, positionOf, samePosition } from '../../tree/git/refs.ts'
import type { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { checkOut } from './checkout.ts'
import { canMoveBranches, refsIn, withRef } from './sides.ts'

/**
 * Corrects `undone`, the state with `slices` reverted, if they moved the checkout. The base and the branch that HEAD
 * returns to go back as well, which leaves the workspace behind the host. Undefined if the files cannot match HEAD.
 */
export async function withCheckoutUndone(
  workspace: Workspace,
  slices: Logged<Changed>[],
  undone: State,
): Promise<State | undefined> {
  const { store, log, state } = workspace
  const at = (tree: Tree): Position => positionIn(workspace, tree)
  const moves = slices.flatMap(({ seq, head }) => {
    const [before, after] = head?.map((id) => at(store.tree(id))) ?? []
    return before && after && !samePosition(before, after) ? { seq, before, after } : []
  })
  const [first, last] = [moves.at(-1), moves[0]]
  if (!first || !last || !canMoveBranches(workspace, [undone.base])) return undone
  const { branch, commit } = first.before
  const isSwitch = branch !== last.after.branch
  // The later commits' files would stay behind, as changes to the other branch.
  if (isSwitch && at(state.head).commit !== last.after.commit) return undefined
  // The base may have caught up while the step ran, so the checkpoint before it is better than its own.
  const checkpoints = log.ofType('ended')
  const ended = [
    checkpoints.findLast(({ seq }) => seq < first.seq),
    checkpoints.find(({ seq }) => seq > first.seq),
  ].find((each) => each && !hasExpired(log.ofStep(each.step)))
  const earlier = ended && store.tree(ended.base)
  if (!earlier || !at(earlier).commit) return undone

  let { base, head } = undone
  if (!samePosition(at(base), at(earlier)) && !wasMovedByApply(workspace, ended.seq, slices))
    base = await checkOut(workspace, { base: earlier, ours: state.head, theirs: state.base }, base, at(earlier))
  if (!isSwitch || !branch || at(head).branch !== branch || at(head).commit === commit) return { base, head }
  // The branch has moved while it was not checked out. If the host moved it, the next sync does so again.
  const known = refsIn(workspace, earlier).get(branch)
  if (refsIn(workspace, state.base).get(branch) === known) return undefined
  head = withRef(workspace, head, branch, commit)
  if (at(base).branch !== branch) base = withRef(workspace, base, branch, known)
  return { base, head }
}

/** Whether an apply since `seq` has given the host the workspace's commits, other than one of those being `undone`. */
function wasMovedByApply(workspace: Workspace, seq: number, undone: Logged<Changed>[]): boolean {
  const { store, log } = workspace
  const gone = log.undone()
  const isStanding = ({ step }: Logged<Changed>): boolean =>
    !log.undoneBy(step, gone) && !undone.some((each) => each.step === step)
  const own = log
    .ofType('changed', seq)
    .filter((event) => log.started(event.step)?.kind === 'apply' && isStanding(event))
  return [...own, ...log.ofType('applied-elsewhere', seq)].some(({ base }) => {
    const [before, after] = base?.map((id) => positionIn(workspace, store.tree(id))) ?? []
    return before && after && !samePosition(before, after)
  })
}

/**
 * Whether `merged`, a checkpoint with the host's later changes, has lost the checkpoint's branch or its own commits.
 * Those changes then belong to another branch, or need a rebase, so a restore must leave them to the next sync.
 */
export function losesCheckout(workspace: Workspace, checkpoint: Checkpoint, merged: Tree): boolean {
  const at = (tree: Tree): Position => positionIn(workspace, tree)
  const [own, result] = [at(checkpoint.head), at(merged)]
  if (!own.commit || !result.commit || samePosition(own, result)) return false
  if (own.branch !== result.branch) return true
  return (
    !samePosition(at(checkpoint.base), own) && !workspace.log.ofType('changed', checkpoint.ended.seq).some(isApplied)
  )
}

function positionIn({ store, layout }: Workspace, tree: Tree): Position {
  return positionOf(store, tree, layout.gitDir)
}
