// Finds a workspace by its name, or says why there is none.

import { noSuchWorkspace } from '../control/index.ts'
import { PawlError } from '../model/errors.ts'
import { cliIn, type Prose, prose } from '../model/hints.ts'
import { DEFAULT_WORKSPACE } from '../model/names.ts'
import {
  lastCalled,
  type Place,
  type Registry,
  type RemovedRecord,
  type Workspace,
  whyNotUndoable,
} from '../workspace/index.ts'
import { createWorkspace } from './create.ts'

/** Says where the evidence of a removed workspace is. */
export function evidenceHint(workspace: string): Prose {
  const command = cliIn({ workspace, isRemoved: true })
  return prose`${command`report`} and ${command`log`} have its evidence`
}

export function wasRemoved(removedRecord: RemovedRecord, name: string): PawlError {
  const isGone = whyNotUndoable(removedRecord) !== undefined
  const message = `there is no workspace named ${JSON.stringify(name)}: it was removed${isGone ? ', with its files' : ''}`
  // The next command makes a new `default`, and the name alone would then undo a step of that one.
  const exact = name === DEFAULT_WORKSPACE ? `${name}@${removedRecord.id}` : name
  const evidence = evidenceHint(name)
  return new PawlError('not-found', message, {
    hint: isGone ? evidence : prose`${cliIn({ workspace: exact })`undo`} brings it back; ${evidence}`,
  })
}

/** Finds a workspace by name. `default` is created on first use, unless `existing` is set. */
export async function openByName(registry: Registry, place: Place, name: string, existing = false): Promise<Workspace> {
  const project = registry.projects.find(place)
  const found = registry.namedAt(place, name)
  if (found) return found
  if (name === DEFAULT_WORKSPACE && !existing) return createWorkspace(registry, place, { name, mayExist: true })
  if (!project && typeof place === 'string') registry.projects.checkNotMoved(registry.projects.rootOf(place))
  const removedRecord = lastCalled(registry.removed.all(registry.projects.rootFor(place)), name)
  if (removedRecord) throw wasRemoved(removedRecord, name)
  throw noSuchWorkspace(
    name,
    typeof place === 'string'
      ? project
        ? registry.all(project)
        : []
      : registry.ofTenant(place.tenant).filter((each) => !each.project.source.directory),
    typeof place === 'string',
  )
}
