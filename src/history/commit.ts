import { isConcealed, sparingClosed } from '../access/index.ts'
import { shown } from '../evidence/index.ts'
import { type Git, linesOf, makeCommit } from '../git/index.ts'
import { noticeOf, PawlError } from '../model/errors.ts'
import { cli, cliIn, cliOption, prose } from '../model/hints.ts'
import { count } from '../model/units.ts'
import { sourceOf, worded } from '../model/wording.ts'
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
import { graft, revertKeys } from '../tree/draft.ts'
import { isInGit } from '../tree/git/directory.ts'
import { positionOf } from '../tree/git/refs.ts'
import { OUTSIDE } from '../tree/layout.ts'
import { same } from '../tree/tree.ts'
import {
  beforeUncommittedWork,
  type Caller,
  type Locked,
  type Registry,
  saveSummary,
  Transaction,
  type Workspace,
} from '../workspace/index.ts'
import { withoutAutorun } from './apply/autorun/hold.ts'
import { checkNoOperation } from './apply/host-merge.ts'
import { type Conditions, insistOnReview } from './approvals.ts'
import { identityVariables } from './delivery/author.ts'
import { type Destination, destinationOf } from './delivery/destination.ts'
import { followPush } from './delivery/move-head.ts'
import { planTakeIn, takeIn } from './delivery/take-in.ts'
import { checkNoMarkers } from './markers.ts'
import { readStep } from './merging.ts'
import { withTrailers } from './trailers.ts'

export interface CommitOptions extends Conditions {
  message?: string | undefined
  branch?: string | undefined
  push?: boolean | undefined
  /** As in `NAME <ADDRESS>`. */
  author?: string | undefined
  env?: Record<string, string> | undefined
}

/** Commits to a branch of the real repository, and leaves its work tree, index and HEAD alone. */
export async function commit(
  registry: Registry,
  workspace: Locked,
  caller: Caller,
  options: CommitOptions,
): Promise<Committed> {
  const { project, name } = workspace
  const { branch = `pawl/${name}`, push = false } = options
  if (project.source.remote && !push)
    throw new PawlError('refused', 'cannot commit: the workspace comes from a Git URL, so only a push keeps a commit', {
      hint: prose`add ${cliOption('--push', '`push: true`')}`,
    })
  const callers = caller.host ?? options.env ?? process.env
  const identity = identityVariables(options.author, project.source.remote !== undefined)
  await adoptLayoutAndCapture(workspace, { full: true })
  const found = await destinationOf(registry, workspace, { verb: 'commit', branch, callers, fetches: push })
  const destination = { ...found, env: { ...found.env, ...identity } }
  const taking = await planTakeIn(workspace, destination, 'refuse')
  if (!taking) return commitTo(workspace, caller, destination, options)

  // The conditions must hold for what is committed, which has the others' changes. They are checked before too, so that
  // a commit that would be refused anyway changes nothing.
  insistOnReview(workspace, 'commit', options)
  requiredChecks(workspace, 'commit', (await workspace.reviewSummary(caller)).checks, options.require ?? [])
  const { notices } = await takeIn(workspace, caller, taking, { verb: 'commit', markers: false })
  const made = await commitTo(workspace, caller, destination, options).catch((error) => {
    if (!(error instanceof PawlError)) throw error
    const [message, hint] = [sourceOf(error, 'message'), sourceOf(error, 'hint')]
    throw new PawlError(error.code, prose`took in new commits from ${branch}, and then: ${message}`, {
      hint,
      paths: error.paths,
    })
  })
  return { ...made, notices: [...notices, ...made.notices] }
}

async function commitTo(
  workspace: Locked,
  caller: Caller,
  destination: Destination,
  options: CommitOptions,
): Promise<Committed> {
  const { git, env, branch, onto } = destination
  const start = beforeUncommittedWork(workspace)
  const standing = await workspace.reviewSummary(caller, start)
  const notices = insistOnReview(workspace, 'commit', options)
  const { require = [] } = options
  const checks = requiredChecks(workspace, 'commit', standing.checks, require)
  notices.push(...unstoredNotices(workspace))
  const { store, layout, name, project } = workspace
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
  const { message = `Changes from workspace ${name}` } = options
  checkNoOperation(workspace, 'commit', head, 'the workspace', [base, head], { mayCarryOn: false })
  const origin = sparingClosed(workspace, base, start)
  checkNoSuspects(workspace, 'commit', origin, head)
  checkNoMarkers(workspace, 'commit', origin, head)
  await checkNotesAccepted(workspace)
  if (standing.imported) await checkHistoryKnown(workspace, git)
  const made = await makeCommit({
    store,
    layout: project.locate(layout),
    onto,
    takenIn: workspace.log.ofType('took-in').at(-1)?.to,
    isLeftOut: (key) => isConcealed(workspace, key) || unaccepted.some((note) => note.key === key),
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
  if (!made.commit) {
    const commit = options.push ? destination.unpushed : undefined
    if (commit) await destination.push(commit)
    return { branch, commit, mixed, notices }
  }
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
  // What would run by itself depends on the host's settings, which say nothing about a Git URL's other checkouts.
  const { heldBack } = project.source.writer
    ? await withoutAutorun(workspace, [base, graft(head, base, [OUTSIDE])], [], env)
    : { heldBack: [] }
  const risky = heldBack.map(({ key }) => key).filter((key) => !isInGit(key) && !made.ignored.includes(key))
  if (risky.length > 0)
    notices.push(
      worded({
        code: 'risky-change',
        message: `the commit changes ${listed(workspace, risky)}, which apply would hold back`,
        hint: prose`read that with ${cliIn(workspace.subject)`diff`} before you check the branch out`,
      }),
    )

  await destination.checkReplaceable(id)
  const leftOut = new Set(made.ignored.map((key) => shown(layout, key)))
  const ignored = standing.changes.filter(({ path }) => leftOut.has(path)).length
  saveSummary(workspace, {
    ...standing,
    commit: { ...made.commit, lacks: made.unlike.map((key) => shown(layout, key)), ignored },
  })
  await destination.move(id)
  const transaction = new Transaction(workspace)
  const step = transaction.start('commit', caller)
  transaction.end(step, { commit: { branch, id } })
  transaction.commit()
  if (options.push) await destination.push(id)
  // In a local project HEAD stays, because `apply` would move the user's branch with it.
  if (project.source.remote)
    notices.push(
      ...(await followPush(workspace, caller, git, id).catch((error) => [noticeOf(error, 'pushed, and then: ')])),
    )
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
