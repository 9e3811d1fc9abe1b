// Garbage collection: expires old checkpoints, and frees the disk space of whatever is no longer needed. It runs beside
// the verbs, which pin what they use. docs/architecture.md explains why that is safe.

import { randomUUID } from 'node:crypto'
import { readdirSync, renameSync, rmSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { dropUnusedDeltas, keepOnlyDeltas } from '../../engines/index.ts'
import { setupTrees } from '../../exec/index.ts'
import { keepPositionsOf } from '../../graph/index.ts'
import { diskUse, removeTree } from '../../linux/directories.ts'
import { toPawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { native, readable, toBytes } from '../../model/paths.ts'
import type { Remote } from '../../model/threads.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { COMPILED } from '../../protocol/home.ts'
import type { Collected } from '../../protocol/upkeep.ts'
import { journalTrees, type Project } from '../../sources/index.ts'
import {
  type Advance,
  compact,
  isSmallStore,
  joinRoots,
  type Roots,
  type Store,
  sweep,
  usingReserve,
  withProgress,
  withReader,
} from '../../store/index.ts'
import { type Registry, rootsOf, rootsOfTemplate, templatesInStore, whyNotUndoable } from '../../workspace/index.ts'
import { checkCatalogIsInPlace, checkCatalogIsSound } from '../repair/catalog.ts'
import { keepSizesOf } from '../sizes/counters.ts'
import { skippingDamage } from './damage.ts'
import { Marker, type MarkQuery } from './marker.ts'
import { orphanNotices } from './orphans.ts'
import { limitsOf, prune } from './prune.ts'
import { discardIfIdle } from './working-copies.ts'

/** The share of dead bytes above which a pack is rewritten. */
const WORTH_REWRITING = { usually: 0.25, thoroughly: 0.01, never: 1 }
/** The longest that pruning waits for a project's verbs, when it waits at all. New verbs queue behind it meanwhile. */
const PATIENCE_MS = 1000

const SWEPT_NOTHING: Notice = worded({
  code: 'damaged',
  message: 'deleted no stored data: part of the store is damaged, so it is not known what is still needed',
  hint: prose`mend it with ${cli`fsck --repair`}. If the damage is in a removed workspace, free that with ${cli`gc --removed`}`,
})

export interface CollectOptions {
  /**
   * Also drops the working files of idle workspaces, rewrites every pack with garbage in it, and names the workspaces
   * whose project is gone.
   */
  thorough?: boolean | undefined
  /** Frees the files of every removed workspace, and not only of those whose time is up. */
  freeRemoved?: boolean | undefined
  /** Prunes only these projects, so that no other project is disturbed. */
  projects?: Project[] | undefined
}

/** The stores whose last collection ran beside other work, and so may have left garbage. */
export const unfinished = new WeakSet<Store>()

export function collect(registry: Registry, options: CollectOptions = {}): Promise<Collected> {
  const { store } = registry
  const work = async (advance: Advance): Promise<Collected> => {
    checkCatalogIsInPlace(store)
    const collected: Collected = { expired: 0, freed: 0, notices: [] }
    const before = await storedBytes(store)
    const inTurn = (phase: (marker: Remote<Marker>) => Promise<void>): Promise<void> =>
      registry.upkeep.run(() =>
        registry.lock.shared(() => withReader(store, Marker, { isSmall: isSmallStore(store) }, phase)),
      )
    const begin = async (marker: Remote<Marker>): Promise<void> => {
      checkCatalogIsSound(await marker.catalogProblems())
      await makeRoom(registry, marker)
    }
    if (options.thorough) {
      await inTurn(begin)
      // This waits for each workspace's own verb, so it holds no other lock meanwhile.
      for (const id of registry.table.ids())
        await skippingDamage(collected, async () => {
          if (!registry.has(id)) return
          const { freed, notices, isDiskFull } = await discardIfIdle(registry.get(id))
          collected.freed += freed
          collected.notices.push(...notices)
          if (isDiskFull) await inTurn((marker) => makeRoom(registry, marker))
        })
    }
    await inTurn(async (marker) => {
      if (!options.thorough) await begin(marker)
      registry.removed.freeFiles(
        registry.removed.withFiles().filter((each) => options.freeRemoved || whyNotUndoable(each)),
      )
      await registry.registrations.release()
      unfinished.delete(store)
      await skippingDamage(collected, () => pruneProjects(registry, marker, options, collected))
      await skippingDamage(collected, async () =>
        keepOnlyDeltas(
          store,
          (await templatesInStore(registry)).map(({ trees }) => trees.files),
        ),
      )
      collected.freed += await dropUnusedDeltas(store)
      await markAndSweep(registry, marker, options, collected, advance)
      collected.freed += await deleteStrayFiles(registry)
    })
    if (options.thorough) await skippingDamage(collected, () => collected.notices.push(...orphanNotices(registry)))
    return { ...collected, freed: Math.max(0, collected.freed + before - (await storedBytes(store))) }
  }
  return usingReserve(store.home, () => withProgress('collecting', undefined, work))
}

/** Frees the space of an erased workspace. If a long check or collection is running, that is left for later. */
export async function collectAfterErasing(registry: Registry, projects: Project[]): Promise<Collected> {
  const isFree = await Promise.race([registry.upkeep.run(() => true), setTimeout(2 * PATIENCE_MS, false)])
  if (isFree) return collect(registry, { projects })
  unfinished.add(registry.store)
  return {
    expired: 0,
    freed: 0,
    notices: [
      {
        code: 'collection-postponed',
        message: 'the store is being checked or collected, so the space will be freed later',
      },
    ],
  }
}

/** Frees the little that a removal leaves while it can be undone. That takes no walk of the store. */
export async function tidyAfterRemoval(registry: Registry, project: Project): Promise<Collected> {
  await project.lock.tryExclusive(0, () => registry.all(project).length === 0 && project.close())
  return { expired: 0, freed: await dropUnusedDeltas(registry.store), notices: [] }
}

/** The disk space of the packs and the catalog. */
export async function storedBytes(store: Store): Promise<number> {
  const files = [store.path('packs'), ...['', '-wal'].map((ending) => toBytes(`${store.home}/catalog.db${ending}`))]
  return (await Promise.all(files.map(diskUse))).reduce((sum, bytes) => sum + bytes)
}

/**
 * Drops what was written and never committed. On a full disk, that must make enough room for the rest of the collection.
 * While a verb runs, such writes may be its own, so they stay.
 */
async function makeRoom({ store, projects }: Registry, marker: Remote<Marker>): Promise<void> {
  if (store.pins.isIdle) {
    store.abandon()
    for (const { graph } of projects.all()) graph.clearCaches()
  }
  await compact(store, marker, WORTH_REWRITING.never)
}

async function pruneProjects(
  registry: Registry,
  marker: Remote<Marker>,
  { thorough, projects }: CollectOptions,
  collected: Collected,
): Promise<void> {
  const pruneOne = async (project: Project): Promise<void> => {
    const workspaces = registry.all(project).map(({ id }) => id)
    const roots = joinRoots([project.roots, ...registry.withFiles(project).map(rootsOf)])
    const expiring =
      workspaces.length > 0 ? await marker.chooseExpiring({ workspaces, roots, ...limitsOf(project) }) : []
    const patience = thorough || projects || expiring.length > 0 ? PATIENCE_MS : 0
    const expired = await project.lock
      .tryExclusive(patience, () => prune(registry, project, expiring))
      // A full disk can refuse a running verb's writes, and with them every commit. The sweep needs none.
      .catch((error) =>
        toPawlError(error).code === 'disk-full' && !registry.store.pins.isIdle ? undefined : Promise.reject(error),
      )
    collected.expired += expired ?? 0
    if (expired !== undefined) return
    unfinished.add(registry.store)
    const { directory } = project.source
    const place = directory ? readable(directory) : 'the workspaces with no project'
    collected.notices.push({
      code: 'collection-postponed',
      message: `a verb is running in ${place}, so some space there will be freed later`,
    })
  }
  for (const project of projects ?? registry.projects.all())
    if (!project.isStale) await skippingDamage(collected, () => pruneOne(project))
  const ids = [...registry.table.ids(), ...registry.removed.withFiles().map(({ id }) => id)]
  keepPositionsOf(registry.store.catalog, ids)
  keepSizesOf(registry.store.catalog, ids)
}

function markAndSweep(
  registry: Registry,
  marker: Remote<Marker>,
  { thorough }: CollectOptions,
  collected: Collected,
  advance: Advance,
): Promise<void> {
  const { store } = registry
  if (!store.pins.isIdle) unfinished.add(store)
  return store.pins.collecting(async () => {
    const query = await skippingDamage(collected, () => gatherRoots(registry, advance))
    if (!query || !(await marker.mark(query))) return void collected.notices.push(SWEPT_NOTHING)
    collected.freed += await sweep(store, () => marker.nextGarbage(), advance)
    await compact(store, marker, thorough ? WORTH_REWRITING.thoroughly : WORTH_REWRITING.usually)
    await store.catalog.shrink(() => advance(0))
  })
}

async function gatherRoots(registry: Registry, advance: Advance): Promise<MarkQuery> {
  const { store } = registry
  const all: Roots[] = [{ trees: journalTrees(store) }, ...(await templatesInStore(registry)).map(rootsOfTemplate)]
  for (const project of registry.projects.all()) {
    project.graph.clearCaches()
    const workspaces = registry.withFiles(project)
    const storedAhead = workspaces.flatMap(({ workingCopy }) => [...(workingCopy?.captures.storedAhead.values() ?? [])])
    const trees = [...project.graph.trees(), ...setupTrees(store.catalog, project)]
    all.push(project.roots, { trees, contents: storedAhead }, ...workspaces.map(rootsOf))
    await advance()
  }
  // The pins come last: a root that was replaced while the others were gathered is among them by now.
  return {
    roots: joinRoots(all),
    pinned: store.pins.roots(),
    living: registry.table.ids(),
    withoutFiles: registry.removed.all().flatMap(({ id, files }) => (files ? [] : id)),
  }
}

/** Deletes the directories of workspaces that no longer exist, and returns the bytes freed. */
async function deleteStrayFiles(registry: Registry): Promise<number> {
  const { store } = registry
  const known = new Set(registry.table.ids().map(String))
  // Move them aside first, because undoing a removal makes the same directory again.
  const strays = readdirSync(native(store.path('workspaces')))
    .filter((name) => !known.has(name))
    .map((name) => {
      const aside = store.path('tmp', randomUUID())
      renameSync(native(store.path('workspaces', name)), native(aside))
      return aside
    })
  // Once no workspace is left, delete the compiled-code caches too, which only make commands start faster.
  for (const name of known.size === 0 ? readdirSync(`${store.home}/run`) : [])
    if (name.startsWith(COMPILED)) rmSync(`${store.home}/run/${name}`, { force: true })
  let freed = 0
  for (const aside of strays) {
    freed += await diskUse(aside)
    await removeTree(aside)
  }
  return freed
}
