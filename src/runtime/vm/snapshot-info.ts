// Records what ran in a virtual machine when it was saved. A workspace that resumes the machine logs new steps for
// those processes.

import type { DiskRecord, Memory, Needs } from '../../engines/index.ts'
import type { Started } from '../../evidence/index.ts'
import type { Gate } from '../../model/rules.ts'
import { VERSION } from '../../model/version.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { fetchedBy } from '../../review/index.ts'
import type { Layout } from '../../tree/layout.ts'
import type { Caller, SessionRecord, WorkingCopy, WorkingState, Workspace } from '../../workspace/index.ts'

/** A step whose processes go on when the saved machine is resumed. */
export interface ResumedStep {
  tag: Tag
  started: Started & { step: number }
  /** The step's command still runs. If false, only the background processes that it left behind do. */
  isRunning: boolean
  fetched: string | undefined
  session: SessionRecord | undefined
  /** The placeholders that the step's processes hold, by the names of their secrets. */
  placeholders: Record<string, string>
}

export interface VmSnapshotInfo extends Pick<WorkingState, 'unkept' | 'unkeptIfEmpty'> {
  needs: Needs
  layout: Layout
  disk: Pick<DiskRecord, 'world' | 'purpose' | 'mountRules' | 'floor' | 'movedFrom'>
  /** The steps that go on in a copy, parents first. */
  heirs: ResumedStep[]
  /** The steps whose processes must be killed in a copy. See `mustEnd`. */
  doomed: Tag[]
  lastTag: Tag
  /** What the supervisor had been sent, and by which version of pawl, so that it need not be sent to a copy again. */
  told: { provided: string[]; gates: Gate[] | undefined; by: string }
}

export async function snapshotInfoOf(
  workspace: Workspace,
  { workingCopy, memory, disk }: { workingCopy: WorkingCopy; memory: Memory; disk: DiskRecord },
  caller: Caller,
): Promise<VmSnapshotInfo> {
  const { log, layout, agentState, workingState } = workspace
  const processes = workingCopy.idle ? [] : await workingCopy.channel.call('processes', {})
  const steps = [...new Set([...workingCopy.steps.runs.keys(), ...processes.map(({ tag }) => tag)])].sort(
    (a, b) => a - b,
  )
  const doomed = steps.filter((step) => log.ancestry(step).some((started) => mustEnd(workspace, started, caller)))
  const heirs = steps.flatMap((step): ResumedStep[] => {
    const started = log.started(step)
    if (!started || doomed.includes(step)) return []
    const { placeholders = {} } = workingCopy.steps.origins.get(step) ?? {}
    const session = started.agent ? agentState.sessions?.[started.session ?? ''] : undefined
    const fetched = fetchedBy(workspace, step)
    return [
      {
        tag: memory.tags.of(step),
        started,
        isRunning: workingCopy.steps.runs.has(step),
        fetched,
        session,
        placeholders,
      },
    ]
  })
  const { world, purpose, mountRules, floor, movedFrom } = disk
  return {
    needs: memory.needs,
    layout,
    disk: { world, purpose, mountRules, floor, movedFrom },
    heirs,
    doomed: doomed.map((step) => memory.tags.of(step)),
    lastTag: memory.tags.last,
    told: { provided: [...workingCopy.provided], gates: workingCopy.inForce.gates, by: VERSION },
    unkept: workingState.unkept,
    unkeptIfEmpty: workingState.unkeptIfEmpty,
  }
}

/**
 * Whether a step's processes must not go on in a copy. A side effect would happen twice, and nobody would receive the
 * result of a check, a setup or a file operation. The process that asked for the copy would go on to ask for another.
 */
function mustEnd(
  { id, workingState }: Workspace,
  started: Started & { step: number },
  { inside, session }: Caller,
): boolean {
  const { step, kind, once, check, trigger, terminal } = started
  const isAsker =
    inside?.workspace === id && (session ? started.session === session : step === inside.step && !terminal)
  return (
    isAsker || (workingState.open.includes(step) && Boolean(once ?? check ?? (kind === 'file' || trigger === 'setup')))
  )
}
