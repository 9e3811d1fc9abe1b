import { deleteSetups } from '../exec/index.ts'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { below, child, readable, toBytes } from '../model/paths.ts'
import { moveProvenance } from '../review/index.ts'
import { discardWorkingCopy, stop } from '../runtime/index.ts'
import { discoverLayout } from '../sources/index.ts'
import type { Layout } from '../tree/layout.ts'
import { type Registry, updateSettings } from '../workspace/index.ts'

/** Tells pawl that the project at `directory` used to be at `from`, by default where its directory was last seen. */
export async function relink(
  shared: Registry,
  directory: string,
  from: string | undefined,
): Promise<{ from: string; to: string }> {
  const { projects } = shared
  const root = projects.rootOf(directory)
  const row = from === undefined ? projects.movedTo(root) : projects.rowAt(toBytes(from))
  if (!row || row.root === root) {
    throw new PawlError('not-found', `no project is known to have moved to ${readable(root)}`, {
      hint: prose`name its old place: ${cli`relink DIR`}; ${cli`ls --all`} lists them`,
    })
  }
  const [project, occupant] = [projects.get(row.id), projects.find(directory)]
  return shared.withProjectsLocked(occupant ? [project, occupant] : [project], async (registry) => {
    if (project.isStale || projects.find(directory) !== occupant)
      throw new PawlError('conflict', 'the project changed just now. Nothing was relinked.', { hint: 'try again' })
    const names = occupant
      ? [
          ...registry.all(occupant).map(({ name }) => name),
          ...registry.recoverable(occupant).map(({ name, id }) => `${name}@${id}`),
        ]
      : []
    if (names.length > 0) {
      throw new PawlError('conflict', `${readable(root)} has workspaces of its own`, {
        hint: prose`erase them first with ${cli`rm --forget ${names}`}`,
      })
    }
    const { catalog } = registry.store
    if (occupant) {
      deleteSetups(catalog, occupant)
      registry.projects.drop(occupant)
    }
    const layout = discoverLayout(root, [], toBytes(registry.store.home))
    const moved = ({ skipped }: Layout): Layout => ({
      ...layout,
      skipped: skipped.map((path) => child(root, below(path, row.root))),
    })
    registry.removed.updateSettings(project.id, ({ workingState }) => ({
      workingState: { layout: moved(workingState.layout) },
    }))
    for (const workspace of registry.all(project)) {
      await stop(workspace)
      await discardWorkingCopy(workspace)
      updateSettings(workspace, { workingState: { layout: moved(workspace.layout) } })
      registry.evict(workspace)
    }
    // The ledger is at both roots while the project moves, so that no crash can free a side effect to run again.
    const { ledger } = registry.control
    if (await ledger.copy(row.root, root)) registry.projects.noteEffects(project)
    catalog.transaction(() => {
      registry.projects.move(project, layout, root)
      moveProvenance(catalog, row.root, root)
    })
    await ledger.move(row.root, root)
    return { from: readable(row.root), to: readable(root) }
  })
}
