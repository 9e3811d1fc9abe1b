// Removing a workspace: when that is refused, and what is stored first.

import { shown } from '../../evidence/index.ts'
import { PawlError, toPawlError } from '../../model/errors.ts'
import { foldPaths } from '../../model/fold.ts'
import { cli, cliIn, joinHints, prose } from '../../model/hints.ts'
import { isWithin } from '../../model/paths.ts'
import { abridge, count } from '../../model/units.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Removal } from '../../protocol/record.ts'
import { rootOf } from '../../review/index.ts'
import {
  captureChanges,
  describeUnstored,
  discardWorkingCopy,
  killProcesses,
  listUnstored,
  lossNotices,
  reconnect,
  retire,
  unstoredHint,
  unstoredIn,
} from '../../runtime/index.ts'
import { logError, logFault, usingReserve } from '../../store/index.ts'
import { pathOf } from '../../tree/layout.ts'
import {
  type Caller,
  type KeptOnRemoval,
  type Locked,
  type Registry,
  saveSummary,
  type Workspace,
} from '../../workspace/index.ts'
import { noteGarbage } from '../gc/schedule.ts'
import { unsavedWork } from './unsaved.ts'

export interface RemoveOptions {
  /** Remove it even if it has work that exists nowhere else. */
  force?: boolean | undefined
  keep: KeptOnRemoval
}

const PAWL: Caller = { actor: 'pawl', trigger: 'removal', role: 'admin' }

/** The workspaces that are being removed. Two removals at once must not each count on the other's copy of some work. */
const leaving = new WeakSet<Workspace>()

export function removeWorkspace(registry: Registry, workspace: Locked, options: RemoveOptions): Promise<Removal> {
  if (options.force) leaving.add(workspace)
  return checkAndRemove(registry, workspace, options).finally(() => leaving.delete(workspace))
}

async function checkAndRemove(registry: Registry, workspace: Locked, { force, keep }: RemoveOptions): Promise<Removal> {
  if (!force) {
    await captureChanges(workspace, { full: true })
    leaving.add(workspace)
    const staying = registry.all(workspace.project).filter((other) => !leaving.has(other))
    checkNoEffectRuns(workspace)
    if (!workspace.project.source.sharedKey) await checkNoneUnsettled(registry, workspace, staying)
    checkAllStored(workspace)
    await checkNoneUnsaved(registry, workspace, staying)
  }
  const notices = keep === 'nothing' ? [] : await closeRecord(workspace, keep)
  if (keep === 'files') notices.push(...lossNotices(workspace))
  await usingReserve(workspace.store.home, () => retire(registry, workspace, keep))
  if (keep !== 'files') noteGarbage(registry.store)
  return { undoableUntil: registry.removed.get(workspace.id)?.info.undoableUntil, notices }
}

/**
 * Ends the workspace's processes, and stores its last writes, its output and its review summary. Removal is also the
 * way out of a full disk or a damaged store, so a failure here does not stop it.
 */
async function closeRecord(workspace: Locked, keep: KeptOnRemoval): Promise<Notice[]> {
  const notices: Notice[] = []
  try {
    // A supervisor that does not answer is ended during the first try. The second reads its files with a new one.
    await storeLastWrites(workspace).catch((error) => {
      logFault('could not store the last writes at the first try', error, workspace)
      return storeLastWrites(workspace)
    })
  } catch (error) {
    const message = `the last writes in ${workspace.name} could not be stored, and will not come back: ${toPawlError(error).message}`
    if (keep === 'files') notices.push({ code: 'data-dropped', message })
    else logError('could not store the last writes', error, workspace)
  }
  try {
    saveSummary(workspace, await workspace.reviewSummary(PAWL))
  } catch (error) {
    logError('could not save the review summary', error, workspace)
  }
  return notices
}

async function storeLastWrites(workspace: Locked): Promise<void> {
  const workingCopy = await reconnect(workspace)
  // A guest stored all its files before it hibernated.
  if (workingCopy?.instance.isHibernated) await discardWorkingCopy(workspace)
  else if (workingCopy && !workingCopy.idle) await killProcesses(workspace, undefined)
  await captureChanges(workspace, { full: true })
}

function checkAllStored(workspace: Workspace): void {
  if (unstoredIn(workspace).length === 0) return
  const { name } = workspace
  throw new PawlError('refused', `the workspace ${name} has the only copy of ${listUnstored(workspace)}`, {
    hint: prose`${unstoredHint(workspace)}; ${cli`rm ${name} --force`} drops that for good too`,
    paths: describeUnstored(workspace).map(({ path }) => path),
  })
}

async function checkNoneUnsaved(registry: Registry, workspace: Locked, others: Workspace[]): Promise<void> {
  const { name, layout, ownership, seesHost, project } = workspace
  const { changes, refs } = await unsavedWork(workspace, others)
  if (changes.length + refs.length === 0) return
  const paths = changes.map(({ key }) => shown(layout, key))
  const what =
    paths.length > 0
      ? `${count(paths.length, 'pending change')} that nothing else has: ${foldPaths(paths, 5).join(', ')}`
      : `Git refs that are not applied: ${abridge(refs)}`
  const outside = changes.filter(({ key }) => !isWithin(pathOf(layout, key), layout.project))
  const parent = ownership.forkedFrom && registry.has(ownership.forkedFrom.id) && registry.get(ownership.forkedFrom.id)
  const ways = [
    parent && cliIn({ workspace: parent.name })`merge ${name}`,
    project.source.writer && outside.length < changes.length + refs.length && cli`apply`,
    project.source.remote && outside.length < changes.length + refs.length && cli`commit --push`,
    seesHost && outside.length > 0 && cli`apply PATH`,
    (!project.source.writer || (!seesHost && outside.length > 0)) && cli`export FILE`,
  ]
  throw new PawlError('refused', `the workspace ${name} has ${what}`, {
    hint: prose`keep them with ${joinHints(ways, ' or ')}, or drop them with ${cli`rm ${name} --force`}`,
    paths,
  })
}

/**
 * Refuses while a side effect runs. Removal would cut it off, and somebody would have to find out whether it happened.
 */
function checkNoEffectRuns({ name, subject, workingState, log }: Workspace): void {
  for (const step of workingState.open) {
    const key = log.started(step)?.once
    if (key === undefined) continue
    throw new PawlError('refused', `the workspace ${name} is running the effect ${key}`, {
      hint: prose`wait for it with ${cliIn(subject)`wait ${step}`}, or cut it off with ${cli`rm ${name} --force`}`,
    })
  }
}

/**
 * Refuses if removal would lose the record of an unsettled side effect. With no project, the ledger is deleted with the
 * last of the workspaces that share it.
 */
async function checkNoneUnsettled({ control }: Registry, workspace: Workspace, others: Workspace[]): Promise<void> {
  const { name, subject, family } = workspace
  const [row] = await control.ledger.list(rootOf(workspace), 'unsettled')
  if (!row || others.some((other) => other.family === family)) return
  throw new PawlError('refused', `the workspace ${name} has the only record of the unsettled effect ${row.key}`, {
    hint: prose`see it with ${cliIn(subject)`once --list`}, or drop it with ${cli`rm ${name} --force`}`,
  })
}
