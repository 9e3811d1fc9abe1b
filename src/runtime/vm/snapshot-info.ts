// What ran in a virtual machine when it was saved. A copy makes steps of its own for all that goes on in it.

import type { DiskRecord, Guest, Needs } from '../../engines/index.ts'
import type { Started } from '../../evidence/index.ts'
import { VERSION } from '../../model/version.ts'
import type { Tag } from '../../protocol/supervisor.ts'
import { fetchedBy } from '../../review/index.ts'
import type { Layout } from '../../tree/layout.ts'
import type { Caller, Machine, SessionRecord, Settings, Workspace } from '../../workspace/index.ts'

export interface Heir {
  tag: Tag
  started: Started & { step: number }
  /** Otherwise only processes that its command left behind are there. */
  isRunning: boolean
  fetched: string | undefined
  session: SessionRecord | undefined
  /** By the names of their secrets. */
  placeholders: Record<string, string>
}

export interface VmSnapshotInfo extends Pick<Settings, 'unkept' | 'unkeptIfEmpty'> {
  needs: Needs
  layout: Layout
  disk: Pick<DiskRecord, 'world' | 'purpose' | 'mountRules' | 'floor' | 'movedFrom'>
  /** Parents first. */
  heirs: Heir[]
  /** These must not go on in a copy. */
  doomed: Tag[]
  lastTag: Tag
  /** What its supervisor had been told, which a copy's need not hear again. */
  told: { provided: string[]; gates: Machine['gates']; by: string }
}

export async function snapshotInfoOf(
  workspace: Workspace,
  { machine, guest, disk }: { machine: Machine; guest: Guest; disk: DiskRecord },
  caller: Caller,
): Promise<VmSnapshotInfo> {
  const { log, layout, settings } = workspace
  const processes = machine.idle ? [] : await machine.channel.call('processes', {})
  const steps = [...new Set([...machine.runs.keys(), ...processes.map(({ tag }) => tag)])].sort((a, b) => a - b)
  const doomed = steps.filter((step) => log.ancestry(step).some((started) => mustEnd(workspace, started, caller)))
  const heirs = steps.flatMap((step): Heir[] => {
    const started = log.started(step)
    if (!started || doomed.includes(step)) return []
    const { placeholders = {} } = machine.origins.get(step) ?? {}
    const session = started.agent ? settings.sessions?.[started.session ?? ''] : undefined
    const fetched = fetchedBy(workspace, step)
    return [{ tag: guest.tags.of(step), started, isRunning: machine.runs.has(step), fetched, session, placeholders }]
  })
  const { world, purpose, mountRules, floor, movedFrom } = disk
  return {
    ...{ needs: guest.vm.needs, layout, disk: { world, purpose, mountRules, floor, movedFrom }, heirs },
    ...{ doomed: doomed.map((step) => guest.tags.of(step)), lastTag: guest.tags.last },
    told: { provided: [...machine.provided], gates: machine.gates, by: VERSION },
    ...{ unkept: settings.unkept, unkeptIfEmpty: settings.unkeptIfEmpty },
  }
}

/**
 * A side effect would happen twice, and a check, a setup or a file operation has nobody to take its result.
 * Whoever asked for the copy would go on to ask for another.
 */
function mustEnd(
  { id, settings }: Workspace,
  started: Started & { step: number },
  { inside, session }: Caller,
): boolean {
  const { step, kind, once, check, trigger, terminal } = started
  const isAsker =
    inside?.workspace === id && (session ? started.session === session : step === inside.step && !terminal)
  return isAsker || (settings.open.includes(step) && Boolean(once ?? check ?? (kind === 'file' || trigger === 'setup')))
}
