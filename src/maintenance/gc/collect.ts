// Garbage collection: expires old checkpoints, and frees the disk space of whatever is no longer needed.

import { readdirSync, rmSync } from 'node:fs'
import { dropUnusedDeltas } from '../../engines/index.ts'
import {
  hasExpired,
  isApplied,
  type Log,
  type Logged,
  only,
  recordsOf,
  Sources,
  takenFrom,
  treesOf,
} from '../../evidence/index.ts'
import { keptSetups } from '../../exec/index.ts'
import { keepPositionsOf } from '../../graph/index.ts'
import { diskUse, removeTree } from '../../linux/directories.ts'
import { PawlError, toPawlError } from '../../model/errors.ts'
import { native, toBytes } from '../../model/paths.ts'
import { DAY_MS, HOUR_MS } from '../../model/units.ts'
import type { Notice } from '../../protocol/api.ts'
import { COMPILED } from '../../protocol/home.ts'
import type { Collected } from '../../protocol/upkeep.ts'
import { captureChanges, discardWorkingCopy, isRebuildable } from '../../runtime/index.ts'
import { journalTrees, type Project } from '../../sources/index.ts'
import {
  type Advance,
  isDamage,
  openLayer,
  Reach,
  sweep,
  unlessDamaged,
  usingReserve,
  withProgress,
} from '../../store/index.ts'
import {
  type ExclusiveRegistry,
  type Locked,
  type Registry,
  Transaction,
  type Workspace,
  whyNotUndoable,
} from '../../workspace/index.ts'
import { hasLegibleLog, markRemoved } from '../removal/marking.ts'
import { checkCatalogIsSound } from '../repair/catalog.ts'

/** What an apply replaced is kept this long, whatever `keep:` says. */
const APPLY_KEPT_MS = 7 * DAY_MS

const SWEPT_NOTHING: Notice = {
  message: 'deleted no stored data: part of the store is damaged, so it is not known what is still needed',
  hint: 'mend it with `pawl fsck --repair`. If the damage is in a removed workspace, free that with `pawl gc --removed`',
}

interface Kept {
  workspace: Workspace
  step: number
  events: Logged[]
  endedAt: number
}

/**
 * Collects garbage under the registry's exclusive lock. `thorough` also drops the working files of idle workspaces,
 * which are made again when next needed. `freeRemoved` frees the files of every removed workspace, and not only of
 * those whose time is up.
 */
export function collect(shared: Registry, thorough: boolean, freeRemoved = false): Promise<Collected> {
  const { store } = shared
  const work = async (registry: ExclusiveRegistry, advance: Advance): Promise<Collected> => {
    if (registry.transfers > 0 && !thorough) return { expired: 0, freed: 0, notices: [] }
    if (registry.transfers > 0)
      throw new PawlError('refused', 'an export or an import is under way', { hint: 'try again when it has ended' })
    checkCatalogIsSound(store)
    const before = diskUse(toBytes(store.home))
    // On a full disk, dropping uncommitted writes must make enough room for the rest of the collection.
    abandonWrites(registry)
    for (const { machine } of registry.all()) machine?.storedAhead.clear()
    store.packs.compact(() => false)
    registry.removed.freeFiles(registry.removed.withFiles().filter((each) => freeRemoved || whyNotUndoable(each)))
    const notices: Notice[] = []
    for (const workspace of thorough ? registry.all() : [])
      if (!(await discardIdleWorkingCopy(registry, workspace))) notices.push(keptWorkingFiles(workspace))

    const reach = new Reach(store)
    const layers = new Set<number>()
    let expired = 0
    for (const id of journalTrees(store)) reach.addTree(id)
    for (const project of registry.projects.all()) {
      const workspaces = registry.all(project)
      const removed = registry.recoverable(project)
      if (workspaces.length === 0) project.close()
      if (workspaces.length + removed.length === 0) registry.projects.retire(project)
      else {
        const count = unlessDamaged(() => markProject(project, workspaces, removed, reach, layers))
        if (count === undefined) reach.unwalked.add(`project ${project.id}`)
        expired += count ?? 0
      }
      await advance()
    }
    keepPositionsOf(
      store.catalog,
      [...registry.all(), ...registry.removed.withFiles()].map(({ id }) => id),
    )
    for (const { log } of registry.removed.all()) {
      for (const record of log.legible().flatMap(recordsOf)) reach.addContent(record)
      await advance(0)
    }
    await dropUnusedDeltas(store)
    await sweep(store, { reach, layers, thorough })
    if (reach.unwalked.size > 0) notices.push(SWEPT_NOTHING)
    const known = new Set(registry.all().map(({ id }) => String(id)))
    for (const name of readdirSync(native(store.path('workspaces'))))
      if (!known.has(name)) await removeTree(store.path('workspaces', name))
    // Once no workspace is left, delete the compiled-code caches too, which only make commands start faster.
    for (const name of known.size === 0 ? readdirSync(`${store.home}/run`) : [])
      if (name.startsWith(COMPILED)) rmSync(`${store.home}/run/${name}`, { force: true })
    return { expired, freed: Math.max(0, before - diskUse(toBytes(store.home))), notices }
  }
  return shared.withExclusiveLock((registry) =>
    usingReserve(store.home, () => withProgress('collecting', undefined, (advance) => work(registry, advance))),
  )
}

export interface LastCollection {
  at: number
  stored: number
}

/**
 * Whether to collect now. Verbs wait during a collection, so it must be likely to free something, and not too frequent.
 */
export function isCollectionDue(registry: Registry, last: LastCollection): boolean {
  const stored = storedBytes(registry)
  const workspaces = registry.all()
  if (stored > last.stored * 1.1 && workspaces.some(({ project }) => stored > project.policy.keep.size)) return true
  if (Date.now() - last.at < HOUR_MS) return false
  if (registry.removed.withFiles().some(whyNotUndoable)) return true
  const removed = registry.projects.all().flatMap((project) => registry.recoverable(project))
  const mounted = new Set(
    [...workspaces, ...removed].flatMap(({ project, settings }) => [
      project.layer?.id,
      settings.layer,
      settings.disk?.layer,
    ]),
  )
  if (readdirSync(native(registry.store.path('layers'))).some((name) => !mounted.has(Number(name)))) return true
  return workspaces.some((workspace) => {
    const { project, log } = workspace
    const settled = new Set([...pinnedIn(workspace), ...log.expired()])
    const limit = Date.now() - policyOf(project).days * DAY_MS
    return log.ofType('ended').some(({ step, at }) => !settled.has(step) && Date.parse(at) < limit)
  })
}

export function storedBytes({ store }: Registry): number {
  return diskUse(store.path('packs')) + diskUse(toBytes(`${store.home}/catalog.db`))
}

/** Drops what was written and never committed, which includes the files of virtual merge bases. */
function abandonWrites({ store, projects }: Registry): void {
  store.abandon()
  for (const { graph } of projects.all()) graph.clearCaches()
}

/** Drops the working files of an idle workspace. Returns false if it kept them because their stored copy is damaged. */
async function discardIdleWorkingCopy(registry: Registry, workspace: Locked): Promise<boolean> {
  try {
    await captureChanges(workspace, { full: true })
    if (workspace.machine?.idle === false) return true
    if (workspace.settings.disk && !(await isRebuildable(workspace))) return false
    await discardWorkingCopy(workspace, { isRebuildable: true })
  } catch (error) {
    if (isDamage(error)) return false
    // On a full disk, the workspace's writes stay uncaptured until this collection has made room.
    if (toPawlError(error).code !== 'disk-full') throw error
    abandonWrites(registry)
    workspace.store.packs.compact(() => false)
  }
  return true
}

function keptWorkingFiles({ name }: Workspace): Notice {
  const message = `kept the working files of ${name}, because their stored copy is damaged`
  return { message, hint: 'mend it with `pawl fsck --repair`' }
}

/** Marks what the project keeps, and expires the rest. Gives how many checkpoints expired. */
function markProject(
  project: Project,
  workspaces: Workspace[],
  removed: Workspace[],
  reach: Reach,
  layers: Set<number>,
): number {
  const store = (workspaces[0] ?? removed[0])?.store
  if (!store) return 0
  const useLayer = (id: number | undefined): void => {
    const layer = openLayer(store, id)
    if (!layer) return
    layers.add(layer.id)
    for (const tree of [layer.source, layer.tree]) reach.addTree(tree.id)
  }
  useLayer(project.layer?.id)
  if (project.isHosted) reach.addTree(project.host.id)
  const lasting = [...workspaces, ...removed.filter(hasLegibleLog)]
  new Sources(store.catalog, project.id).keepFor([...workspaces, ...removed].map(({ id }) => id))
  for (const id of keptSetups(project, lasting)) reach.addTree(id)
  for (const workspace of removed) {
    useLayer(workspace.settings.layer)
    markRemoved(workspace, reach)
  }
  const candidates = workspaces.flatMap((workspace) => {
    const { state, settings } = workspace
    for (const id of [settings.layer, settings.disk?.layer]) useLayer(id)
    for (const id of [state.base.id, state.head.id, settings.disk?.floor, settings.disk?.shows])
      if (id) reach.addTree(id)
    return markPinned(workspace, reach)
  })

  const { days, size } = policyOf(project)
  let room = size
  const doomed = candidates
    .sort((a, b) => b.endedAt - a.endedAt || b.step - a.step)
    .filter(({ events, endedAt }) => {
      if (room < 0 || endedAt < Date.now() - days * DAY_MS) return true
      const own = new Reach(store, reach)
      for (const id of events.flatMap(treesOf)) own.addTree(id)
      room -= own.bytes
      if (room >= 0) reach.absorb(own)
      return room < 0
    })
  for (const workspace of workspaces) {
    const transaction = new Transaction(workspace)
    for (const { step } of doomed.filter((each) => each.workspace === workspace).reverse())
      transaction.add(step, { type: 'expired' })
    if (!transaction.isEmpty) transaction.commit()
    for (const id of applyBases(workspace.log)) reach.addTree(id)
  }
  const roots = [...workspaces, ...removed].flatMap((workspace) =>
    workspace.positions.keepAllBut(hasLegibleLog(workspace) ? workspace.log.expired() : new Set()),
  )
  for (const id of project.graph.prune(roots)) reach.addTree(id)
  return doomed.length
}

/** Returns the project's `keep:` limits. If the policy cannot be read there are no limits, so that nothing expires. */
function policyOf(project: Project): Project['policy']['keep'] {
  try {
    project.expire()
    project.reload()
    return project.policy.keep
  } catch (error) {
    if (error instanceof PawlError) return { days: Number.POSITIVE_INFINITY, size: Number.POSITIVE_INFINITY }
    throw error
  }
}

/** Marks as reachable every record, and the trees of the steps that cannot expire. Returns the steps that can. */
function markPinned(workspace: Workspace, reach: Reach): Kept[] {
  const { log } = workspace
  const steps = new Map<number, Logged[]>()
  for (const event of log.all()) {
    for (const record of recordsOf(event)) reach.addContent(record)
    if (!steps.get(event.step)?.push(event)) steps.set(event.step, [event])
  }
  const pinned = new Set(pinnedIn(workspace))
  return [...steps].flatMap(([step, events]) => {
    if (hasExpired(events)) return []
    const endedAt = Date.parse(only(events, 'ended')[0]?.at ?? '')
    const recentApply = only(events, 'changed').some(isApplied) && endedAt > Date.now() - APPLY_KEPT_MS
    if (!recentApply && !pinned.has(step) && !Number.isNaN(endedAt)) return { workspace, step, events, endedAt }
    for (const id of events.flatMap(treesOf)) reach.addTree(id)
    return []
  })
}

/**
 * Returns the steps that never expire: the latest, the named, those that a fork or merge took, and the last reviewed.
 */
function pinnedIn({ id, log, store }: Workspace): number[] {
  const reviewed = log.latest('reviewed', 1).map(({ step }) => step)
  return [log.lastStep, ...log.names().values(), ...takenFrom(store.catalog, id), ...reviewed]
}

/**
 * Returns the bases before and after each apply since the oldest checkpoint that has not expired. To restore a
 * checkpoint, pawl must know how each later apply moved the base.
 */
export function applyBases(log: Log): string[] {
  const expired = log.expired()
  const oldest = log.ofType('ended').find(({ step }) => !expired.has(step))
  return (oldest ? log.ofType('changed', oldest.seq) : []).flatMap((event) => (isApplied(event) && event.base) || [])
}
