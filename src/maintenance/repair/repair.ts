// `fsck --repair`: mends what the check found, from whatever good copies there are. It deletes nothing.

import { toPawlError } from '../../model/errors.ts'
import { isWithin, readable } from '../../model/paths.ts'
import { count } from '../../model/units.ts'
import type { Checked } from '../../protocol/upkeep.ts'
import { captureChanges, isWalkable, rescan, resetWorkingFiles, stop } from '../../runtime/index.ts'
import type { Project } from '../../sources/index.ts'
import {
  isDamage,
  isIntact,
  type LowerFile,
  nameOfLower,
  type Store,
  unlessDamaged,
  Wanted,
} from '../../store/index.ts'
import type { FileEntry, Tree } from '../../tree/tree.ts'
import type { ExclusiveRegistry, Registry } from '../../workspace/index.ts'
import { check } from '../fsck.ts'
import { adviceOnLosses } from './advice.ts'
import { checkCatalogIsInPlace } from './catalog.ts'
import { type Damage, labelOf } from './checker.ts'
import { mendHistory } from './history.ts'
import { rewrite } from './lower.ts'
import { searchEverywhere } from './sources.ts'

/** Repairs the store. The report has the problems that remain, and in `repaired` what was mended. */
export function repair(shared: Registry): Promise<Checked> {
  return shared.withExclusiveLock(async (registry) => {
    checkCatalogIsInPlace(registry.store)
    // No checkpoint can be taken in a broken history, so that comes first.
    const repaired = mendHistories(registry, registry.projects.all())
    // Capture before mending, because what commands made from a damaged file can be identified only while it is
    // damaged.
    for (const workspace of registry.all()) await captureChanges(workspace).catch(ignoreDamage)
    let found = await check(registry)
    if (found.damage.trees.size > 0) {
      repaired.push(...(await mendTrees(registry, found.damage)))
      found = await check(registry)
    }
    const { contents, lowerFiles } = found.damage
    if (contents.size + lowerFiles.length > 0) {
      repaired.push(...(await mendContents(registry, found.damage)), ...(await mendLowerFiles(registry, lowerFiles)))
      repaired.push(
        ...(await replaceSnapshots(
          registry,
          lowerFiles.filter((file) => !isIntact(file)),
        )),
      )
      found = await check(registry)
    }
    // Histories and working files are rebuilt from stored data, so they are mended after it.
    const { histories, workingFiles } = found.damage
    if (histories.length + workingFiles.size > 0) {
      repaired.push(...mendHistories(registry, histories), ...(await mendWorkingFiles(registry, workingFiles)))
      found = await check(registry)
    }
    const notices = [...found.report.notices, ...(await adviceOnLosses(registry, found.damage))]
    return { ...found.report, repaired, notices }
  })
}

function mendHistories(registry: ExclusiveRegistry, projects: Project[]): string[] {
  return projects.flatMap((project) => {
    const { placed, relinked } = mendHistory(registry.store, project, registry.withFiles(project))
    return [
      ...(relinked > 0 ? [`${count(relinked, 'node')} of the history of ${readable(project.root)}`] : []),
      ...placed.map((workspace) => `the place of ${labelOf(workspace)} in the history, from its checkpoints`),
    ]
  })
}

async function mendWorkingFiles(registry: ExclusiveRegistry, changed: Damage['workingFiles']): Promise<string[]> {
  const told: string[] = []
  for (const workspace of registry.all()) {
    const keys = changed.get(workspace)
    if (!keys) continue
    try {
      await resetWorkingFiles(workspace, keys)
      told.push(`the working files of ${labelOf(workspace)}, from the store`)
    } catch (error) {
      ignoreDamage(error)
    }
  }
  return told
}

/**
 * Mends damaged trees. No plain file holds a copy of a tree, so it is recovered from the daemon's memory or by scanning
 * the files again.
 */
async function mendTrees(registry: ExclusiveRegistry, { trees }: Damage): Promise<string[]> {
  const { store } = registry
  const told: string[] = []
  for (const project of registry.projects.all()) {
    const workspaces = registry.withFiles(project)
    const own = (): Tree[] => [project.host, ...(project.layer ? [project.layer.source, project.layer.tree] : [])]
    const states = workspaces.flatMap(({ state, workingCopy }) => [
      state.base,
      state.head,
      ...(workingCopy ? [workingCopy.lowerTree] : []),
    ])
    storeAgain(store, [...own(), ...states], trees)
    if (workspaces.length > 0 && !own().every((tree) => isWalkable(store, tree.id))) {
      told.push(...(await snapshotAgain(project)))
      storeAgain(store, own(), trees)
    }
    for (const workspace of workspaces) {
      if (!(await rescan(workspace))) continue
      storeAgain(store, [workspace.state.head], trees)
      told.push(`the present state of ${workspace.name}, from its working files`)
    }
  }
  const mended = [...trees].filter(([id]) => unlessDamaged(() => store.object(id)))
  return [...told, ...mended.map(([, where]) => where)]
}

/** Writes to the packs again each damaged or missing tree below `roots` that is still loaded in memory. */
function storeAgain(store: Store, roots: Tree[], damaged: Damage['trees']): void {
  const waiting = new Set(roots)
  for (const tree of waiting) {
    if (!tree.isLoaded) continue
    if (damaged.has(tree.id) || !store.packs.has(tree.id)) store.packs.put(Buffer.from(tree.encode()))
    for (const entry of tree.entries.values()) if (entry.type === 'dir') waiting.add(entry.tree)
  }
  store.commit(() => undefined)
}

/**
 * Takes a new snapshot of each project whose present one could not be mended, so that new workspaces start undamaged.
 */
async function replaceSnapshots({ store, projects }: Registry, damaged: LowerFile[]): Promise<string[]> {
  const told: string[] = []
  for (const project of projects.all()) {
    const { layer } = project
    if (layer && damaged.some(({ root }) => isWithin(root, store.path('layers', layer.id))))
      told.push(...(await snapshotAgain(project)))
  }
  return told
}

async function snapshotAgain(project: Project): Promise<string[]> {
  try {
    await project.snapshot?.retake()
    return [`the snapshot of ${readable(project.root)} for new workspaces, from your files`]
  } catch (error) {
    if (toPawlError(error).code === 'project-missing') return []
    throw error
  }
}

async function mendContents(registry: ExclusiveRegistry, { contents }: Damage): Promise<string[]> {
  const wanted = new Wanted(registry.store)
  for (const { file, key } of contents.values()) wanted.add(file, key)
  await searchEverywhere(
    registry,
    wanted,
    [...contents.values()].map(({ key }) => key),
  )
  return [...wanted.found].map(([content, origin]) => `${contents.get(content)?.where}, from ${readable(origin)}`)
}

async function mendLowerFiles(registry: ExclusiveRegistry, files: LowerFile[]): Promise<string[]> {
  const { store } = registry
  const told: string[] = []
  let areAllInPlace = true
  for (const file of files) {
    const { entry } = file
    if (entry.type === 'file') {
      if (!hasGoodCopy(store, entry)) continue
      store.commit(() => undefined)
    }
    if (!(await rewrite(store, file))) areAllInPlace = false
    told.push(nameOfLower(file))
  }
  // A mount goes on showing the old file after it was replaced in a lower directory, so idle workspaces are stopped.
  for (const workspace of areAllInPlace ? [] : registry.all())
    if (workspace.workingCopy?.idle && workspace.engine.hasPlainFiles) await stop(workspace).catch(ignoreDamage)
  return told
}

function ignoreDamage(error: unknown): void {
  if (!isDamage(error)) throw error
}

/** Whether the store has a good copy of a file. If only another layer has it, this copies it into the packs. */
function hasGoodCopy(store: Store, file: FileEntry): boolean {
  try {
    store.secure(file)
    return true
  } catch (error) {
    if (['damaged', 'expired'].includes(toPawlError(error).code)) return false
    throw error
  }
}
