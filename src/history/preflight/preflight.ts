// Finds what an apply would run into. It makes a dry run of the real apply, so that the two cannot disagree.
import { shown } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { withoutAsides } from '../../model/hints.ts'
import { isWithin, readable } from '../../model/paths.ts'
import { sourceOf, worded } from '../../model/wording.ts'
import type { Preflight } from '../../protocol/preflight.ts'
import { adoptLayoutAndCapture } from '../../runtime/index.ts'
import type { Conflict } from '../../tree/merge-types.ts'
import { type Caller, type Locked, refreshBase } from '../../workspace/index.ts'
import { applyPending, type Findings } from '../apply/apply.ts'
import { rejectionOf } from '../approvals.ts'
import { shortName } from '../branches/sides.ts'
import { markedFiles } from '../markers.ts'
import { hostState } from '../merging.ts'
import { conflictsWith } from './conflicts.ts'
import { isOperationState } from './git-review.ts'

export async function preflight(workspace: Locked, caller: Caller): Promise<Preflight> {
  const found: Findings = { heldBack: [], notices: [] }
  const error = workspace.project.source.writer && (await rehearse(workspace, caller, found))
  const { layout, state } = workspace
  const { heldBack, notices, stopped } = found
  const kinds = new Map<string, 'host' | 'markers'>()
  for (const { key } of [...(found.conflicts ?? []), ...(await heldConflicts(workspace, found))])
    kinds.set(shown(layout, key), 'host')
  for (const { key } of markedFiles(workspace, 'apply', state.base, state.head))
    kinds.set(shown(layout, key), 'markers')
  const rebase = stopped?.paths.length
    ? { branch: shortName(stopped.branch), paths: stopped.paths.map(readable) }
    : undefined
  const isExplained =
    rebase || (error?.code === 'conflict' && error.paths?.length && error.paths.every((path) => kinds.has(path)))
  return {
    rejection: rejectionOf(workspace),
    conflicts: [...kinds].sort(([a], [b]) => (a < b ? -1 : 1)).map(([path, kind]) => ({ path, kind })),
    rebase,
    refusal:
      error && !isExplained
        ? worded({
            code: error.code,
            message: withoutAsides(sourceOf(error, 'message')),
            hint: sourceOf(error, 'hint'),
          })
        : undefined,
    // The refusal already tells of an unfinished rebase.
    heldBack: error ? heldBack.filter(({ path }) => !isOperationState(path)) : heldBack,
    notices,
  }
}

/** Makes the dry run, and returns its refusal if there is one. A rejection is passed over, to see what lies behind it. */
async function rehearse(workspace: Locked, caller: Caller, found: Findings): Promise<PawlError | undefined> {
  try {
    await adoptLayoutAndCapture(workspace)
    await workspace.project.writing.run(() => {
      refreshBase(workspace)
      return applyPending(workspace, caller, { dryRun: true }, found)
    })
    return undefined
  } catch (error) {
    if (error instanceof PawlError && ['refused', 'conflict'].includes(error.code)) return error
    throw error
  }
}

/** The conflicts of held-back changes. A plain apply does not meet them, but one that names their paths would. */
async function heldConflicts(workspace: Locked, { heldBack }: Findings): Promise<Conflict[]> {
  const paths = heldBack.flatMap(({ path, closed }) => (closed ? [] : path))
  if (paths.length === 0) return []
  return conflictsWith(workspace, await hostState(workspace)).filter(({ key }) =>
    paths.some((path) => isWithin(shown(workspace.layout, key), path)),
  )
}
