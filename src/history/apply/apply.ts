import { absenceIn } from '../../access/index.ts'
import { describe, differVisibly, shown } from '../../evidence/index.ts'
import { projectOf } from '../../graph/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, cliOption, type Hint, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { CONTESTED } from '../../model/metadata.ts'
import { isWithin } from '../../model/paths.ts'
import { count } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Applied, HunkChoice, Notice } from '../../protocol/api.ts'
import { insistOnChecks, keepAppliedRemovals, requiredChecks } from '../../review/index.ts'
import {
  adoptLayoutAndCapture,
  checkNoneTorn,
  checkNoSuspects,
  discardWorkingCopy,
  listed,
  selectKeys,
} from '../../runtime/index.ts'
import { needsProject, withinDefaultAcls } from '../../sources/index.ts'
import { anyChange, listChanges } from '../../tree/changes.ts'
import { graft } from '../../tree/draft.ts'
import { positionOf } from '../../tree/git/refs.ts'
import { markIgnored } from '../../tree/ignore.ts'
import { isOutside, OUTSIDE, pathOf } from '../../tree/layout.ts'
import type { Merged } from '../../tree/merge.ts'
import type { Conflict } from '../../tree/merge-types.ts'
import type { HeldBack } from '../../tree/offer.ts'
import { withoutReads } from '../../tree/sqlite/reads.ts'
import { same, type Tree } from '../../tree/tree.ts'
import {
  type Ancestry,
  type Caller,
  type Locked,
  refreshBase,
  Transaction,
  type Workspace,
} from '../../workspace/index.ts'
import { type Conditions, insistOnReview } from '../approvals.ts'
import { checkNoContestedOperation, overridingOperations } from '../branches/contested-operation.ts'
import { droppedOnHost, unstagedOnHost } from '../branches/dropped.ts'
import { deliverBranches, hostOnOwnBranch } from '../branches/other-branch.ts'
import { rebaseBranches, type Stopped, stoppedError } from '../branches/rebase.ts'
import { catchUpBase } from '../branches/relation.ts'
import { withObjectsFrom } from '../branches/sides.ts'
import { checkNoneTakenBack } from '../branches/taken-back.ts'
import { pickedKeys, pickHunks } from '../hunks/pick.ts'
import { checkNoMarkers } from '../markers.ts'
import {
  checkNoBlockedCheckout,
  conflictError,
  hostSide,
  hostState,
  parkedNotices,
  readStep,
  whyApart,
} from '../merging.ts'
import { checkNoOperation, checkNoStackOutside, lookAtHost, mergeOntoHost, writeHost } from './host-merge.ts'
import { sparingFilesInUse } from './in-use.ts'
import { sparingLogins } from './logins.ts'
import { checkMerged, offerPending } from './offer.ts'
import { temporaryFileNotices } from './temporary-files.ts'

export interface ApplyOptions extends Conditions {
  paths?: string[] | undefined
  /** Applies only these hunks. A file that is held back must still be among `paths`. */
  hunks?: HunkChoice[] | undefined
  dryRun?: boolean | undefined
  force?: boolean | undefined
  /** The step that this apply belongs to. Undoing that step undoes the apply too. */
  parent?: number | undefined
}

/** What an apply has found so far. The caller passes it in, and so still has it if the apply refuses. */
export interface Findings extends Pick<Applied, 'heldBack' | 'notices'> {
  conflicts?: Conflict[]
  /** The rebase of the workspace's commits, if Git could not finish it. */
  stopped?: Stopped
}

/** Merges the workspace's pending changes, or those at `options.paths`, into the host's files. */
export async function apply(workspace: Locked, caller: Caller, options: ApplyOptions): Promise<Applied> {
  if (!workspace.project.source.writer) throw needsProject('apply', workspace.project.source)
  await adoptLayoutAndCapture(workspace, { full: true })
  return workspace.project.writing.run(() => {
    refreshBase(workspace)
    const notices = insistOnReview(workspace, 'apply', options)
    return applyPending(workspace, caller, options, { heldBack: [], notices })
  })
}

/** Call while holding `Project.writing`, because another workspace's apply can change what is pending in this one. */
export async function applyPending(
  workspace: Locked,
  caller: Caller,
  options: ApplyOptions,
  found: Findings,
): Promise<Applied> {
  const { heldBack, notices } = found
  const { require = [] } = options
  const known = require.length > 0 ? (await workspace.reviewSummary(caller)).checks : []
  const required = requiredChecks(workspace, 'apply', known, require)
  const { store, layout, subject } = workspace
  const hasMoved = workspace.state.base.digest !== workspace.state.head.digest
  const relation = hasMoved ? await catchUpBase(workspace, await hostState(workspace)) : 'in-step'
  const { base, head } = workspace.state
  const named = selectKeys(workspace, options.paths ?? [], [base, head])
  checkNoneTorn(workspace, named, base, head)
  if (named.some(isOutside) && !workspace.seesHost) {
    const message = "outside the project, and in a `skip:` directory, a virtual machine's files are not the host's"
    throw new PawlError('refused', message, { hint: copyOut(workspace) })
  }
  if (named.some(isOutside) && (caller.role !== 'admin' || caller.isScoped))
    throw new PawlError('forbidden', 'only an admin can apply to a path outside the project')
  const env = caller.host ?? process.env
  const { hunks, paths = [], state } = options
  const picked = hunks && pickHunks(workspace, 'apply', { hunks, paths, state })
  const isPartial = named.length > 0 || picked !== undefined
  const offer = await offerPending(workspace, named, env, picked)
  notices.push(...offer.notices)
  if (!isPartial && !workspace.log.started(options.parent ?? 0)?.session) notices.push(...leftOutside(workspace))
  if (!isPartial && options.parent === undefined) notices.push(...temporaryFileNotices(workspace, options))
  heldBack.push(...showHeldBack(workspace, offer.heldBack))
  const nothing = { changes: [], git: [], heldBack, notices }
  if (!hasChanges(workspace, offer.tree) && required.length === 0) return nothing

  const host = await lookAtHost(workspace, base, offer.tree)
  const merge = (tree: Tree, from = base): Merged =>
    mergeOntoHost(workspace, from, host, tree, {
      host: hostSide(workspace, 'ours'),
      renames: true,
      prefer: options.force ? 'theirs' : 'ours',
    })
  const delivery =
    relation === 'other-branch'
      ? await deliverBranches(workspace, host, offer, picked ? pickedKeys(picked) : named)
      : undefined
  heldBack.push(...showHeldBack(workspace, delivery?.heldBack ?? []))
  notices.push(...(delivery?.notices ?? []))
  const logins = sparingLogins(
    workspace,
    { base, host, offered: delivery?.offered ?? offer.tree },
    (tree) => merge(tree).tree,
  )
  const spared = sparingFilesInUse(workspace, { base, host, offered: logins.tree })
  heldBack.push(...showHeldBack(workspace, [...logins.heldBack, ...spared.heldBack]))
  const offered = spared.tree
  if (!hasChanges(workspace, offered)) {
    insistOnChecks(workspace, 'apply', required, { offered, onto: host, result: host })
    return nothing
  }
  if (!options.force) checkNoSuspects(workspace, 'apply', base, offered, '; or take them as they are with --force')
  // One hunk may have only the end of a marked conflict, so it is the whole file that is searched.
  const divided = picked?.partly.flatMap(({ key }) => (same(base.at(key), offered.at(key)) ? [] : key)) ?? []
  if (!options.force) checkNoMarkers(workspace, 'apply', base, graft(offered, head, divided))

  checkNoOperation(workspace, 'apply', head, 'the workspace', [base, offered])
  checkNoOperation(workspace, 'apply', host, 'the host', [base, offered])
  const given = { base, ours: offered, theirs: host }
  checkNoBlockedCheckout(workspace, 'apply', given)
  if (!options.force) checkNoContestedOperation(workspace, 'apply', given)
  await checkNoneTakenBack(workspace, 'apply', given)
  const settled = await rebaseBranches(workspace, overridingOperations(workspace, given), options.force)
  if ('failure' in settled) {
    found.stopped = settled
    throw stoppedError(workspace, 'apply', settled)
  }
  const { sides } = settled
  const isInProject = graft(offered, base, [OUTSIDE]).digest !== base.digest
  const apart = isInProject && !delivery && whyApart(workspace, sides)
  if (apart) {
    throw new PawlError('refused', prose`cannot apply: ${apart}.${NOTHING_CHANGED}`, {
      hint: prose`put the host back where it was, or bring its state into the workspace with ${cliIn(subject)`sync`}`,
    })
  }
  const merged = merge(sides.ours, sides.base)
  const conflicts = [...merged.conflicts, ...contested(base, offered)]
  checkNoStackOutside(workspace, conflicts, [base, offered])
  if (conflicts.length > 0 && !options.force) {
    found.conflicts = conflicts
    const remedy = conflicts.every(({ key }) => isOutside(key))
      ? prose`keep the host's version with ${cliIn(subject)`discard PATH`}`
      : prose`resolve it in the workspace with ${cliIn(subject)`sync --markers`}`
    const hint = prose`${remedy}, name the paths to apply, or let the workspace win with ${cliOption('--force', '`force: true`')}`
    const isAbsent = absenceIn(workspace)
    const wasUnseen = conflicts.every(({ key }) => isAbsent(pathOf(layout, key)))
    const why = wasUnseen
      ? 'already on the host, where the workspace was not shown it'
      : 'also changed outside the workspace'
    throw conflictError(workspace, 'apply', conflicts, why, hint)
  }
  await checkMerged(workspace, { host, offered, merged: merged.tree }, named, env)
  const next = delivery ? graft(delivery.base, offered, [OUTSIDE]) : offered
  if (delivery && required.length > 0) {
    // The checks are about the branch that is delivered, and not about the one that the host has checked out.
    const onto = graft(await hostOnOwnBranch(workspace, host), host, [OUTSIDE])
    const result = mergeOntoHost(workspace, base, onto, next, { renames: true }).tree
    insistOnChecks(workspace, 'apply', required, { offered: next, onto, result })
  } else insistOnChecks(workspace, 'apply', required, { offered, onto: host, result: merged.tree })
  const written = withinDefaultAcls(layout, host, merged.tree)
  const source = withObjectsFrom(workspace, head, sides.ours)
  notices.push(
    ...settled.notices,
    ...parkedNotices(merged.parked),
    ...(await droppedOnHost(workspace, [host, written], source)),
    ...(await unstagedOnHost(workspace, [host, written], source)),
  )
  if (options.dryRun) {
    const { changes, git } = describe(store, layout, host, written)
    return { changes: markIgnored(store, layout, [base, head], changes), git, heldBack, notices }
  }

  const transaction = new Transaction(workspace)
  const number = transaction.start('apply', caller, { parent: options.parent })
  if (delivery) transaction.config.ownBranch = positionOf(store, head, layout.gitDir).branch
  const isWhole = !differVisibly(workspace, projectOf(next), projectOf(head))
  const extent = isWhole ? 'whole' : isPartial || delivery ? 'picked' : 'held-back'
  const ancestry: Ancestry = (branch, applied) => branch.apply(applied, written, extent)
  transaction.change(number, { base: next }, { host: [host, written], ancestry })
  transaction.end(number)
  notices.push(...(await writeHost(workspace, transaction, [host, written], source)))
  keepAppliedRemovals(workspace, base, offered)
  // The working copy's versions of the files applied outside the project would go on hiding the host's own.
  if (!same(base.at(OUTSIDE), offered.at(OUTSIDE)) && (workspace.workingCopy?.idle ?? true))
    await discardWorkingCopy(workspace)
  const step = readStep(workspace, number)
  const changes = markIgnored(store, layout, [base, head], step?.changes ?? [])
  return { step, changes, git: step?.git ?? [], heldBack, notices }
}

function hasChanges({ store, layout, state: { base } }: Workspace, offered: Tree): boolean {
  return anyChange(base, offered, () => true) || describe(store, layout, base, offered).git.length > 0
}

function showHeldBack({ layout }: Workspace, heldBack: HeldBack[]): Applied['heldBack'] {
  return heldBack.map(({ key, reason, isFinal }) => worded({ path: shown(layout, key), reason, closed: isFinal }))
}

function contested(base: Tree, offered: Tree): Conflict[] {
  return listChanges(graft(offered, base, [OUTSIDE]), offered)
    .filter(({ before }) => before?.type === 'file' && before.stamp === CONTESTED)
    .map(({ key, from }) => ({ key: from ?? key }))
}

function copyOut({ subject }: Workspace): Hint {
  return prose`copy one out with ${cliIn(subject)`run -q cat PATH > FILE`}`
}

function leftOutside(workspace: Workspace): Notice[] {
  const { store, state, subject, seesHost, layout, scratch } = workspace
  const { base, head } = state
  const outside = listChanges(base, withoutReads(store, base, scratch.leaveOut(base, graft(base, head, [OUTSIDE]))))
  const skipped = outside.map(({ key }) => key).filter((key) => isWithin(pathOf(layout, key), layout.project))
  if (!seesHost && skipped.length > 0)
    return [
      worded({
        code: 'left-out',
        message: `left out ${listed(workspace, skipped)}: a virtual machine has its own \`skip:\` directories`,
        hint: copyOut(workspace),
      }),
    ]
  const { length } = outside
  if (length === 0 || !seesHost) return []
  return [
    worded({
      code: 'left-out',
      message: `${count(length, 'change')} outside the snapshot left pending`,
      hint: prose`name what you want: ${cliIn(subject)`apply PATH`}`,
    }),
  ]
}
