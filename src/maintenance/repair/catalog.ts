// Checks that the catalog can be trusted, and recovers from one that is older than the rest of the store, as a restored
// backup is.
import { constants, copyFileSync, mkdirSync, readdirSync, renameSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { killSupervisor, matchesRecord, Qemu, VmFiles } from '../../engines/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { endOfPack, hasLayer, placeAside, type Store, unlessDamaged } from '../../store/index.ts'
import { copySettings, decodeSettings, WorkspaceTable } from '../../workspace/index.ts'
import { checkSettingsAreLegible } from './illegible-settings.ts'

/**
 * Refuses a catalog that is outdated or has illegible settings. With `repair` it accepts the catalog instead, and sets
 * aside the files that the catalog does not know. Call before anything else uses the store.
 */
export async function checkCatalogIsLatest(store: Store, repair: boolean): Promise<void> {
  const { catalog, home } = store
  await checkSettingsAreLegible(store, repair)
  if (!catalog.isOutdated) return
  if (!repair) {
    store.close()
    const message = `${join(home, 'catalog.db')} is older than the rest of ${home}, or belongs to another store. Nothing was deleted, and your own files are not affected.`
    throw new PawlError('damaged', message, {
      hint: prose`put the latest catalog.db back, with its -wal file if it has one, or go on from this one with ${cli`fsck --repair`}. This one lacks the latest side effects, so ${cli`once`} would repeat them`,
    })
  }
  const aside = placeAside(home)
  const keep = (directory: string, name: string, how: (from: string, to: string) => void = renameSync): void => {
    mkdirSync(join(aside, directory), { recursive: true })
    how(join(home, directory, name), join(aside, directory, name))
  }
  const namesIn = (directory: string): string[] => readdirSync(join(home, directory))

  for (const name of namesIn('workspaces')) {
    const directory = store.path('workspaces', name)
    await killSupervisor(directory)
    await Qemu.killIn(new VmFiles({ directory }).running)
    if (!unlessDamaged(() => resumeWorkingFiles(store, Number(name)))) keep('workspaces', name)
  }
  for (const name of namesIn('layers')) if (!hasLayer(store, Number(name))) keep('layers', name)
  for (const name of namesIn('packs')) {
    const end = endOfPack(catalog, Number.parseInt(name, 10))
    if (!end) keep('packs', name)
    else if (statSync(join(home, 'packs', name)).size > end)
      keep('packs', name, (from, to) => copyFileSync(from, to, constants.COPYFILE_FICLONE))
  }
  catalog.acceptAsLatest()
}

/** Refuses if catalog.db was deleted or replaced under the daemon, which still has the true one open. */
export function checkCatalogIsInPlace({ catalog, home }: Store): void {
  if (!catalog.isDisplaced) return
  const message = `${join(home, 'catalog.db')} was deleted or replaced while the daemon ran. Nothing is lost yet.`
  throw new PawlError('damaged', message, { hint: prose`run ${cli`daemon stop`}, which writes it again` })
}

/** Refuses a corrupt catalog, because a collection deletes whatever the catalog does not refer to. */
export function checkCatalogIsSound([problem]: string[]): void {
  if (!problem) return
  throw new PawlError('damaged', `nothing was deleted, because of damage to the ${problem}`, {
    hint: prose`run ${cli`daemon stop`}, put catalog.db back from a backup, and run ${cli`fsck --repair`}. With no backup, apply your work and move PAWL_HOME aside`,
  })
}

/**
 * Keeps a workspace's working files if they match the catalog's record, and returns whether they do. What was written
 * there since then becomes a background step.
 */
function resumeWorkingFiles(store: Store, id: number): boolean {
  const table = new WorkspaceTable(store.catalog)
  const row = table.get(id)
  const settings = row && decodeSettings(row)
  const disk = settings?.workingState.disk
  if (!disk || disk.condition === 'torn' || !matchesRecord(store, store.path('workspaces', id), disk)) return false
  table.setSettings(id, copySettings(settings, { workingState: { disk: { ...disk, condition: 'ahead' } } }))
  return true
}
