// Bringing a removed workspace back.

import { mkdirSync } from 'node:fs'
import { evidenceHint } from '../../history/index.ts'
import { PawlError } from '../../model/errors.ts'
import { DEFAULT_WORKSPACE } from '../../model/names.ts'
import { native } from '../../model/paths.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Project } from '../../sources/index.ts'
import {
  admit,
  decodeSettings,
  encodeSettings,
  type Registered,
  type Registry,
  type RemovedRecord,
  type Workspace,
  whyNotUndoable,
} from '../../workspace/index.ts'
import { removeWorkspace } from './remove.ts'

/** A name has at most 64 characters, which leaves this many before a dash and a number. */
const STEM_LENGTH = 48

/**
 * Brings a removed workspace back, stopped and with its old id. If another has taken its name, it comes back as
 * `NAME-ID`. `mayRemove` says whether the caller may remove a `default` that is in the way.
 */
export async function undoRemoval(
  registry: Registry,
  id: number,
  mayRemove: (workspace: Workspace) => boolean,
): Promise<{ workspace: Workspace; notices: Notice[] }> {
  const { name: oldName, files: found } = undoable(registry, id)
  const project = registry.projects.get(found.workspace.project)
  return registry.inProject(project, async () => {
    // The project was relinked while its lock was awaited.
    if (project.isStale) throw new PawlError('conflict', 'the project was moved just now', { hint: 'try again' })
    const namesake = registry.named(project, oldName)
    // Any verb makes `default`, so one that has taken no step is there by accident. Its removal can be undone too.
    if (namesake?.name === DEFAULT_WORKSPACE && mayRemove(namesake))
      await namesake.withOwnLock('none', async (locked) => {
        if (locked.log.lastStep === 0) await removeWorkspace(registry, locked, { keep: 'files' })
      })

    // Another request may have brought it back meanwhile, and it must not be registered a second time.
    undoable(registry, id)
    const name = freeName(registry, project, oldName, id)
    const wanted = { id, name, globalId: found.workspace.global_id, family: found.family }
    return registry.registrations.create(
      project,
      [wanted],
      (registered) => {
        // Another request may have erased it meanwhile.
        const { files } = undoable(registry, id)
        const notices: Notice[] = []
        if (name !== oldName)
          notices.push({
            code: 'renamed',
            message: `another workspace is named ${oldName}, so this one is now ${name}`,
          })
        const settings = decodeSettings(files.workspace)
        const [{ limits }] = registered as [Registered]
        const { endsAt } = settings.ownership
        const left = Date.parse(endsAt ?? '') > Date.now() ? endsAt : undefined
        Object.assign(settings.ownership, admit(limits, settings.config.engine, left))
        if (Date.parse(settings.ownership.expiresAt ?? '') <= Date.now()) {
          settings.ownership.expiresAt = undefined
          settings.ownership.inheritsExpiry = undefined
          notices.push({
            code: 'expiry-removed',
            message: 'its time to live was over, so it now stays until it is removed',
          })
        }
        mkdirSync(native(registry.store.path('workspaces', id)), { recursive: true })
        const row = { ...files.workspace, name, settings: encodeSettings(settings) }
        notices.push(...registry.removed.putBack({ ...files, workspace: row }, project.rulebook))
        const workspace = registry.get(id)
        workspace.emit({ type: 'created' })
        return { workspace, notices }
      },
      () => void undoable(registry, id),
    )
  })
}

function undoable(registry: Registry, id: number): Required<RemovedRecord> {
  const removedRecord = registry.removed.get(id)
  if (!removedRecord) throw new PawlError('not-found', `no removed workspace has the id ${id}`)
  const { files, name } = removedRecord
  const why = whyNotUndoable(removedRecord)
  if (files && !why) return { ...removedRecord, files }
  throw new PawlError('expired', `cannot bring back the workspace ${name}: ${why}`, {
    hint: evidenceHint(`${name}@${id}`),
  })
}

function freeName(registry: Registry, project: Project, wanted: string, id: number): string {
  let name = wanted
  for (let number = id; registry.holderOf(project, name); number++) name = `${wanted.slice(0, STEM_LENGTH)}-${number}`
  return name
}
