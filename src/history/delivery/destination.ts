// The branch that a commit goes to, in the user's repository or at a Git URL.
import { type Git, isAncestor, linesOf, transferObjects } from '../../git/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, cliIn, cliOption, prose } from '../../model/hints.ts'
import { toBytes, toText } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { needsProject, type Remote } from '../../sources/index.ts'
import { commonDirOf } from '../../tree/git/directory.ts'
import { positionOf } from '../../tree/git/refs.ts'
import { pathOf } from '../../tree/layout.ts'
import type { Registry, Workspace } from '../../workspace/index.ts'
import { accessFor } from './remote.ts'

interface Branch {
  /** The commit to add to, if the branch was pushed. Otherwise a new commit replaces the workspace's last one. */
  onto: string | undefined
  /** `onto`, if it is still to be pushed. */
  unpushed?: string | undefined
  /** Refuses if moving the branch to this commit would drop one that the workspace did not make. */
  checkReplaceable(commit: string): Promise<void>
  /** Refuses a commit that is too large for Git to list or check out on a server. */
  checkSize?(commit: string): Promise<void>
  move(commit: string): Promise<void>
  push(commit: string): Promise<void>
}

export interface Destination extends Branch {
  branch: string
  git: Git
  env: Env
}

interface Request {
  verb: string
  branch: string
  /** The caller's environment. */
  callers: Env
  /** Asks a local project's remote for the branch. Otherwise it goes by what was last fetched or pushed. */
  fetches: boolean
}

/** Finds the branch, and gives its repository the commits that the workspace builds on. */
export async function destinationOf(registry: Registry, workspace: Workspace, request: Request): Promise<Destination> {
  const { store, layout, project, state, subject } = workspace
  const { verb, branch } = request
  const { repository, remote } = project.source
  if (!repository) throw needsProject(verb)
  const host = await project.refresh()
  if (!host.at(`${layout.gitDir}/HEAD`) || !state.head.at(`${layout.gitDir}/HEAD`)) {
    throw new PawlError('refused', `cannot ${verb}: the project and the workspace must both have its Git repository`, {
      hint: remote
        ? prose`bring it back with ${cliIn(subject)`undo`}`
        : prose`run \`git init\` in the project and ${cliIn(subject)`sync`}, or keep the work with ${cliIn(subject)`apply`}`,
    })
  }
  const env = repository.environment(request.callers)
  const git = repository.git(env)
  await checkName(git, branch)
  const found = await (remote
    ? remoteBranch(registry, workspace, remote, branch)
    : localBranch(workspace, git, request))
  const common = commonDirOf(layout.gitDir)
  const required = [state.base, state.head].flatMap((tree) => positionOf(store, tree, layout.gitDir).commit ?? [])
  const gitDir = pathOf(project.locate(layout), common)
  const receiver = { store, env: project.gitEnvironment, gitDir, host: host.subtree(common) }
  await transferObjects(receiver, state.head.subtree(common), { required, optional: [] })
  for (const commit of new Set(required)) await found.checkSize?.(commit)
  return { ...found, branch, git, env }
}

/** The commits that the workspace has made for a branch. */
export function ownCommits({ log }: Workspace, branch: string): { seq: number; id: string }[] {
  return log.ofType('ended').flatMap(({ seq, commit }) => (commit?.branch === branch ? { seq, id: commit.id } : []))
}

export function notOwnBranch({ subject }: Workspace, branch: string, isPushed: boolean): PawlError {
  const choose = prose`choose another with ${cliOption('--branch NAME', '`branch: NAME`')}`
  return new PawlError('refused', `cannot commit: branch ${branch} has commits that this workspace did not make`, {
    hint: isPushed ? prose`${choose}, or take them in with ${cliIn(subject)`sync --branch ${branch}`}` : choose,
  })
}

async function checkName(git: Git, branch: string): Promise<void> {
  const ref = `refs/heads/${branch}`
  const normal = (await git(['check-ref-format', '--normalize', ref], { accept: [1] })).trim()
  if (branch.startsWith('-') || branch === 'HEAD' || normal !== toBytes(ref))
    throw new PawlError('invalid', `${JSON.stringify(branch)} cannot be the name of a branch`)
}

async function remoteBranch(
  registry: Registry,
  { project }: Workspace,
  remote: Remote,
  branch: string,
): Promise<Branch> {
  const access = await accessFor(registry, project, remote.origin)
  // The daemon's clone has no branch of its own to move, and the server refuses a push that would drop a commit.
  const nothing = async (): Promise<void> => undefined
  return {
    onto: await remote.fetchBranch(access, branch),
    checkReplaceable: nothing,
    checkSize: (commit) => remote.checkSize(commit),
    move: nothing,
    push: (commit) =>
      remote.push(access, branch, commit).catch((cause: Error) => {
        throw new PawlError(
          cause instanceof PawlError ? cause.code : 'refused',
          `cannot push to ${branch}: ${cause.message}`,
          {
            hint: 'the workspace still has all its work, so commit again when that is settled',
          },
        )
      }),
  }
}

async function localBranch(workspace: Workspace, git: Git, { verb, branch, fetches }: Request): Promise<Branch> {
  const ref = `refs/heads/${branch}`
  if (verb === 'commit') await checkNotCheckedOut(git, branch)
  const commitAt = async (name: string): Promise<string> =>
    (await git(['rev-parse', '--quiet', '--verify', name], { accept: [1] })).trim()
  const remote = await remoteFor(git, branch)
  const tracking = `refs/remotes/${remote}/${branch}`
  // If the remote cannot be reached, the commit is still made, and the push then says why it fails.
  const isThere = fetches ? await fetchBranch(git, remote, ref, tracking).catch(() => true) : true
  const [tip, pushed] = [await commitAt(ref), isThere ? await commitAt(tracking) : '']
  const isAhead = tip && pushed && tip !== pushed && (await isAncestor(git, pushed, tip))
  return {
    onto: isAhead ? tip : pushed || undefined,
    unpushed: isAhead ? tip : undefined,
    async checkReplaceable(commit) {
      const isOwn = ownCommits(workspace, branch).some(({ id }) => id === tip)
      if (tip && !isOwn && !(await isAncestor(git, tip, commit))) throw notOwnBranch(workspace, branch, false)
    },
    async move(commit) {
      await git(['update-ref', '--create-reflog', '-m', `pawl commit from ${workspace.name}`, ref, commit, tip])
    },
    async push() {
      await git(['push', '--', remote, `${ref}:${ref}`], { hooks: true }).catch((cause: Error) => {
        throw new PawlError('refused', `committed to ${branch}, but ${cause.message}`, {
          hint: `push it yourself with \`git push ${remote} ${branch}\``,
          cause,
        })
      })
    },
  }
}

async function checkNotCheckedOut(git: Git, branch: string): Promise<void> {
  if (!linesOf(await git(['worktree', 'list', '--porcelain'])).includes(toBytes(`branch refs/heads/${branch}`))) return
  throw new PawlError(
    'refused',
    `cannot commit: branch ${branch} is checked out, and its files would not move with it`,
    {
      hint: prose`choose another with ${cliOption('--branch NAME', '`branch: NAME`')}, or use ${cli`apply`}`,
    },
  )
}

async function remoteFor(git: Git, branch: string): Promise<string> {
  const setting = async (key: string): Promise<string> => (await git(['config', key], { accept: [1] })).trim()
  const remotes = linesOf(await git(['remote']))
  const named = (await setting(`branch.${branch}.remote`)) || (await setting('remote.pushDefault'))
  return toText(named || (remotes.length === 1 ? remotes[0] : undefined) || 'origin')
}

/** Returns whether the remote has the branch. */
async function fetchBranch(git: Git, remote: string, ref: string, tracking: string): Promise<boolean> {
  const listed = linesOf(await git(['ls-remote', '--', remote, ref], { hooks: true }))
  if (!listed.some((line) => line.endsWith(toBytes(`\t${ref}`)))) return false
  const options = ['--quiet', '--no-tags', '--no-write-fetch-head', '--no-recurse-submodules', '--no-auto-gc']
  await git(['fetch', ...options, '--', remote, `+${ref}:${tracking}`], { hooks: true })
  return true
}
