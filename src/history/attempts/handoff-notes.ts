// Every session leaves a handoff note with a name of its own, so any two forks would differ by their notes.

import { hasExpired, Log, netChange, Sources } from '../../evidence/index.ts'
import { inAgentDirectory } from '../../tree/agent-files.ts'
import { listChanges, type TreeChange } from '../../tree/changes.ts'
import type { Entry, Key } from '../../tree/tree.ts'
import { type Workspace, WorkspaceTable } from '../../workspace/index.ts'

/**
 * Drops the changes that only pawl's handoff steps made, in `owners` or in the workspaces that they descend from. The
 * record decides and not the path, so a note that an agent wrote or edited is still shown.
 */
export function withoutHandoffNotes<Change extends TreeChange>(owners: Workspace[], changes: Change[]): Change[] {
  if (!changes.some(({ key }) => inAgentDirectory(key) !== undefined)) return changes
  const writes = new Map<Key, TreeChange[]>()
  for (const write of handoffWrites(owners)) if (!writes.get(write.key)?.push(write)) writes.set(write.key, [write])
  return changes.filter((change) => {
    const own = change.kind !== 'renamed' && writes.get(change.key)
    if (!own) return true
    const beforeNotes = (entry: Entry | undefined): string | undefined =>
      own.reduceRight((now, { before, after }) => (now === textOf(after) ? textOf(before) : now), textOf(entry))
    return beforeNotes(change.before) !== beforeNotes(change.after)
  })
}

function textOf(entry: Entry | undefined): string | undefined {
  return entry?.type === 'file' ? `${entry.mode} ${entry.content}` : entry?.type
}

/** Lists what the handoff steps changed, oldest first. */
function handoffWrites(owners: Workspace[]): TreeChange[] {
  const [{ store, project }] = owners as [Workspace]
  const present = owners.map(({ id, log }): [number, number] => [id, log.lastStep])
  const past = new Sources(store.catalog, project.id).pastOf(...present)
  // The trees of a workspace that was removed may be gone.
  const table = new WorkspaceTable(store.catalog)
  return [...past.keys()]
    .filter((id) => table.has(id))
    .flatMap((id) => {
      const log = new Log(store, id)
      return log
        .ofType('started')
        .flatMap(({ trigger, step, at }) => (trigger === 'handoff' ? { at, events: log.ofStep(step) } : []))
    })
    .sort((a, b) => a.at.localeCompare(b.at))
    .flatMap(({ events }) => {
      const trees = hasExpired(events) ? undefined : netChange(store, events)
      return trees ? listChanges(...trees) : []
    })
}
