// Listing workspaces, and ending steps.

import { recordsOf, treesOf } from '../evidence/index.ts'
import { listProcesses } from '../history/index.ts'
import { diskUse } from '../linux/directories.ts'
import { PawlError } from '../model/errors.ts'
import type { WorkspaceListing } from '../protocol/api.ts'
import { captureChanges, killSteps } from '../runtime/index.ts'
import { openLayer, Reach } from '../store/index.ts'
import { listChanges } from '../tree/changes.ts'
import { graft } from '../tree/draft.ts'
import { OUTSIDE } from '../tree/layout.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import type { Locked } from '../workspace/index.ts'

/** Describes a workspace for `pawl ls`. `snapshots` caches the objects that each layer reaches, across one listing. */
export async function listing(workspace: Locked, snapshots: Map<number, Reach>): Promise<WorkspaceListing> {
  // A workspace that cannot store its writes must still be listed, so that it can be removed.
  await captureChanges(workspace).catch(() => undefined)
  const { store, log, state, settings } = workspace
  const layer = openLayer(store, settings.layer)
  if (layer && !snapshots.has(layer.id)) {
    const shared = new Reach(store)
    for (const tree of [layer.source, layer.tree]) shared.addTree(tree.id)
    snapshots.set(layer.id, shared)
  }
  const own = new Reach(store, layer && snapshots.get(layer.id))
  const expired = log.expired()
  for (const event of log.all()) {
    for (const record of recordsOf(event)) own.addContent(record)
    for (const id of expired.has(event.step) ? [] : treesOf(event)) own.addTree(id)
  }
  // What a guest changed in its image can never be applied.
  const head = workspace.image ? graft(state.head, state.base, [OUTSIDE]) : state.head
  return {
    ...workspace.info,
    state: workspace.condition,
    step: log.lastStep,
    pending: listChanges(state.base, withoutReads(store, state.base, head)).length,
    size: own.bytes + diskUse(workspace.directory),
    snapshotSize: layer?.bytes ?? 0,
  }
}

export async function killStep(workspace: Locked, reference: string): Promise<void> {
  const processes = await listProcesses(workspace)
  const step = workspace.log.resolve(reference)
  if (!workspace.machine?.runs.has(step) && !processes.some((each) => each.step === step)) {
    throw new PawlError('not-found', `step ${step} has no processes`, {
      hint: `list what runs with \`pawl ps${workspace.flag}\``,
    })
  }
  await killSteps(workspace, [step])
  await captureChanges(workspace)
}
