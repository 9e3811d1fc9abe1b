// Settles the branches that both the host and the workspace have moved, so that the trees can be merged as usual.
import { type Histories, PAWL_IDENTITY, type Replay } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, cliOption, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { type BytePath, child, readable, toBytes } from '../../model/paths.ts'
import { abridge, count } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { walk } from '../../tree/diff.ts'
import { Draft, graft } from '../../tree/draft.ts'
import { movedByBoth } from '../../tree/git/checkouts.ts'
import { commonDirOf, editGitDir, newFile } from '../../tree/git/directory.ts'
import { type BlobChange, moveIndex } from '../../tree/git/move-index.ts'
import { readReflog, reflogIdentity, writeRefs } from '../../tree/git/refs.ts'
import { mergeIndex } from '../../tree/git/staging.ts'
import { PROJECT } from '../../tree/layout.ts'
import { each, type Side } from '../../tree/merge-types.ts'
import { type Entry, type Key, same, sameAccess, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { indexIn, isVersion } from './checkout.ts'
import { nameCommits } from './dropped.ts'
import {
  canMoveBranches,
  forkPoint,
  positionsOf,
  refsIn,
  type Sides,
  shortName,
  withCommits,
  withRef,
} from './sides.ts'

/** The workspace's commits on a branch, which must go on top of the host's. */
export interface Rebase extends Replay {
  branch: string
}

/** A rebase that Git could not finish by itself. */
export interface Stopped extends Rebase {
  failure: string
  paths: BytePath[]
}

export interface Settled {
  /** In these, only one side has moved each settled branch. */
  sides: Sides
  notices: Notice[]
}

/** Settles each branch on which one side already has the other's commits, and lists those that need a rebase. */
export async function fastForward(workspace: Workspace, given: Sides): Promise<{ sides: Sides; rebases: Rebase[] }> {
  const refs = each(given, (tree) => refsIn(workspace, tree))
  const contested = movedByBoth(refs)
  const rebases: Rebase[] = []
  let { base } = given
  // A repository that was empty at first may have got the same commits on both sides since.
  const wasEmpty = positionsOf(workspace, given).base.commit === undefined
  const trees = wasEmpty ? [given.ours, given.theirs] : Object.values(given)
  for (const branch of contested.length > 0 && canMoveBranches(workspace, trees) ? contested : []) {
    const { base: known, ours: tip = '', theirs: onto = '' } = each(refs, (side) => side.get(branch))
    if ([tip, onto, known].some((value) => value?.startsWith('ref: '))) continue
    const upstream = (await forkPoint(workspace, given, tip, [known, onto])) ?? ''
    if (upstream === tip || upstream === onto) base = withRef(workspace, base, branch, upstream)
    else if (!wasEmpty) rebases.push({ branch, tip, onto, upstream: upstream || onto })
  }
  return { sides: { ...given, base }, rebases }
}

/** Puts the workspace's commits on top of the host's, on every branch that both have moved. Changes nothing stored. */
export async function rebaseBranches(workspace: Workspace, given: Sides, force = false): Promise<Settled | Stopped> {
  let { sides, rebases } = await fastForward(workspace, given)
  const notices: Notice[] = []
  for (const rebase of rebases) {
    const commits = [rebase.tip, rebase.upstream, rebase.onto]
    // An offer to the host has only some of the workspace's objects.
    const sources = { ours: workspace.state.head, theirs: given.theirs }
    const result = await withCommits(workspace, sources, commits, (git) =>
      replay(workspace, git, sides, { ...rebase, force }),
    )
    if ('failure' in result) return result
    sides = result.sides
    notices.push(...result.notices)
  }
  return { sides, notices }
}

export function stoppedError(workspace: Workspace, verb: string, { branch, paths, failure }: Stopped): PawlError {
  const shown = paths.map(readable)
  const why =
    paths.length > 0
      ? `conflict with the host's, in ${abridge(shown)}`
      : `cannot be put on top of the host's (${failure})`
  const resolve = prose`start the rebase in the workspace with ${cliIn(workspace.subject)`sync --markers`}`
  const message = prose`cannot ${verb}: the workspace's commits on ${shortName(branch)} ${why}.${NOTHING_CHANGED}`
  const hint =
    verb === 'apply'
      ? prose`${resolve}, or let the workspace's lines win with ${cliOption('--force', '`force: true`')}`
      : resolve
  return new PawlError('conflict', message, { hint, paths: shown })
}

async function replay(workspace: Workspace, git: Histories, sides: Sides, wanted: Rebase): Promise<Settled | Stopped> {
  const { branch, tip, upstream, onto } = wanted
  const name = shortName(branch)
  const remotes = [...refsIn(workspace, workspace.state.head)].flatMap(([ref, id]) =>
    ref.startsWith('refs/remotes/') && !id.includes(' ') ? id : [],
  )
  const { log } = workspace
  const pushed = log.ofType('followed-push').map(({ commit }) => commit)
  const taken = [...log.ofType('took-in').map(({ to }) => to), ...pushed]
  remotes.push(...taken)
  // Other people may have commits that were pushed or pulled, so those are merged and never rewritten.
  const isPublished = remotes.length > 0 && (await publishedAmong(workspace, sides, wanted, remotes))
  const mergeMessage = isPublished ? `Merge the host's commits on ${name}` : undefined
  // The tip may be a commit that was taken in or pushed, and its committer has no part in this merge.
  const rebase = { ...wanted, mergeMessage, committer: isPublished && taken.length > 0 ? PAWL_IDENTITY : undefined }
  const replayed = await git.replay(rebase)
  if ('failure' in replayed) return { ...rebase, ...replayed }

  const { layout } = workspace
  const { commit } = replayed
  const common = commonDirOf(layout.gitDir)
  const stamp = `${toBytes(replayed.committer)} ${Math.floor(Date.now() / 1000)} +0000`
  const line = `${onto} ${commit} ${stamp}\tpawl: ${isPublished ? 'merge' : 'rebase'} the workspace's commits`
  const positions = positionsOf(workspace, sides)
  const isCheckedOut = positions.ours.branch === branch && positions.theirs.branch === branch
  let moved = withLogLine(
    workspace,
    { ...sides, ours: withRef(workspace, sides.ours, branch, commit) },
    common,
    branch,
    line,
  )
  if (isCheckedOut) moved = withLogLine(workspace, { ...sides, ours: moved }, layout.gitDir, 'HEAD', line)
  const draft = new Draft(moved)
  for (const [key, entry] of walk(replayed.objects, child(common, 'objects')))
    if (entry.type === 'file') draft.set(key, entry)
  let base = withRef(workspace, sides.base, branch, onto)
  if (isCheckedOut) {
    const key = child(layout.gitDir, 'index')
    draft.set(key, await indexAt(workspace, git, sides, commit))
    const files = await mergedByGit(workspace, git, sides, rebase, commit)
    for (const [path, file] of files) draft.set(path, file)
    base = graft(base, sides.theirs, [key, ...files.keys()])
  }

  const notices: Notice[] = isPublished
    ? [
        {
          code: 'commits-merged',
          message: `merged the host's commits on ${name} with the workspace's, because a remote has some of those`,
        },
      ]
    : await describeRebase(git, wanted, commit)
  if (!isPublished && commit !== onto && (await git.hasSigned(tip, upstream)))
    notices.push(
      worded({
        code: 'signatures-lost',
        message: 'the rebased commits have lost their signatures',
        hint: `sign them again on ${name} with \`git rebase --force-rebase --gpg-sign ${onto.slice(0, 12)}\``,
      }),
    )
  return { sides: { base, ours: draft.finish(), theirs: sides.theirs }, notices }
}

/** Says how many commits the rebase made, and names those that it left out, as after a reword or a squash. */
async function describeRebase(
  git: Histories,
  { branch, tip, upstream, onto }: Rebase,
  commit: string,
): Promise<Notice[]> {
  const name = shortName(branch)
  const made = await git.countBeyond(commit, [onto])
  const leftOut = await git.dropped(tip, commit, [upstream])
  const notices: Notice[] = []
  if (made > 0)
    notices.push({
      code: 'commits-rewritten',
      message: `rebased ${count(made, 'commit')} of the workspace's onto the host's ${name}`,
    })
  if (leftOut.length > 0)
    notices.push({
      code: 'commits-dropped',
      message: `left out the workspace's ${nameCommits(leftOut)}, because the host's ${name} already has those changes`,
    })
  return notices
}

function publishedAmong(
  workspace: Workspace,
  { theirs }: Sides,
  { tip, upstream }: Rebase,
  remotes: string[],
): Promise<boolean> {
  return withCommits(
    workspace,
    { ours: workspace.state.head, theirs },
    [tip, upstream, ...remotes],
    async (git) => (await git.countBeyond(tip, [upstream, ...remotes])) < (await git.countBeyond(tip, [upstream])),
  )
}

/**
 * The new commit's version of each file that neither side has edited since it committed, where merging the file as a
 * whole could differ from the rebase. That happens when a commit of the workspace's repeats one of the host's. A file
 * that the new commit lacks is undefined.
 */
async function mergedByGit(
  workspace: Workspace,
  git: Histories,
  sides: Sides,
  { tip, onto }: Rebase,
  commit: string,
): Promise<Map<Key, Entry | undefined>> {
  const { store } = workspace
  const versions = async (from: string, to: string): Promise<Map<Key, BlobChange>> =>
    new Map((await git.changes(from, to)).map((change) => [child(PROJECT, change.path), change]))
  const committed = { ours: await versions(commit, tip), theirs: await versions(commit, onto) }
  const merged = new Map([...(await versions(tip, commit)), ...(await versions(onto, commit))])
  const files = new Map<Key, Entry | undefined>()
  const blended = new Map<Key, string>()
  for (const [key, result] of merged) {
    const { base, ours, theirs } = each(sides, (tree) => tree.at(key))
    const [isOurs, isTheirs] = [!committed.ours.has(key), !committed.theirs.has(key)]
    // The ordinary merge takes the only side that has changed, and also gives that file the right time.
    if ((isTheirs && same(base, ours)) || (isOurs && same(base, theirs))) continue
    const isCommitted = (side: Side): boolean =>
      isVersion(workspace, sides[side].at(key), committed[side].get(key) ?? result)
    if (!isCommitted('ours') || !isCommitted('theirs')) continue
    const areFiles = ours?.type === 'file' && theirs?.type === 'file'
    const hasOneMode = [committed.ours, committed.theirs].every(
      (side) => (side.get(key) ?? result).mode === result.mode,
    )
    if (areFiles && hasOneMode) {
      // Differing modes are left to the ordinary merge, which also knows those that Git does not store.
      if (!sameAccess(ours, theirs)) continue
      if (isOurs) files.set(key, ours)
      else blended.set(key, result.id)
    } else if (isOurs && same(base, ours)) files.set(key, ours)
  }
  const blobs = await git.blobs([...blended.values()])
  for (const [key, id] of blended) {
    const bytes = blobs.get(id)
    if (bytes) files.set(key, newFile(store, bytes, sides.ours.at(key)))
  }
  return files
}

/** The index for the new commit, with what either side had staged. A file that the rebase changes is left unstaged. */
async function indexAt(workspace: Workspace, git: Histories, sides: Sides, commit: string): Promise<Entry | undefined> {
  const { store, layout } = workspace
  const positions = positionsOf(workspace, sides)
  const moved = async (side: keyof Sides): Promise<Entry | undefined> => {
    const changes = await git.changes(positions[side].commit ?? '', commit)
    const like = indexIn(workspace, side === 'theirs' ? sides.ours : sides.theirs)
    return moveIndex(store, sides[side].at(child(layout.gitDir, 'index')), changes, like)
  }
  const indexes = { base: await moved('base'), ours: await moved('ours'), theirs: await moved('theirs') }
  const merged = mergeIndex(store, indexes, 'theirs')
  return merged === 'conflict' ? indexes.theirs : merged
}

/** Returns the workspace's side, with a reflog that has the lines of both sides, and then `line`. */
function withLogLine({ store }: Workspace, sides: Sides, gitDir: Key, ref: string, line: string): Tree {
  const { base, ours, theirs } = each(sides, (tree: Tree) => readReflog(store, tree.subtree(gitDir), ref))
  const seen = new Set([...base, ...ours].map(reflogIdentity))
  const lines = [...ours, ...theirs.filter((each) => !seen.has(reflogIdentity(each))), line]
  return editGitDir(sides.ours, gitDir, (own) => writeRefs(store, own, { logs: new Map([[ref, lines]]) }))
}
