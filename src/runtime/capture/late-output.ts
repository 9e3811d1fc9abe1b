// Handles late output, which a step's background processes print after the step has ended. Like a running command's
// output, it stays with the supervisor until no more can come, and is then redacted and stored in one piece.

import { outputOf, storeOutput } from '../../access/index.ts'
import { withLateOutput } from '../../evidence/index.ts'
import type { Observation, Tag } from '../../protocol/supervisor.ts'
import { isReader } from '../../protocol/supervisor.ts'
import type { Transaction, WorkingCopy, Workspace } from '../../workspace/index.ts'

type Collected = { tag: Tag; printed: Awaited<ReturnType<typeof outputOf>> | undefined }[]

/** Fetches the late output that is complete. `ending` are the steps that end in this capture. */
export function collectLateOutput(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  { late = [] }: Observation,
  ending: Tag[],
): Promise<Collected> {
  const { log } = workspace
  workingCopy.steps.noteLateOutputHeld(late.map(({ tag }) => tag))
  const complete = late.filter(
    ({ tag, isOpen }) => !isOpen && (!workingCopy.steps.runs.has(tag) || ending.includes(tag)),
  )
  return Promise.all(
    complete.map(async ({ tag }) => {
      // A file operation's output is a file's content, and is never stored. Other output may already have been stored
      // by an earlier daemon that died just afterwards.
      const isWanted = !isReader(tag) && log.started(tag)?.kind !== 'file' && !log.firstOf(tag, 'printed')
      return { tag, printed: isWanted ? await outputOf(workspace, workingCopy, tag, { late: true }) : undefined }
    }),
  )
}

export function recordLateOutput(workspace: Workspace, transaction: Transaction, collected: Collected): void {
  for (const { tag, printed } of collected) {
    const output = printed && storeOutput(workspace, printed).output
    if (output) transaction.add(tag, { type: 'printed', output })
  }
}

/** Tells the supervisor to drop the collected output. Call once the output is stored. */
export function forgetLateOutput(workingCopy: WorkingCopy, collected: Collected): void {
  for (const { tag } of collected) void workingCopy.channel.tell('forget', { tag, late: true })
  workingCopy.steps.noteLateOutputStored(collected.map(({ tag }) => tag))
}

/** All the output of a step that has ended. Call after `captureChanges`. */
export async function outputSoFar(workspace: Workspace, tag: Tag): Promise<Buffer> {
  const { workingCopy } = workspace
  const isHeld = workingCopy?.steps.printing.includes(tag) && workspace.log.started(tag)?.kind !== 'file'
  const live = workingCopy && isHeld ? await outputOf(workspace, workingCopy, tag, { late: true }) : undefined
  return withLateOutput(workspace, tag, live?.bytes)
}
