// Searches for good copies of damaged content, in the likeliest places first.
import { randomUUID } from 'node:crypto'
import { closeSync, lstatSync, openSync, rmSync } from 'node:fs'
import { linesOf } from '../../git/index.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { child, native, toBytes } from '../../model/paths.ts'
import { workingDirectories } from '../../runtime/index.ts'
import type { Repository } from '../../sources/index.ts'
import { LOST_AND_FOUND, type Store, type Wanted } from '../../store/index.ts'
import { pathOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import type { Registry } from '../../workspace/index.ts'

/**
 * Searches the host, working files, layers, lost+found and Git. `keys` are where the wanted contents were last seen.
 */
export async function searchEverywhere(registry: Registry, wanted: Wanted, keys: Key[]): Promise<void> {
  const { store } = registry
  const projects = registry.projects.all()
  const local = projects.filter(({ source }) => source.directory)
  for (const path of new Set(local.flatMap(({ layout }) => keys.map((key) => pathOf(layout, key))))) {
    const stats = tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], () => lstatSync(native(path)))
    if (stats?.isFile()) wanted.consider(path, stats.size)
  }
  const directories = [
    ...registry.all().flatMap(workingDirectories),
    store.path('layers'),
    ...local.flatMap(({ layout }) => layout.zones.map((zone) => zone.path)),
    child(toBytes(store.home), LOST_AND_FOUND),
  ]
  for (const directory of directories) await wanted.searchBelow(directory)
  for (const { source } of projects)
    if (source.repository && !wanted.isEmpty) await searchRepository(store, source.repository, wanted)
}

/** Searches the project's Git repository, which has every version of a file that was committed or staged. */
async function searchRepository(store: Store, repository: Repository, wanted: Wanted): Promise<void> {
  const git = repository.git(process.env)
  const draft = store.path('tmp', randomUUID())
  try {
    for (const line of linesOf(await git(['cat-file', '--batch-all-objects', '--unordered', '--batch-check']))) {
      const [id = '', type, size] = line.split(' ')
      if (type !== 'blob' || !wanted.wantsSize(Number(size))) continue
      const stdout = openSync(native(draft), 'w', 0o600)
      await git(['cat-file', 'blob', id], { stdout, accept: [128] }).finally(() => closeSync(stdout))
      wanted.consider(draft, Number(size), `the Git object ${id}`)
    }
  } catch (error) {
    // The project is no repository, or Git is not installed.
    if (!(error instanceof PawlError && ['refused', 'unsupported'].includes(error.code))) throw error
  } finally {
    rmSync(native(draft), { force: true })
  }
}
