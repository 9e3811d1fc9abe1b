// Opens and closes a step for each of an agent's tool calls.

import { raiseGatesQuietly, redactorOf } from '../../access/index.ts'
import { followOutside } from '../../history/index.ts'
import { readable, toBytes } from '../../model/paths.ts'
import { oneLine } from '../../model/text.ts'
import { KiB } from '../../model/units.ts'
import { Transcript, withoutMiddle } from '../../protocol/transcript.ts'
import { noteFetch } from '../../review/index.ts'
import { captureChanges, endCalls, openCallsOf, tellSupervisor } from '../../runtime/index.ts'
import { logFault } from '../../store/index.ts'
import { shownPath } from '../../tree/layout.ts'
import { type Calling, type Locked, Transaction, type WorkingCopy } from '../../workspace/index.ts'
import type { Session } from '../records.ts'
import type { ToolCall } from './events.ts'

const MOST_OPEN = 256
const SUBJECT_KEPT = 16 * KiB
const OUTPUT_KEPT = 256 * KiB

export interface HookContext {
  workspace: Locked
  workingCopy: WorkingCopy
  session: Session
}

export function openCalls({ workingCopy, session }: HookContext): Calling[] {
  return openCallsOf(workingCopy, session.step)
}

export async function openCall(hookContext: HookContext, call: ToolCall, by: string | undefined): Promise<void> {
  const { workspace, workingCopy, session } = hookContext
  await closeCalls(hookContext, openCalls(hookContext).slice(0, 1 - MOST_OPEN), {})
  if (workspace.seesHost)
    await showHost(hookContext).catch((error) => logFault("could not show a tool call the host's files", error))
  const paths = call.paths.map(toBytes)
  const about = [
    call.subject === undefined ? [] : withoutMiddle(workspace.redactor.text(call.subject), SUBJECT_KEPT),
    paths.map((path) => readable(shownPath(workspace.layout, path))),
  ].flat()
  const { unattended, cwd } = workspace.log.started(session.step) ?? {}
  const transaction = new Transaction(workspace)
  const caller = { actor: 'agent', trigger: 'hook', session: session.id, unattended }
  const tag = transaction.start('tool', caller, {
    command: [oneLine(call.name, 200), ...about],
    cwd,
    parent: session.step,
  })
  transaction.commit({ durable: false })
  const { id, command, does } = call
  workingCopy.steps.openCall({
    tag,
    run: session.step,
    id,
    by,
    command: command?.slice(0, SUBJECT_KEPT),
    does,
    paths,
  })
  const { unstored } = await tellSupervisor(workspace, workingCopy, session.step)
  // Capture earlier writes now, or they would share a checkpoint with the call and be lost when it is undone.
  if (unstored) await captureChanges(workspace)
  if (call.source) noteFetch(workspace, tag, workspace.redactor.text(call.source))
}

/** Lets the next call see the host's files outside the project as they are now, as a new command would. */
async function showHost({ workspace, workingCopy, session }: HookContext): Promise<void> {
  await followOutside(workspace)
  await raiseGatesQuietly(workspace, workingCopy)
  await workingCopy.channel.call('prepare', { tag: session.step })
}

export async function closeCalls(
  hookContext: HookContext,
  calls: Calling[],
  { exitCode, output = '' }: { exitCode?: number | undefined; output?: string },
): Promise<void> {
  if (calls.length === 0) return
  const transcript = new Transcript(OUTPUT_KEPT)
  transcript.add(redactorOf(hookContext.workspace).bytes(Buffer.from(output)))
  const { bytes, total, cut } = transcript.read()
  const stored = output ? { record: hookContext.workspace.store.writeRecord(bytes), bytes: total, cut } : undefined
  await endCalls(hookContext.workspace, hookContext.workingCopy, calls, { exitCode, output: stored })
}
