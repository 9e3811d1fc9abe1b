// Finds commits that the workspace takes back while the host keeps them. pawl never rewrites the host's commits, and a
// rebase replays only what was added, so it would bring such a commit back unnoticed. The same happens to a commit that
// the host takes back while the workspace has rewritten it.
import { type Changed, isApplied, type Logged } from '../../evidence/index.ts'
import type { Commit } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, type Hint, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { movedByBoth } from '../../tree/git/checkouts.ts'
import { each } from '../../tree/merge-types.ts'
import { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { nameCommits } from './dropped.ts'
import { canMoveBranches, forkPoint, refsIn, type Sides, shortName, withCommits } from './sides.ts'

export interface TakenBack {
  branch: string
  /** The side that took the commits back. */
  by: 'host' | 'workspace'
  /** The commits as the other side has them now, oldest first. */
  commits: Commit[]
  /** The branch before and after that side's move, if a revert would also undo changes that one side wants. */
  partly?: { from: string; to: string }
}

type OnBranch = Omit<TakenBack, 'by'>

/** The last answer for each workspace, because one that follows the host asks again before every command. */
const remembered = new WeakMap<Workspace, { key: string; found: TakenBack[] }>()

/** The commits that one side has reset, or amended a change out of, and that a rebase would bring back. */
export async function takenBack(workspace: Workspace, sides: Sides): Promise<TakenBack[]> {
  const refs = each(sides, (tree) => refsIn(workspace, tree))
  const moves = movedByBoth(refs).map((branch) => ({ branch, ...each(refs, (side) => side.get(branch) ?? '') }))
  if (moves.length === 0 || !canMoveBranches(workspace, Object.values(sides))) return []
  const key = JSON.stringify(moves)
  const last = remembered.get(workspace)
  if (last?.key === key) return last.found
  const sources = { ...sides, ours: workspace.state.head }
  const found: TakenBack[] = []
  for (const { branch, base: known, ours: tip, theirs: onto } of moves) {
    if (!known || [known, tip, onto].some((value) => value.startsWith('ref: '))) continue
    const shared = await forkPoint(workspace, sources, tip, [known, onto])
    if (shared === known) continue
    await withCommits(workspace, sources, [known, tip, onto], async (git) => {
      const rewritten = await git.takenBack(known, onto, tip)
      // The rebase gives these new ids, so no revert can name them yet.
      if (rewritten.length > 0)
        found.push({ branch, by: 'host', commits: rewritten, partly: { from: known, to: onto } })
      const commits = shared === onto ? [] : await git.takenBack(known, tip, onto)
      if (commits.length === 0) return
      const kept = new Set(await git.pathsOf(await git.commits(tip, [known, onto])))
      const isPartly =
        (await git.pathsOf(commits)).some((path) => kept.has(path)) ||
        (await git.changeMoreThan(commits, await git.commits(known, [tip])))
      found.push({ branch, by: 'workspace', commits, ...(isPartly && { partly: { from: known, to: tip } }) })
    })
  }
  remembered.set(workspace, { key, found })
  return found
}

/** Says what the conflict is, and how to end it. */
export function describeTakenBack({ subject }: Workspace, found: TakenBack[]): { why: string; hint: Hint } {
  const accept = cliIn(subject)`sync --markers`
  const by = found[0]?.by
  const commits = named(found.filter((one) => one.by === by))
  return {
    why:
      by === 'host'
        ? `the host has reset or amended away changes that the workspace has rewritten as ${commits}`
        : `the workspace has reset or amended ${commits}, which the host still has and has moved on from`,
    hint: prose`take the host's branch with ${accept}, and then, unless you want those changes, undo them there with ${reverting(subject, found)}`,
  }
}

export async function checkNoneTakenBack(workspace: Workspace, verb: string, sides: Sides): Promise<void> {
  const found = await takenBack(workspace, sides)
  if (found.length === 0) return
  const { why, hint } = describeTakenBack(workspace, found)
  throw new PawlError('conflict', prose`cannot ${verb}: ${why}.${NOTHING_CHANGED}`, { hint })
}

/** For a sync that takes the host's branches all the same. */
export function broughtBackNotices({ subject }: Workspace, found: TakenBack[]): Notice[] {
  return found.map((one) =>
    worded({
      code: 'commits-restored',
      message: `this brings back ${named([one])}, which the ${one.by} had reset or amended`,
      hint: prose`unless you want those changes, undo them with ${reverting(subject, [one])}`,
    }),
  )
}

/** Refuses to undo `slices` if they made commits that the host has under other ids. No move of a branch undoes those. */
export async function checkNotRebased(workspace: Workspace, target: number, slices: Logged<Changed>[]): Promise<void> {
  const { store, log, project, state, subject } = workspace
  const own = slices.filter(({ step, head }) => head && log.started(step)?.kind !== 'sync')
  const first = own.at(-1)
  if (!first || !project.snapshot || slices.some(isApplied) || !log.ofType('changed', first.seq).some(isApplied)) return
  const host = await project.refresh()
  if (!canMoveBranches(workspace, [state.head, host])) return
  const found: OnBranch[] = []
  for (const { head } of own.toReversed()) {
    const [base = Tree.empty, ours = Tree.empty] = head?.map((id) => store.tree(id)) ?? []
    const sides = { base, ours, theirs: host }
    const refs = each(sides, (tree) => refsIn(workspace, tree))
    for (const branch of movedByBoth(refs)) {
      const { base: from, ours: to = '', theirs: onHost = '' } = each(refs, (side) => side.get(branch))
      if ([from, to, onHost].some((value) => value?.startsWith('ref: '))) continue
      const earlier = [...refs.base.values()].filter((id) => !id.startsWith('ref: '))
      const commits = await withCommits(workspace, sides, [from, to, onHost], async (git) =>
        git.versionsOf(await git.commits(to, earlier), onHost, [to, ...earlier]),
      )
      if (commits.length > 0) found.push({ branch, commits })
    }
  }
  if (found.length === 0) return
  throw new PawlError('refused', `cannot undo step ${target}: its work was rebased, and is now ${named(found)}`, {
    hint: prose`run ${cliIn(subject)`sync`}, and then undo the changes with ${reverting(subject, found)}`,
  })
}

/** The commits on the first branch that has any. A command can revert commits on only one branch. */
function onFirstBranch(found: OnBranch[]): OnBranch {
  const branch = found[0]?.branch ?? ''
  return { ...found[0], branch, commits: found.flatMap((one) => (one.branch === branch ? one.commits : [])) }
}

function named(found: OnBranch[]): string {
  return found.map(({ branch, commits }) => `${nameCommits(commits)} on ${shortName(branch)}`).join(' and ')
}

function reverting(subject: Workspace['subject'], found: OnBranch[]): Hint {
  const { branch, commits, partly } = onFirstBranch(found)
  if (partly) {
    // This stages the difference between two commits, where `cherry-pick` can take only that from a commit's parent.
    const merge = [partly.from.slice(0, 12), '--', 'HEAD', partly.to.slice(0, 12)]
    return prose`${cliIn(subject)`run -- git merge-recursive ${merge}`} on ${shortName(branch)}, and commit`
  }
  const ids = commits.map(({ id }) => id.slice(0, 12)).reverse()
  return prose`${cliIn(subject)`run -- git revert --no-edit ${ids}`} on ${shortName(branch)}`
}
