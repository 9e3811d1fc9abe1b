// The directory that a backup goes to: whether it may be written, and what its `backup.json` says is in it.
import { randomUUID } from 'node:crypto'
import * as fs from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { z } from 'zod'
import { flush } from '../../linux/directories.ts'
import { tryLock } from '../../linux/files.ts'
import { PawlError, tolerate } from '../../model/errors.ts'
import { isWithin, toBytes } from '../../model/paths.ts'
import type { Registry } from '../../workspace/index.ts'

export const MANIFEST = 'backup.json'
/** Every workspace can read these, and a backup holds keys and every tenant's files. */
const SHOWN_TO_ALL = ['/usr', '/etc']
/** What a directory can hold before its first manifest: a filesystem's own folder, and the start of a backup. */
const HARMLESS = ['lost+found', `${MANIFEST}.draft`]

const manifest = z.object({
  /**
   * Each backup gets a new id, which the store keeps too. A store and its restored copy go separate ways with the same
   * numbers for their packs and layers, so only the one that wrote the directory last may add to it.
   */
  id: z.string(),
  /** When the catalog of the last whole backup was copied. */
  at: z.string().optional(),
  /** How much of each pack is there for certain, by its number. */
  packs: z.record(z.string(), z.number()),
  /** The layer of each project that was copied last. */
  layers: z.record(z.string(), z.number()),
  /** The other files and directories that were copied from PAWL_HOME. Any further ones are the user's. */
  names: z.array(z.string().regex(/^(?!\.\.?$)[^/]+$/)),
})
export type Manifest = z.infer<typeof manifest>

export interface Destination {
  directory: string
  manifest: Manifest
  release(): void
}

/** Refuses a directory that cannot take a backup, makes it if need be, and returns its real path. */
export function prepareDirectory(registry: Registry, given: string): string {
  const directory = realPathOf(given)
  checkPlace(registry, directory)
  earlierBackup(registry, directory)
  fs.mkdirSync(directory, { recursive: true })
  fs.chmodSync(directory, 0o700)
  return directory
}

function earlierBackup({ store: { catalog } }: Registry, directory: string): Manifest | undefined {
  const earlier = readManifest(directory)
  if (earlier && fs.existsSync(join(directory, 'workspaces')))
    throw refusal(directory, 'has been used as a PAWL_HOME since its backup, and may hold work of its own')
  if (earlier && !catalog.fact(`backup ${earlier.id}`)) throw refusal(directory, 'holds a backup of another store')
  return earlier
}

/** Locks a prepared directory against daemons and other backups. */
export function claimDestination(registry: Registry, directory: string): Destination {
  const { catalog } = registry.store
  const earlier = earlierBackup(registry, directory)
  const current = { packs: {}, layers: {}, names: [], ...earlier, id: randomUUID() }
  catalog.keepFact(`backup ${current.id}`, true)
  writeManifest(directory, current)
  if (earlier) catalog.deleteFact(`backup ${earlier.id}`)
  // With this file and no catalog, pawl refuses to start in a first backup that was cut short.
  fs.writeFileSync(join(directory, 'generation'), '', { flag: 'a', mode: 0o600 })
  fs.mkdirSync(join(directory, 'run'), { recursive: true, mode: 0o700 })
  const lock = fs.openSync(join(directory, 'run/daemon.lock'), 'a', 0o600)
  if (tryLock(lock)) return { directory, manifest: current, release: () => fs.closeSync(lock) }
  fs.closeSync(lock)
  throw refusal(directory, 'is in use by another daemon')
}

export function writeManifest(directory: string, content: Manifest): void {
  const file = join(directory, MANIFEST)
  fs.writeFileSync(`${file}.draft`, `${JSON.stringify(content)}\n`, { mode: 0o600, flush: true })
  fs.renameSync(`${file}.draft`, file)
  flush(toBytes(directory))
}

/** Returns undefined for a directory that is empty or missing. */
function readManifest(directory: string): Manifest | undefined {
  if (fs.statSync(directory, { throwIfNoEntry: false })?.isDirectory() === false)
    throw refusal(directory, 'is not a directory')
  const names = tolerate(['ENOENT'], () => fs.readdirSync(directory)) ?? []
  if (names.every((name) => HARMLESS.includes(name))) return undefined
  try {
    return manifest.parse(JSON.parse(fs.readFileSync(join(directory, MANIFEST), 'utf8')))
  } catch {
    throw refusal(directory, 'holds something other than a backup of pawl')
  }
}

function checkPlace({ store, projects }: Registry, directory: string): void {
  const path = toBytes(directory)
  if (isWithin(path, toBytes(store.home))) throw refusal(directory, 'is inside PAWL_HOME')
  const shown = [...SHOWN_TO_ALL, ...projects.all().flatMap(({ source }) => source.directory || [])]
  if (shown.some((each) => isWithin(path, each)))
    throw refusal(directory, "is where workspaces can read it, and a backup holds pawl's keys")
}

/** Resolves the symlinks in as much of the path as exists. */
function realPathOf(path: string): string {
  return tolerate(['ENOENT'], () => fs.realpathSync(path)) ?? join(realPathOf(dirname(path)), basename(path))
}

function refusal(directory: string, problem: string): PawlError {
  return new PawlError('refused', `${directory} ${problem}. Nothing was copied.`, {
    hint: 'back up to a new or empty directory elsewhere',
  })
}
