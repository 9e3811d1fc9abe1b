import { sparingClosed } from '../access/index.ts'
import { shown } from '../evidence/index.ts'
import { type Git, linesOf, makeCommit, transferObjects } from '../git/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, cliIn, cliOption, prose } from '../model/hints.ts'
import { toBytes } from '../model/paths.ts'
import { count } from '../model/units.ts'
import { worded } from '../model/wording.ts'
import type { Committed } from '../protocol/api.ts'
import {
  acceptIt,
  awaitingReview,
  checkRefusal,
  filesReadBy,
  insistOnChecks,
  requiredChecks,
  unacceptedInCommits,
} from '../review/index.ts'
import { adoptLayoutAndCapture, checkNoSuspects, listed, unstoredNotices } from '../runtime/index.ts'
import { needsProject } from '../sources/index.ts'
import { graft, revertKeys } from '../tree/draft.ts'
import { commonDirOf, isInGit } from '../tree/git/directory.ts'
import { positionOf } from '../tree/git/refs.ts'
import { OUTSIDE, pathOf } from '../tree/layout.ts'
import { same } from '../tree/tree.ts'
import {
  beforeUncommittedWork,
  type Caller,
  type Locked,
  saveSummary,
  Transaction,
  type Workspace,
} from '../workspace/index.ts'
import { withoutAutorun } from './apply/autorun/hold.ts'
import { checkNoOperation } from './apply/host-merge.ts'
import { type Conditions, insistOnReview } from './approvals.ts'
import { checkNoMarkers } from './markers.ts'
import { readStep } from './merging.ts'
import { withTrailers } from './trailers.ts'

export interface CommitOptions extends Conditions {
  message?: string | undefined
  branch?: string | undefined
  push?: boolean | undefined
  env?: Record<string, string> | undefined
}

/** Commits to a branch of the real repository, and leaves its work tree, index and HEAD alone. */
export async function commit(workspace: Locked, caller: Caller, options: CommitOptions): Promise<Committed> {
  const { repository } = workspace.project.source
  if (!repository) throw needsProject('commit')
  await adoptLayoutAndCapture(workspace, { full: true })
  const start = beforeUncommittedWork(workspace)
  const standing = await workspace.reviewSummary(caller, start)
  const notices = insistOnReview(workspace, 'commit', options)
  const { require = [] } = options
  const checks = requiredChecks(workspace, 'commit', standing.checks, require)
  notices.push(...unstoredNotices(workspace))
  const host = await workspace.project.refresh()
  const { store, layout, name } = workspace
  const { base } = workspace.state
  const unaccepted = awaitingReview(workspace)
  const head = revertKeys(
    sparingClosed(workspace, base, workspace.state.head),
    base,
    unaccepted.map(({ key }) => key),
  )
  insistOnChecks(workspace, 'commit', checks, { offered: head, onto: base, result: head })
  const left = listed(
    workspace,
    unaccepted.map(({ key }) => key),
  )
  if (left)
    notices.push(
      worded({
        code: 'unreviewed-notes',
        message: `left out memory that nobody has accepted: ${left}`,
        hint: acceptIt(workspace),
      }),
    )
  const { problem } = workspace.log.chain.verify()
  if (problem)
    notices.push(
      worded({
        code: 'damaged',
        message: `the trailers name no check or approval, because ${problem}`,
        hint: prose`see ${cli`fsck`}`,
      }),
    )
  const { branch = `pawl/${name}`, message = `Changes from workspace ${name}` } = options
  const env = caller.host ?? options.env ?? process.env
  const commonDir = commonDirOf(layout.gitDir)
  if (!host.at(`${layout.gitDir}/HEAD`) || !head.at(`${layout.gitDir}/HEAD`)) {
    throw new PawlError('refused', 'cannot commit: the project and the workspace must both have its Git repository', {
      hint: prose`run \`git init\` in the project and ${cliIn(workspace.subject)`sync`}, or keep the work with ${cliIn(workspace.subject)`apply`}`,
    })
  }
  checkNoOperation(workspace, 'commit', head, 'the workspace', [base, head], { mayCarryOn: false })
  const origin = sparingClosed(workspace, base, start)
  checkNoSuspects(workspace, 'commit', origin, head)
  checkNoMarkers(workspace, 'commit', origin, head)
  const git = repository.git(env)
  const ref = `refs/heads/${branch}`
  const tip = await checkBranch(git, branch, ref)

  const required = [base, head].flatMap((tree) => positionOf(store, tree, layout.gitDir).commit ?? [])
  await transferObjects(store, pathOf(layout, commonDir), host.subtree(commonDir), head.subtree(commonDir), {
    required,
    optional: [],
  })
  await checkNotesAccepted(workspace)
  if (standing.imported) await checkHistoryKnown(workspace, git)
  const made = await makeCommit({
    store,
    layout,
    base: origin,
    head,
    message: withTrailers(message, problem ? { ...standing, checks: [], approvals: [] } : standing),
    // The files that were left out above have their own notice.
    checked: filesReadBy(
      workspace,
      standing.checks.flatMap((check) => (check.status === 'fresh' ? check.name : [])),
    ).filter((key) => same(head.at(key), workspace.state.head.at(key))),
    env,
  })
  const mixed = made.mixed.map((key) => shown(layout, key))
  if (!made.commit) return { branch, mixed, notices }
  const { id } = made.commit
  const read = new Set(filesReadBy(workspace, require))
  const lacking = made.unlike.filter((key) => read.has(key))
  if (lacking.length > 0)
    throw checkRefusal(
      'commit',
      `a required check read ${listed(workspace, lacking)}, which the commit would lack or have otherwise`,
      'these are, or have, uncommitted changes of your own: commit or stash them, and run the check again',
    )
  if (made.unlike.length > 0)
    notices.push({
      code: 'checks-differ',
      message: `the checks read what is not in the commit: ${listed(workspace, made.unlike)}`,
      hint: 'these are, or have, uncommitted changes of your own; the report says so',
    })
  const { heldBack } = await withoutAutorun(workspace, [base, graft(head, base, [OUTSIDE])], [], env)
  const risky = heldBack.map(({ key }) => key).filter((key) => !isInGit(key) && !made.ignored.includes(key))
  if (risky.length > 0)
    notices.push(
      worded({
        code: 'risky-change',
        message: `the commit changes ${listed(workspace, risky)}, which apply would hold back`,
        hint: prose`read that with ${cliIn(workspace.subject)`diff`} before you check the branch out`,
      }),
    )

  const earlier = workspace.log
    .ofType('ended')
    .flatMap((event) => (event.commit?.branch === branch ? event.commit.id : []))
  if (tip && !earlier.includes(tip) && (await git(['rev-list', '-1', tip, '--not', id])) !== '') {
    throw new PawlError('refused', `cannot commit: branch ${branch} has commits that this workspace did not make`, {
      hint: prose`choose another with ${cliOption('--branch NAME', '`branch: NAME`')}`,
    })
  }
  const leftOut = new Set(made.ignored.map((key) => shown(layout, key)))
  const ignored = standing.changes.filter(({ path }) => leftOut.has(path)).length
  saveSummary(workspace, {
    ...standing,
    commit: { ...made.commit, lacks: made.unlike.map((key) => shown(layout, key)), ignored },
  })
  await git(['update-ref', '--create-reflog', '-m', `pawl commit from ${name}`, ref, id, tip])
  const transaction = new Transaction(workspace)
  const step = transaction.start('commit', caller)
  transaction.end(step, { commit: { branch, id } })
  transaction.commit()
  if (options.push) await push(git, branch, ref)
  return { step: readStep(workspace, step), branch, commit: id, mixed, notices }
}

/** Refuses if the workspace's own commits hold an unaccepted note, because the new commit builds on them. */
async function checkNotesAccepted(workspace: Workspace): Promise<void> {
  const { store, layout, state } = workspace
  const [origin, parent] = [state.base, state.head].map((tree) => positionOf(store, tree, layout.gitDir).commit)
  const [notes] = (await unacceptedInCommits(workspace, parent && parent !== origin ? [parent] : [])).values()
  if (!notes) return
  const message = `cannot commit: the workspace has committed ${listed(workspace, notes)}, which nobody has accepted`
  throw new PawlError('refused', message, { hint: prose`${acceptIt(workspace)}, or take it out of that commit` })
}

/** Refuses if an imported workspace builds on commits that the host lacks, because no diff or report shows those. */
async function checkHistoryKnown({ store, layout, state, subject }: Workspace, git: Git): Promise<void> {
  const { commit: beneath } = positionOf(store, state.base, layout.gitDir)
  const unknown = beneath ? linesOf(await git(['rev-list', beneath, '--not', '--all'])).length : 0
  if (unknown === 0) return
  throw new PawlError(
    'refused',
    `cannot commit: it was imported, and builds on ${count(unknown, 'commit')} that this repository does not have`,
    {
      hint: prose`fetch ${beneath?.slice(0, 12)} and read it, or take the pending changes alone with ${cliIn(subject)`apply`}`,
    },
  )
}

/** Refuses a branch that has an invalid name or is checked out. Returns its commit, or '' if it does not exist yet. */
async function checkBranch(git: Git, branch: string, ref: string): Promise<string> {
  if (
    branch.startsWith('-') ||
    (await git(['check-ref-format', '--normalize', ref], { accept: [1] })).trim() !== toBytes(ref)
  ) {
    throw new PawlError('invalid', `${JSON.stringify(branch)} cannot be the name of a branch`)
  }
  if (linesOf(await git(['worktree', 'list', '--porcelain'])).includes(toBytes(`branch ${ref}`))) {
    throw new PawlError(
      'refused',
      `cannot commit: branch ${branch} is checked out, and its files would not move with it`,
      {
        hint: prose`choose another with ${cliOption('--branch NAME', '`branch: NAME`')}, or use ${cli`apply`}`,
      },
    )
  }
  return (await git(['rev-parse', '--quiet', '--verify', ref], { accept: [1] })).trim()
}

async function push(git: Git, branch: string, ref: string): Promise<void> {
  const setting = async (key: string): Promise<string> => (await git(['config', key], { accept: [1] })).trim()
  const remotes = linesOf(await git(['remote']))
  const remote =
    (await setting(`branch.${branch}.remote`)) ||
    (await setting('remote.pushDefault')) ||
    (remotes.length === 1 ? remotes[0] : undefined) ||
    'origin'
  try {
    // A workspace's commit replaces its previous one, so the push is forced. The lease protects what others pushed.
    await git(['push', '--force-with-lease', '--force-if-includes', '--', remote, `${ref}:${ref}`], { hooks: true })
  } catch (cause) {
    throw new PawlError('refused', `committed to ${branch}, but ${(cause as Error).message}`, {
      hint: `push it yourself with \`git push ${remote} ${branch}\``,
      cause,
    })
  }
}
