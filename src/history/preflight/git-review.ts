// Describes the changes to Git directories for a reviewer: the commits that each ref gains and loses.
import { shown, toChange } from '../../evidence/index.ts'
import { type Histories, type LoggedCommit, withHistories } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { isWithin, pathFields, readable } from '../../model/paths.ts'
import type { Change } from '../../protocol/api.ts'
import type { CommitInfo, CommitList, GitReview, RefMove } from '../../protocol/preflight.ts'
import { gitFileChanges } from '../../tree/git/changes.ts'
import { changedGitDirs, commonDirOf } from '../../tree/git/directory.ts'
import { STAT } from '../../tree/git/index-file.ts'
import { operationInProgress } from '../../tree/git/operations.ts'
import { positionOf, readRefs } from '../../tree/git/refs.ts'
import { joinedIndex } from '../../tree/git/split-index.ts'
import { readIndex } from '../../tree/git/staging.ts'
import { type GitSummary, summarizeGitDir } from '../../tree/git/summary.ts'
import { isOutside, pathOf } from '../../tree/layout.ts'
import type { Key, Tree } from '../../tree/tree.ts'
import type { Captured, Workspace } from '../../workspace/index.ts'
import { HEADS } from '../branches/sides.ts'
import { treesAround } from '../diff.ts'

const MOST_COMMITS = 100
const MOST_FILES = 100
/** A fetch can move thousands of refs, and each takes Git a few runs. Branches come first. */
const MOST_REFS = 20
const KINDS: Record<string, Change['kind']> = { A: 'added', D: 'deleted' }
const OBJECT_ID = /^[\da-f]{40,}$/

/** One Git directory, and the trees between which it changed. */
interface Repository {
  workspace: Workspace
  key: Key
  before: Tree
  after: Tree
}

/** Describes the pending changes, or those that `step` made. */
export async function gitReview(workspace: Captured, step: string | undefined): Promise<GitReview[]> {
  const { store, layout, state, scratch } = workspace
  const [before, after] = step ? treesAround(workspace, step) : [state.base, scratch.leaveOut(state.base, state.head)]
  const changed = changedGitDirs(before, after).filter(({ key }) => !isOutside(key))
  const files = gitFileChanges(store, before, after, (key) => !isOutside(key) && !isOperationState(key))
  const reviews: GitReview[] = []
  for (const { key, before: old, after: fresh } of changed) {
    const summary = summarizeGitDir(store, before.subtree(key), after.subtree(key))
    if (!summary) continue
    const kind = !old ? 'added' : fresh ? 'modified' : 'deleted'
    const own = files.filter(
      (file) => isWithin(file.key, key) && summary.files.includes(file.key.slice(key.length + 1)),
    )
    reviews.push({
      path: shown(layout, key),
      kind,
      operation: operationInProgress(store, after.subtree(key)),
      // The files of a whole repository are Git's templates, and say nothing.
      files: kind === 'modified' ? own.map((file) => toChange(layout, file)) : [],
      ...(await withCommits({ workspace, key, before, after }, summary, kind === 'modified' && summary.index)),
    })
  }
  return reviews
}

/** Whether a path is one of the many files in which Git keeps track of an unfinished rebase or cherry-pick. */
export function isOperationState(path: string): boolean {
  return /(^|\/)\.git\/(.+\/)?(rebase-merge|rebase-apply|sequencer)(\/|$)/.test(path)
}

async function withCommits(
  repository: Repository,
  summary: GitSummary,
  listsStaged: boolean,
): Promise<Pick<GitReview, 'refs' | 'staged' | 'problem'>> {
  const { workspace, key, before, after } = repository
  const { store, layout, project } = workspace
  const rank = ({ name }: RefMove): number => (name === 'HEAD' ? 0 : name.startsWith(HEADS) ? 1 : 2)
  const refs: RefMove[] = summary.refs
    .filter(({ name }) => !name.startsWith('refs/rewritten/'))
    .map((ref) => ({ ...ref, name: readable(ref.name) }))
    .sort((a, b) => rank(a) - rank(b))
  const common = commonDirOf(key)
  const [known = [], kept = []] = [before, after].map((tree) =>
    [...readRefs(store, tree.subtree(common)).values()].filter(isId),
  )
  const [from, to] = [before, after].map((tree) => positionOf(store, tree, key).commit)
  const branches = [...readRefs(store, after.subtree(common))].flatMap(([name, id]) =>
    name.startsWith(HEADS) && isId(id) ? id : [],
  )
  const moved = refs.filter((ref) => isId(ref.from) || isId(ref.to)).slice(0, MOST_REFS)
  const request = {
    store,
    gitDir: pathOf(project.locate(layout), common),
    host: project.host.subtree(common),
    source: after.subtree(common),
    commits: [from, to, ...moved.flatMap((ref) => [ref.from, ref.to])].filter(isId),
  }
  try {
    return await withHistories(request, async (git) => {
      for (const ref of moved) {
        // A tag or a remote branch does not repeat the commits that are on a branch.
        const had = [...(isId(ref.from) ? [ref.from] : known), ...(ref.name.startsWith(HEADS) ? [] : branches)]
        if (isId(ref.to)) ref.gained = await commitsOf(workspace, git, ref.to, had)
        if (isId(ref.from)) ref.lost = await commitsOf(workspace, git, ref.from, isId(ref.to) ? [ref.to] : kept)
      }
      const committed = listsStaged && from && to && from !== to ? await git.changes(from, to) : []
      // Git gives a deleted file an id of zeros.
      const versions = new Map(committed.map(({ path, id, mode }) => [path, mode === 0 ? '' : `${id} ${mode}`]))
      return { refs, staged: listsStaged ? stagedPaths(repository, versions) : [] }
    })
  } catch (error) {
    // A repository that Git cannot read must not hide the rest of the review.
    if (!(error instanceof PawlError) || error.code === 'disk-full') throw error
    return { refs, staged: [], problem: error.message }
  }
}

/** The paths whose entry in the index has changed, to something other than the version in `committed`. */
function stagedPaths(
  { workspace: { store }, key, before, after }: Repository,
  committed: Map<string, string>,
): string[] {
  const [old, fresh] = [before, after].map((tree) => readIndex(store, joinedIndex(store, tree.subtree(key)))?.paths)
  const version = (index: typeof old, path: string): string =>
    index
      ?.get(path)
      ?.map(({ id, stat }) => `${id} ${stat.readUInt32BE(STAT.mode)}`)
      .join() ?? ''
  return [...new Set([...(old?.keys() ?? []), ...(fresh?.keys() ?? [])])]
    .filter((path) => ![version(old, path), committed.get(path)].includes(version(fresh, path)))
    .map(readable)
}

async function commitsOf(
  workspace: Workspace,
  git: Histories,
  tip: string,
  others: string[],
): Promise<CommitList | undefined> {
  const latest = await git.log(tip, others, MOST_COMMITS)
  if (latest.length === 0) return undefined
  const count = latest.length < MOST_COMMITS ? latest.length : await git.countBeyond(tip, others)
  return { count, latest: latest.map((commit) => describeCommit(workspace, commit)) }
}

function describeCommit(
  { redactor }: Workspace,
  { id, author, time, message, isMerge, files }: LoggedCommit,
): CommitInfo {
  return {
    id,
    author: redactor.text(author),
    // A commit can carry any date. This gives null for one that JavaScript cannot hold.
    at: new Date(time * 1000).toJSON() ?? undefined,
    message: redactor.text(message.trim()),
    merge: isMerge,
    files: files
      .slice(0, MOST_FILES)
      .map(({ status, path }) => ({ ...pathFields(path), kind: KINDS[status] ?? 'modified' })),
    fileCount: files.length,
  }
}

function isId(value: string | undefined): value is string {
  return OBJECT_ID.test(value ?? '')
}
