// Copies a running store into a directory that is itself a PAWL_HOME. All that the new catalog needs is written and
// flushed first. Renaming that catalog into place completes the backup, and only then does anything old go.

import { existsSync, mkdirSync, readdirSync, renameSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { bootId } from '../../linux/boot-id.ts'
import { flush, removeTree } from '../../linux/directories.ts'
import { noticeOf, PawlError } from '../../model/errors.ts'
import { isWithin, toBytes } from '../../model/paths.ts'
import type { Remote } from '../../model/threads.ts'
import type { Notice } from '../../protocol/api.ts'
import type { BackedUp } from '../../protocol/upkeep.ts'
import { enforce, unstoredIn } from '../../runtime/index.ts'
import { forgetJournals, secretsKeyFile } from '../../sources/index.ts'
import {
  type Advance,
  addBackupDirectory,
  BackupCopier,
  Catalog,
  type Inventory,
  LOST_AND_FOUND,
  logged,
  noteLayersCopied,
  reservePackNumbers,
  type Store,
  withProgress,
  withReader,
} from '../../store/index.ts'
import type { Registry } from '../../workspace/index.ts'
import { checkCatalogIsInPlace } from '../repair/catalog.ts'
import { claimDestination, type Destination, MANIFEST, prepareDirectory, writeManifest } from './destination.ts'

/**
 * What is not copied as plain files. `workspaces` has the sockets and pids of running supervisors and guests, and
 * without it a restored store cannot reach those. `ssh` names this PAWL_HOME in its settings. Deltas and
 * clones are made again from the store.
 */
const NOT_PLAIN = [
  'packs',
  'layers',
  'workspaces',
  'deltas',
  'clones',
  'run',
  'tmp',
  'ssh',
  'generation',
  LOST_AND_FOUND,
  MANIFEST,
]

/** Backs the store up. If `signal` aborts, it stops after the pack or layer that it is copying. */
export async function backUp(registry: Registry, given: string, signal: AbortSignal): Promise<BackedUp> {
  const { store } = registry
  checkCatalogIsInPlace(store)
  const directory = prepareDirectory(registry, given)
  if (addBackupDirectory(store.catalog, directory)) await applyNewRules(registry)
  const notices = await captureAll(registry)
  if (!isWithin(toBytes(secretsKeyFile(store)), toBytes(store.home)))
    notices.push({ code: 'left-out', message: `the key for secrets, ${secretsKeyFile(store)}, is not in the backup` })
  const work = async (advance: Advance): Promise<BackedUp> => {
    const destination = claimDestination(registry, directory)
    const copy = async (copier: Remote<BackupCopier>): Promise<number> => {
      try {
        return await new Backup(store, destination, copier, signal).write()
      } finally {
        await copier.finish()
      }
    }
    const copied = await withReader(store, BackupCopier, { isSmall: false, advance }, copy).finally(destination.release)
    return { directory: destination.directory, copied, notices }
  }
  return registry.upkeep.run(() => registry.lock.shared(() => withProgress('backing up', undefined, work)))
}

/** Closes a new backup directory to the workspaces that see the host's files, before anything is copied there. */
async function applyNewRules(registry: Registry): Promise<void> {
  const projects = registry.projects.all().filter(({ source }) => source.hostAccess)
  for (const { resolver } of projects) resolver.forget()
  for (const workspace of registry.unfinished()) {
    if (!workspace.workingCopy || !projects.includes(workspace.project)) continue
    await workspace.withLock('changes', enforce).catch(logged('could not close the backup to a workspace', workspace))
  }
}

/** Stores what running processes have written, such as a service's database, and tells of what cannot be stored. */
async function captureAll(registry: Registry): Promise<Notice[]> {
  const notices: Notice[] = []
  for (const workspace of registry.unfinished()) {
    const leftOut = `the backup lacks the latest writes of the workspace ${workspace.name} (${workspace.tenant})`
    try {
      if (workspace.workingState.disk?.condition === 'ahead') await workspace.lockAndCapture()
      if (unstoredIn(workspace).length > 0)
        notices.push({ code: 'unstored-files', message: `${leftOut}: some files cannot be stored` })
    } catch (error) {
      if (!workspace.removed) notices.push(noticeOf(error, `${leftOut}: `))
    }
  }
  return notices
}

class Backup {
  private readonly store: Store
  private readonly directory: string
  private readonly manifest: Destination['manifest']
  private readonly copier: Remote<BackupCopier>
  private readonly signal: AbortSignal
  private copied = 0

  constructor(store: Store, { directory, manifest }: Destination, copier: Remote<BackupCopier>, signal: AbortSignal) {
    this.store = store
    this.directory = directory
    this.manifest = manifest
    this.copier = copier
    this.signal = signal
  }

  /** Returns the bytes that were written. */
  async write(): Promise<number> {
    const { store, directory, copier } = this
    const [scratch, draft] = [join(directory, 'tmp'), join(directory, 'tmp/catalog.db')]
    await removeTree(toBytes(scratch))
    for (const name of ['tmp', 'packs', 'layers']) mkdirSync(join(directory, name), { recursive: true, mode: 0o700 })
    const at = new Date().toISOString()
    const inventory = await copier.snapshot(draft)
    const lastPack = inventory.packs.reduce((last, { pack }) => Math.max(last, pack), 0)
    reservePackNumbers(store.catalog, lastPack)
    await this.copyPacks(inventory)
    await this.copyLayers(inventory)
    const names = plainNamesIn(store.home)
    const everCopied = [...new Set([...this.manifest.names, ...names])]
    writeManifest(directory, { ...this.manifest, names: everCopied })
    for (const name of names) await this.step(() => copier.copyFiles(name, directory))
    await copier.finish()
    amend(draft, lastPack)
    await copier.flushAll(directory)
    await this.step(() => statSync(draft).size)

    renameSync(draft, join(directory, 'catalog.db'))
    flush(toBytes(directory))
    const packs = Object.fromEntries(inventory.packs.map(({ pack, end }) => [pack, end]))
    const layers = Object.fromEntries(inventory.layers.map(({ project, id }) => [project, id]))
    for (const name of everCopied) if (existsSync(join(directory, name))) await copier.dropDeleted(name, directory)
    writeManifest(directory, { id: this.manifest.id, at, packs, layers, names })
    this.keepOnly('packs', new Set(inventory.packs.map(({ pack }) => `${pack}.pack`)))
    this.keepOnly('layers', new Set(inventory.layers.map(({ id }) => String(id))))
    await removeTree(toBytes(scratch))
    return this.copied
  }

  private async copyPacks({ packs }: Inventory): Promise<void> {
    for (const { pack, end } of packs) {
      const file = join(this.directory, 'packs', `${pack}.pack`)
      const from = Math.min(this.manifest.packs[pack] ?? 0, statSync(file, { throwIfNoEntry: false })?.size ?? 0)
      if (from < end) await this.step(() => this.copier.copyPack(pack, from, file))
    }
  }

  /** A layer never changes, so one that is there already is whole. */
  private async copyLayers({ layers }: Inventory): Promise<void> {
    const placeOf = (id: number): string => join(this.directory, 'layers', String(id))
    const latest = { ...this.manifest.layers }
    for (const layer of layers) {
      const [draft, earlier] = [join(this.directory, 'tmp/layer'), latest[layer.project]]
      if (!existsSync(placeOf(layer.id))) {
        mkdirSync(draft, 0o700)
        const reused = earlier === undefined ? undefined : toBytes(placeOf(earlier))
        await this.step(() => this.copier.copyLayer(layer, toBytes(draft), reused))
        await this.copier.flushAll(draft)
        renameSync(draft, placeOf(layer.id))
      }
      latest[layer.project] = layer.id
    }
  }

  private async step(copy: () => Promise<number> | number): Promise<void> {
    if (this.signal.aborted) throw new PawlError('aborted', 'the backup was interrupted')
    this.copied += await copy()
  }

  /** What goes is moved aside first, so that a layer which is half deleted is never taken for a whole one. */
  private keepOnly(folder: string, wanted: Set<string>): void {
    for (const name of readdirSync(join(this.directory, folder)).filter((each) => !wanted.has(each)))
      renameSync(join(this.directory, folder, name), join(this.directory, 'tmp', `${folder}-${name}`))
  }
}

function plainNamesIn(home: string): string[] {
  return readdirSync(home).filter((name) => !NOT_PLAIN.includes(name) && !name.startsWith('catalog.db'))
}

/** Makes the catalog's snapshot true of the backup. */
function amend(draft: string, lastPack: number): void {
  const copy = new Catalog(draft)
  try {
    noteLayersCopied(copy, bootId())
    reservePackNumbers(copy, lastPack)
    // The original finishes an apply that was under way. A restored store would roll it back, in the user's files.
    forgetJournals(copy)
  } finally {
    copy.close()
  }
}
