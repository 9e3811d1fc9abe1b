// Tracks an agent's open tool calls, each of which is a step, and ends them.

import type { Tag } from '../protocol/supervisor.ts'
import type { Calling, Locked, WorkingCopy, Workspace } from '../workspace/index.ts'
import { captureChanges } from './lifecycle.ts'

export function openCallsOf(workingCopy: WorkingCopy, run: Tag): Calling[] {
  return [...workingCopy.steps.calls.values()].filter((call) => call.run === run && !call.ending)
}

/** Tells the supervisor which of a run's tool calls are open, so that the tracer can attribute writes to them. */
export function tellSupervisor(
  { agentState }: Workspace,
  workingCopy: WorkingCopy,
  run: Tag,
): Promise<{ unstored: boolean }> {
  const {
    own = [],
    scratch = [],
    privateFiles = [],
  } = Object.values(agentState.sessions ?? {}).find(({ step }) => step === run) ?? {}
  const open = openCallsOf(workingCopy, run).map(({ tag, command, paths, does }) => ({ tag, command, paths, does }))
  return workingCopy.channel.call('calling', {
    run,
    open,
    own,
    scratch,
    privateFiles: privateFiles.map(({ path }) => path),
  })
}

export async function endCalls(
  workspace: Locked,
  workingCopy: WorkingCopy,
  calls: Calling[],
  ending: NonNullable<Calling['ending']>,
): Promise<void> {
  if (calls.length === 0) return
  for (const { tag } of calls) workingCopy.steps.endCall(tag, ending)
  for (const run of new Set(calls.map((call) => call.run))) await tellSupervisor(workspace, workingCopy, run)
  await captureChanges(workspace)
}

/**
 * Ends the open tool calls whose command has changed files and has no process left. No hook fires for a command that
 * the user interrupted, and that is just the step that they will want to undo.
 */
export async function endSpentCalls(workspace: Locked): Promise<void> {
  const { workingCopy, log } = workspace
  const begun = [...(workingCopy?.steps.calls.values() ?? [])].filter(
    ({ tag, command }) => command && log.firstOf(tag, 'changed'),
  )
  if (!workingCopy || begun.length === 0) return
  const alive = new Set((await workingCopy.channel.call('processes', {})).map(({ tag }) => tag))
  await endCalls(
    workspace,
    workingCopy,
    begun.filter(({ tag }) => !alive.has(tag)),
    { cutOff: 'killed' },
  )
}
