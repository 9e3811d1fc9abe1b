// Runs `setup:` once, or reuses what another workspace of the same owner got from the same commands and files.

import { only } from '../../evidence/index.ts'
import type { State } from '../../graph/index.ts'
import { learnFrom, mergeStates, stepOutput } from '../../history/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, prose } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { commitAndCheckOut, killProcesses, whileHeld } from '../../runtime/index.ts'
import { withProgress } from '../../store/index.ts'
import { anyChange } from '../../tree/changes.ts'
import { sha256 } from '../../tree/content.ts'
import { isOutside } from '../../tree/layout.ts'
import { type Caller, type Locked, Transaction, type Workspace } from '../../workspace/index.ts'
import { DETACHED, startRun } from '../run.ts'
import { stopServices } from '../services.ts'
import { digestIn, digestOnHost, type Inputs, inputsOf } from './inputs.ts'
import { readResult, resultsFor, storeResult } from './results.ts'
import { isReproducible, recipeOf } from './sharing.ts'

const LINES_SHOWN = 12
/** For each workspace, the last base at which the setup's inputs were found unchanged. */
const verified = new WeakMap<Workspace, string>()

/** Runs or reuses `setup:` if it is missing or out of date. `again` always runs it. Takes the workspace's lock. */
export async function ensureSetup(workspace: Workspace, caller: Caller, again: boolean): Promise<Notice[]> {
  const { policy, project, subject } = workspace
  const need = again ? 'first' : policy.setup.length > 0 && (await workspace.withLock('none', () => needOf(workspace)))
  if (!need) return []
  const isBusy = workspace.workingCopy?.steps.commands.some((step) => !isSetupStep(workspace, step))
  if (need === 'stale' && isBusy)
    return [
      worded({
        code: 'setup-outdated',
        message: '`setup:` is out of date, and waits until no command runs',
        hint: prose`run it now with ${cliIn(subject)`setup`}`,
      }),
    ]
  await stopServices(workspace, () => true)
  await workspace.withLock('none', (locked) => endAbandoned(locked))
  const reused = (): Promise<Notice[] | undefined> => workspace.withLock('none', (locked) => reuse(locked, caller))
  const taken = !again && (await reused())
  if (taken) return taken
  // Workspaces with the same recipe queue up, so that the first runs the setup and the others reuse its result. If the
  // last result could not be shared, waiting is pointless, and each runs the setup outside the queue.
  const recipe = recipeOf(workspace, caller)
  const wasUnshared = (): boolean => {
    const [latest] = resultsFor(workspace.store.catalog, project, recipe)
    return latest !== undefined && !latest.reuse
  }
  const inLine = async (): Promise<Notice[] | false> =>
    (!again && (await reused())) || (!wasUnshared() && run(workspace, caller))
  const queued = await withProgress('waiting for setup', undefined, () => project.settingUp(recipe).run(inLine))
  return queued || run(workspace, caller)
}

function isSetupStep({ log }: Workspace, step: number): boolean {
  return only(log.ofStep(step), 'started')[0]?.trigger === 'setup'
}

/** Kills a setup that outlived an earlier daemon, because it would run beside the new one. */
async function endAbandoned(workspace: Locked): Promise<void> {
  const steps = workspace.workingState.open.filter((step) => isSetupStep(workspace, step))
  if (steps.length > 0) await killProcesses(workspace, steps)
}

/** Says why `setup:` must run, if it must. Only the host's changes make it stale, and not the workspace's own. */
function needOf(workspace: Workspace): 'first' | 'stale' | undefined {
  const { log, state, store, policy } = workspace
  const done = log.standing('prepared').at(-1)
  if (!done) return 'first'
  if (done.commands !== sha256(JSON.stringify(policy.setup))) return 'stale'
  const stamp = `${done.seq} ${state.base.id}`
  const inputs = verified.get(workspace) === stamp ? undefined : readResult(store.catalog, done.setup)?.inputs
  if (inputs && baseDigest(state, inputs) !== done.inputs) return 'stale'
  verified.set(workspace, stamp)
  return undefined
}

/** Digests the inputs in the base. Directory listings are left out, or every new file would rerun the setup. */
function baseDigest({ base }: State, inputs: Inputs): string {
  return inputs.keys ? digestIn(base, { ...inputs, listed: [] }) : ''
}

function markDone(workspace: Workspace, transaction: Transaction, step: number, setup: number, inputs: Inputs): void {
  const commands = sha256(JSON.stringify(workspace.policy.setup))
  transaction.add(step, { type: 'prepared', setup, commands, inputs: baseDigest(transaction.state, inputs) })
}

function reuse(workspace: Locked, caller: Caller): Promise<Notice[] | undefined> {
  const { store, project } = workspace
  const stateOf = ([base, head]: [string, string]): State => ({ base: store.tree(base), head: store.tree(head) })
  return whileHeld(workspace, async () => {
    for (const { id, inputs, reuse: known } of resultsFor(store.catalog, project, recipeOf(workspace, caller))) {
      if (known?.digest !== digestIn(workspace.state.head, inputs) || known.hostDigest !== digestOnHost(inputs))
        continue
      const [from, to] = [stateOf(known.before), stateOf(known.after)]
      const states = { base: learnFrom(from, to), ours: workspace.state, theirs: to }
      const { before, after, conflicts } = mergeStates(states, { blobs: store, objects: 'union' })
      if (conflicts.some(({ key }) => !isOutside(key))) continue
      const transaction = new Transaction(workspace)
      transaction.state = before
      const step = transaction.start('setup', caller)
      transaction.change(step, after)
      markDone(workspace, transaction, step, id, inputs)
      transaction.end(step)
      return commitAndCheckOut(workspace, transaction, { showing: before.head })
    }
    return undefined
  })
}

async function run(workspace: Workspace, caller: Caller): Promise<Notice[]> {
  const { store, project, log, policy } = workspace
  const recipe = recipeOf(workspace, caller)
  const ids = ({ base, head }: State): [string, string] => [base.id, head.id]
  const start = await workspace.withLock('full', async (locked) => {
    const { state, workingCopy } = locked
    const isPristine = (workingCopy?.idle ?? true) && !anyChange(state.base, state.head, () => true)
    return { ids: ids(state), isPristine, step: log.lastStep }
  })
  const notices: Notice[] = []
  const steps: number[] = []
  for (const script of policy.setup) {
    const started = await startRun(workspace, caller, { ...DETACHED, command: ['sh', '-c', script], asItIs: true })
    const { step } = await withProgress(`setup: ${script}`, undefined, () => started.result)
    if (step.exitCode !== 0) throw await failure(workspace, script, step.step, step.exitCode)
    notices.push(...started.notices)
    steps.push(step.step)
  }
  return workspace.withLock('full', async (locked) => {
    const { state } = locked
    const before = store.tree(start.ids[1])
    const inputs = inputsOf(locked, steps, before, state.head)
    // The result is shared only if the setup started on the host's unchanged files, and no other step ran meanwhile.
    const isClean = start.isPristine && log.lastStep === start.step + steps.length
    const known =
      isClean && isReproducible(locked, steps, before, state.head)
        ? { digest: digestIn(before, inputs), hostDigest: digestOnHost(inputs), before: start.ids, after: ids(state) }
        : undefined
    const transaction = new Transaction(locked)
    const id = storeResult(store.catalog, project, recipe, { inputs, reuse: known })
    markDone(locked, transaction, steps.at(-1) ?? log.lastStep, id, inputs)
    transaction.commit()
    return notices
  })
}

async function failure(workspace: Workspace, script: string, step: number, status: number): Promise<PawlError> {
  const { subject } = workspace
  const output = await workspace.withLock('changes', (locked) => stepOutput(locked, String(step)))
  const lines = output.toString().trimEnd().split('\n').slice(-LINES_SHOWN).filter(Boolean)
  return new PawlError(
    'setup-failed',
    [`the setup command \`${script}\` exited with ${status}`, ...lines.map((line) => line.slice(0, 300))].join('\n  '),
    {
      hint: prose`see all its output with ${cliIn(subject)`show ${step} --output`}, or work without it with ${cliIn(subject)`run --no-setup`}`,
    },
  )
}
