// Resumes a saved virtual machine in a workspace: a new fork, or the workspace that it was saved from.

import { randomBytes } from 'node:crypto'
import { gatesOf, hostEnvironment, lentBy } from '../../access/index.ts'
import { VmFiles } from '../../engines/index.ts'
import { bootId } from '../../linux/boot-id.ts'
import { noticeOf, toPawlError } from '../../model/errors.ts'
import { prose, withoutAsides } from '../../model/hints.ts'
import { nameOf, readable } from '../../model/paths.ts'
import { VERSION } from '../../model/version.ts'
import { sourceOf, worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { INSIDE } from '../../protocol/home.ts'
import type { Tree } from '../../tree/tree.ts'
import { type Caller, type Locked, Transaction, type WorkingCopy, type Workspace } from '../../workspace/index.ts'
import { thaw } from '../idle.ts'
import { captureChanges, reconnect } from '../lifecycle.ts'
import { updateClosedFiles } from '../rules/enforce.ts'
import { discardWorkingCopy } from '../teardown.ts'
import type { Saved } from './save.ts'
import type { ResumedStep, VmSnapshotInfo } from './snapshot-info.ts'

/**
 * Resumes `saved` in a workspace that has no working files. `shows` is the head that the machine was saved with. If
 * resuming fails, the workspace still has its files, and a notice says why its processes are gone.
 */
export async function restoreVm(
  workspace: Locked,
  caller: Caller,
  saved: Saved,
  shows: Tree,
): Promise<{ isAlive: boolean; notices: Notice[] }> {
  try {
    const steps = await inherit(workspace, caller, saved, shows)
    const workingCopy = await reconnect(workspace)
    if (!workingCopy) throw new Error('the virtual machine did not start')
    // No full scan is needed: the guest's tracer knows of every write since the last capture before the save.
    workingCopy.captures.trustTracer()
    skipWhatItKnows(workspace, workingCopy, saved.snapshotInfo)
    const notices = await renewSecrets(workspace, workingCopy, caller, steps)
    const { movedFrom = workspace.layout.project } = saved.snapshotInfo.disk
    if (movedFrom !== workspace.layout.project)
      notices.push({
        code: 'project-moved',
        message: `until ${workspace.name} stops, its processes see the project at ${readable(movedFrom)}`,
      })
    await updateClosedFiles(workspace)
    await thaw(workspace)
    return { isAlive: true, notices }
  } catch (error) {
    await discardWorkingCopy(workspace)
    await captureChanges(workspace)
    await workspace.secrets.endAll()
    const why = withoutAsides(sourceOf(toPawlError(error), 'message'))
    return {
      isAlive: false,
      notices: [
        worded({
          code: 'processes-lost',
          message: prose`${workspace.name} has its files, and not its processes: ${why}`,
        }),
      ],
    }
  }
}

/**
 * Installs the saved machine in the workspace, still hibernated, and logs a new step for each heir. Returns those
 * steps.
 */
async function inherit(
  workspace: Workspace,
  caller: Caller,
  saved: Saved,
  shows: Tree,
): Promise<Map<ResumedStep, number>> {
  const { needs, disk, heirs, doomed, lastTag, unkept, unkeptIfEmpty } = saved.snapshotInfo
  const files = new VmFiles(workspace)
  files.takeMachine(needs, saved.directory, saved.images)
  await files.writeSavedState({ state: 'hibernated', boot: bootId() })

  const transaction = new Transaction(workspace)
  const steps = new Map<ResumedStep, number>()
  const sessions = new Map<string | undefined, string>()
  for (const resumed of heirs) {
    const { started, session: record, fetched } = resumed
    const { command, cwd, timeoutSeconds, terminal, service, agent, actor, unattended } = started
    if (record) sessions.set(started.session, `${record.agent}-${randomBytes(3).toString('hex')}`)
    const session = sessions.get(started.session)
    const parent = [...steps].find(([other]) => other.started.step === started.parent)?.[1]
    const own = { command, cwd, parent, ...(resumed.isRunning && { timeoutSeconds, terminal, service, agent }) }
    const step = transaction.start('run', { actor, trigger: caller.trigger, session, unattended, fetched }, own)
    steps.set(resumed, step)
    if (!resumed.isRunning) transaction.end(step)
    // Drop `applier`: permission to apply each tool call was given to the original session, and not to a copy.
    const renewed = record && { ...record, step, told: workspace.log.lastSeq, applier: undefined }
    if (session && renewed) transaction.agentState.sessions = { ...transaction.agentState.sessions, [session]: renewed }
  }
  const after = Math.max(workspace.log.lastStep, ...steps.values())
  const numbering = {
    inherited: [...steps].map(([{ tag }, step]): [number, number] => [tag, step]),
    doomed,
    after,
    shift: lastTag - after,
  }
  transaction.config.image = needs.image
  Object.assign(transaction.workingState, { unkept, unkeptIfEmpty })
  transaction.workingState.disk = {
    ...disk,
    boot: bootId(),
    layer: undefined,
    condition: 'ahead',
    numbering,
    shows: shows.id === workspace.state.head.id ? undefined : workspace.store.saveTree(shows),
  }
  transaction.commit()
  return steps
}

/**
 * Notes the gates and files that the saved supervisor already has, so that they are not sent again. Each call is slow
 * while an emulator has yet to translate the guest's code.
 */
function skipWhatItKnows(workspace: Workspace, workingCopy: WorkingCopy, { told }: VmSnapshotInfo): void {
  const own = gatesOf(workspace)
  if (JSON.stringify(told.gates) === JSON.stringify(own)) workingCopy.inForce.noteGatesRaised(own)
  for (const name of told.by === VERSION ? told.provided : [])
    if (name !== nameOf(INSIDE.about)) workingCopy.noteProvided(name)
}

/** Binds the placeholders that the resumed processes still hold to this workspace's own secrets. */
async function renewSecrets(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  caller: Caller,
  steps: Map<ResumedStep, number>,
): Promise<Notice[]> {
  const { policy, project, secrets } = workspace
  const env = lentBy(workspace, caller.host ?? hostEnvironment(workspace))
  const notices: Notice[] = []
  const renewed = new Set<string>()
  for (const [{ placeholders, isRunning, session }, step] of steps) {
    const origin = { env, provider: session?.isOwners && session.provider, placeholders }
    workingCopy.steps.noteOrigin(step, origin)
    // A command that an agent started shares its parent's placeholders, so each is leased only once.
    const own = policy.secrets.filter(({ name }) => isRunning && placeholders[name] && !renewed.has(placeholders[name]))
    for (const placeholder of Object.values(placeholders)) renewed.add(placeholder)
    if (own.length === 0) continue
    const lease = await secrets.lease(own, project.hostDirectory, env, { known: placeholders }).catch((error) => {
      notices.push(noticeOf(error))
    })
    notices.push(...(lease?.notices ?? []))
    void workingCopy.channel.tell('wait', { tag: step }).then(() => lease?.end())
  }
  return notices
}
