// Deals with a workspace whose settings in the catalog are not valid. The daemon does not start with such a row of
// its own user's. Another tenant's is found when its workspace is used, so that it stops nobody else.

import { existsSync, mkdirSync, renameSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { killSupervisor } from '../../engines/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { LOCAL_TENANT } from '../../model/names.ts'
import { type BytePath, readable } from '../../model/paths.ts'
import { isDirectoryRoot, ProjectTable } from '../../sources/index.ts'
import { placeAside, type Store } from '../../store/index.ts'
import { damagedRemovals, damageInSettings, WorkspaceTable } from '../../workspace/index.ts'

interface Row {
  id: number
  name: string
  root: BytePath
  settings: string
  /** What is wrong with the settings. */
  damage: string
  /** The layout of its project. It is null for a removed workspace. */
  layout: string | null
}

function illegibleRows({ catalog }: Store, tenant: string | undefined): Row[] {
  const projects = new ProjectTable(catalog)
  const present = new WorkspaceTable(catalog).all(tenant).flatMap((row) => {
    const damage = damageInSettings(row.settings)
    const project = damage && projects.get(row.project)
    return project ? { ...row, damage, root: project.root, layout: project.layout } : []
  })
  return [...present, ...damagedRemovals(catalog, tenant).map((row) => ({ ...row, settings: '', layout: null }))]
}

/**
 * Refuses if a workspace's settings are not valid or, with `repair`, resets them where that is safe. Call before the
 * daemon reads any workspace.
 */
export async function checkSettingsAreLegible(store: Store, repair: boolean): Promise<void> {
  for (const row of illegibleRows(store, repair ? undefined : LOCAL_TENANT)) {
    // A virtual machine is never reset, because the default settings would run its commands on the host's kernel.
    const canReset = row.layout !== null && !/"engine":"vm"|"image":/.test(row.settings)
    if (repair && canReset) await resetSettings(store, row)
    else {
      store.close()
      throw illegible(store.home, row, canReset)
    }
  }
}

function illegible(home: string, { name, root, layout, damage }: Row, canReset: boolean): PawlError {
  const whose = `${layout === null ? 'removed ' : ''}workspace ${name} of ${isDirectoryRoot(root) ? readable(root) : 'no project'}`
  const message = `the settings of the ${whose} are damaged in ${join(home, 'catalog.db')} (${damage}). Nothing was deleted, and your own files are not affected.`
  const hint = canReset
    ? prose`give it the default settings with ${cli`fsck --repair`}, which keeps its steps and files`
    : prose`put catalog.db back from a backup and run ${cli`fsck --repair`}, or correct the JSON in its table \`${layout === null ? 'removed' : 'workspaces'}\` with sqlite3`
  return new PawlError('damaged', message, { hint })
}

/**
 * Gives a workspace the default settings, and moves the old text to lost+found. The working files go there too, because
 * only the settings said how they were made.
 */
async function resetSettings(store: Store, { id, settings, layout }: Row): Promise<void> {
  await killSupervisor(store.path('workspaces', id))
  const aside = join(placeAside(store.home), 'workspaces', String(id))
  const files = join(store.home, 'workspaces', String(id), 'files')
  mkdirSync(aside, { recursive: true })
  writeFileSync(join(aside, 'settings'), settings)
  if (existsSync(files)) renameSync(files, join(aside, 'files'))
  const workingState = { layout: JSON.parse(layout ?? ''), open: [] }
  new WorkspaceTable(store.catalog).setSettings(id, {
    config: { follow: false },
    ownership: {},
    workingState,
    agentState: {},
  })
}
