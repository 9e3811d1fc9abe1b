import { FILES_ONLY, WHOLE_MACHINE } from '../engines/index.ts'
import { type Ended, hasExpired, type Logged, only, type Remembered } from '../evidence/index.ts'
import type { State, Tips } from '../graph/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { checkName } from '../model/names.ts'
import type { Named } from '../protocol/api.ts'
import { type Caller, type Locked, parentFor, record, Transaction, type Workspace } from '../workspace/index.ts'
import { unstoredNotices } from './capture/unstored.ts'
import { captureChanges } from './lifecycle.ts'
import { saveNow, saveVm } from './vm/save.ts'

export interface Checkpoint extends State {
  step: number
  /** The checkpoint's nodes in the history graph. */
  tips: Tips
  ended: Logged<Ended>
  memory: Logged<Remembered> | undefined
}

export function openCheckpoint({ log, store, positions, subject }: Workspace, reference: string): Checkpoint {
  const step = log.resolve(reference)
  const events = log.ofStep(step)
  const [ended] = only(events, 'ended')
  if (!ended) {
    throw new PawlError('refused', `step ${step} is still running, so it has no checkpoint yet`, {
      hint: prose`name the present state with ${cliIn(subject)`checkpoint NAME`}`,
    })
  }
  if (hasExpired(events)) {
    throw new PawlError('expired', `checkpoint ${step} has expired`, {
      hint: 'a named checkpoint never does, and `keep:` in pawl.yaml sets how long the others last',
    })
  }
  return {
    step,
    tips: positions.tips(step),
    ended,
    memory: only(events, 'remembered')[0],
    base: store.tree(ended.base),
    head: store.tree(ended.head),
  }
}

/** Returns a checkpoint of the current state: the latest step's if nothing has changed since, or else a new step's. */
export async function presentCheckpoint(workspace: Locked, caller: Caller): Promise<Checkpoint> {
  await captureChanges(workspace, { full: true })
  const transaction = new Transaction(workspace)
  const step = presentStep(workspace, caller, transaction, 0)
  if (!transaction.isEmpty) transaction.commit()
  // The ancestry can have moved without the files, as by a sync that found nothing new.
  return { ...openCheckpoint(workspace, String(step)), ...workspace.state, tips: workspace.tips }
}

/** Logs a step that only marks a moment to go back to, such as `before KEY`, and returns its number. */
export async function markMoment(workspace: Locked, caller: Caller, words: string[]): Promise<number> {
  await captureChanges(workspace)
  const transaction = new Transaction(workspace)
  const step = transaction.start('checkpoint', caller, { command: words, parent: parentFor(workspace, caller) })
  transaction.end(step)
  transaction.commit()
  return step
}

function presentStep(
  { log, state, store }: Workspace,
  caller: Caller,
  transaction: Transaction,
  least: number,
): number {
  const events = log.ofStep(log.lastStep)
  const [ended] = only(events, 'ended')
  const holds = (id: string, tree: State['head']): boolean => id === tree.id || store.tree(id).digest === tree.digest
  if (
    ended &&
    ended.step >= least &&
    !hasExpired(events) &&
    // A checkpoint with a guest's memory cannot stand for the present, because the memory has changed since.
    only(events, 'remembered').length === 0 &&
    holds(ended.head, state.head) &&
    holds(ended.base, state.base)
  )
    return ended.step
  const step = transaction.start('checkpoint', caller)
  transaction.end(step)
  return step
}

/**
 * Names a checkpoint of the current state, including a virtual machine's memory. A name that is in use is moved to it.
 */
export async function nameCheckpoint(workspace: Locked, caller: Caller, name: string): Promise<Named> {
  checkName('checkpoint', name)
  await captureChanges(workspace, { full: true })
  const { log } = workspace
  const previous = log.names().get(name)
  if (
    caller.role === 'agent' &&
    previous !== undefined &&
    log.ofType('named').findLast((event) => event.name === name)?.by !== caller.actor
  )
    throw new PawlError(
      'forbidden',
      `the user gave the name ${name} to step ${previous}, and an agent cannot move it`,
      { hint: 'choose another name' },
    )
  const saved = await saveNow(workspace, caller)
  const remembered = saved && (await saveVm(workspace, caller, saved))
  const transaction = remembered?.transaction ?? new Transaction(workspace)
  const step = remembered?.step ?? presentStep(workspace, caller, transaction, 1)
  transaction.add(step, { type: 'named', name, by: caller.actor })
  transaction.commit()
  const preserved = saved ? WHOLE_MACHINE : FILES_ONLY
  return {
    name,
    step,
    previous: previous === step ? undefined : previous,
    preserved,
    pausedMs: saved?.pausedMs,
    notices: unstoredNotices(workspace),
  }
}

/** Removes a checkpoint's name. The checkpoint itself stays until it expires. */
export function unnameCheckpoint(workspace: Workspace, name: string): Named {
  checkName('checkpoint', name)
  const step = workspace.log.resolve(name)
  record(workspace, step, { type: 'named', name, removed: true })
  return { name, step }
}
