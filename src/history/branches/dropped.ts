// Says so when a branch loses commits or the index a staged version, and how to bring them back.
import { only } from '../../evidence/index.ts'
import type { Commit } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, type Hint, prose } from '../../model/hints.ts'
import { readable } from '../../model/paths.ts'
import { abridge, count } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { logError } from '../../store/index.ts'
import { changedRefs, positionOf } from '../../tree/git/refs.ts'
import { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { committedFileIn, indexIn } from './checkout.ts'
import { HEADS, positionsOf, refsIn, type Sides, shortName, withCommits, withObjectsFrom } from './sides.ts'

export interface Move {
  before: Tree
  after: Tree
  /** The host, and a tree that has the objects of the commits which the host lacks. */
  sources: Pick<Sides, 'ours' | 'theirs'>
  /** The commits of this tree's branches are not reported. */
  spared?: Tree | undefined
  /** Words the way back, from the dropped commits' ids, oldest first. */
  remedy(ids: string[], branch: string): Hint
}

/** For an apply that takes the host from `before` to `after`, as when an agent has reset or amended the user's commits. */
export function droppedOnHost(workspace: Workspace, [before, after]: [Tree, Tree], source: Tree): Promise<Notice[]> {
  const remedy = (ids: string[], branch: string): Hint =>
    prose`bring them back with \`git cherry-pick ${ids.join(' ')}\` on ${branch}, or take back the apply with ${cliIn(workspace.subject)`undo`}`
  return droppedNotices(workspace, { before, after, sources: { ours: source, theirs: before }, remedy })
}

/** For an apply whose commits replace a version that the user had staged, and that no file has. */
export async function unstagedOnHost(
  workspace: Workspace,
  [before, after]: [Tree, Tree],
  source: Tree,
): Promise<Notice[]> {
  const { store, layout } = workspace
  const [from, to] = [before, after].map((tree) => positionOf(store, tree, layout.gitDir).commit)
  if (!from || !to || from === to) return []
  const [old, fresh] = [before, after].map((tree) => indexIn(workspace, tree)?.paths)
  const find = committedFileIn(workspace, before)
  const replaced = [...(old ?? [])].flatMap(([path, [entry, ...conflicting]]) =>
    entry && conflicting.length === 0 && entry.id !== fresh?.get(path)?.[0]?.id && !find({ path, id: entry.id })
      ? { path, id: entry.id }
      : [],
  )
  if (!fresh || replaced.length === 0) return []
  try {
    const changes = await withCommits(workspace, { ours: source, theirs: before }, [from, to], (git) =>
      git.changes(to, from),
    )
    const committed = new Map(changes.map(({ path, id }) => [path, id]))
    return replaced
      .filter(({ path, id }) => committed.has(path) && committed.get(path) !== id)
      .map(({ path, id }) => ({
        code: 'unstaged',
        message: `what you had staged of ${readable(path)} is no longer staged, because the workspace's commits change that file`,
        hint: `see that version with \`git show ${id.slice(0, 12)}\``,
      }))
  } catch (error) {
    if (!(error instanceof PawlError)) throw error
    logError('cannot tell which staged files an apply replaces', error, workspace)
    return []
  }
}

/** For an undo, a restore or a discard, which may have moved branches in the workspace and on the host. */
export async function droppedByStep(workspace: Workspace, step: number): Promise<Notice[]> {
  const { store, project, subject } = workspace
  const notices: Notice[] = []
  const remedy = (): Hint => prose`bring them back with ${cliIn(subject)`undo ${step}`}`
  for (const { head, host } of only(workspace.log.ofStep(step), 'changed')) {
    // If an apply and its command are undone together, both sides lose the same commits.
    const [before, after] = (host ?? head ?? []).map((id) => store.tree(id))
    if (!before || !after) continue
    const sources = { ours: withObjectsFrom(workspace, before, after), theirs: project.snapshot?.tree ?? Tree.empty }
    // A workspace that only falls behind the host gets the host's commits again with its next sync.
    const spared = host ? undefined : hostIfAhead(workspace, before, sources.theirs)
    notices.push(...(await droppedNotices(workspace, { before, after, sources, spared, remedy })))
  }
  return notices
}

/** The host, unless the base has stayed at `before`, in which case an apply would drop the commits there too. */
function hostIfAhead(workspace: Workspace, before: Tree, host: Tree): Tree | undefined {
  const { base, ours, theirs } = positionsOf(workspace, { base: workspace.state.base, ours: before, theirs: host })
  return base.commit === ours.commit && base.commit === theirs.commit ? undefined : host
}

export function nameCommits(commits: Commit[]): string {
  return abridge(
    commits.map(({ id, subject }) => `${id.slice(0, 7)} ${JSON.stringify(subject)}`),
    3,
  )
}

export async function droppedNotices(
  workspace: Workspace,
  { before, after, sources, spared, remedy }: Move,
): Promise<Notice[]> {
  const [old, fresh] = [refsIn(workspace, before), refsIn(workspace, after)]
  const moves = changedRefs(old, fresh).flatMap((branch) => {
    const [from, to, known] = [old.get(branch), fresh.get(branch), spared && refsIn(workspace, spared).get(branch)]
    const isMove = branch.startsWith(HEADS) && from && to && !`${from}${to}`.includes(' ') && from !== known
    return isMove ? { branch: shortName(branch), from, to, known: known ? [known] : [] } : []
  })
  if (moves.length === 0) return []
  const notices: Notice[] = []
  try {
    const commits = moves.flatMap(({ from, to, known }) => [from, to, ...known])
    await withCommits(workspace, sources, commits, async (git) => {
      for (const { branch, from, to, known } of moves) {
        const dropped = await git.dropped(from, to, known)
        if (dropped.length === 0) continue
        const message = `${count(dropped.length, 'commit')} dropped off ${branch}: ${nameCommits(dropped)}`
        notices.push(
          worded({
            code: 'commits-dropped',
            message,
            hint: remedy(
              dropped.map(({ id }) => id.slice(0, 12)),
              branch,
            ),
          }),
        )
      }
    })
  } catch (error) {
    // A repository that Git cannot read must not stop an undo, which may be what mends it.
    if (!(error instanceof PawlError) || error.code === 'disk-full') throw error
    logError('could not look for dropped commits', error, workspace)
  }
  return notices
}
