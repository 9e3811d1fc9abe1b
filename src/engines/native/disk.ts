// A native workspace's working files. They can always be rebuilt from the store.

import { existsSync, lstatSync, mkdirSync, renameSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { bootId } from '../../linux/boot-id.ts'
import { removeTree } from '../../linux/directories.ts'
import { readRange } from '../../linux/ranges.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import type { DirMetadata } from '../../model/metadata.ts'
import { type BytePath, below, child, isWithin, nameOf, native, parentOf } from '../../model/paths.ts'
import type { FileRange, MountPlan, SupervisorCalls } from '../../protocol/supervisor.ts'
import { type Layer, materialize, openLayer, type Store } from '../../store/index.ts'
import { Draft } from '../../tree/draft.ts'
import { editsBetween, type Planned } from '../../tree/edits.ts'
import { directory, namesIn, Tree } from '../../tree/tree.ts'
import { deltaIdentity, isDelta, useDelta } from '../deltas.ts'
import type { DiskRecord } from '../disk-record.ts'
import type { MountLayout, Root } from '../mount-layout.ts'

export interface Disk {
  /** The workspace's directory in PAWL_HOME. */
  directory: BytePath
  world: MountLayout
  layer: Layer | undefined
}

/**
 * Builds working files that show `head`. Over a snapshot, the differences become a shared layer. Over a live directory
 * they go into the upper directory, because a lower layer may not lie inside another.
 */
export async function buildDisk(
  store: Store,
  { directory: home, world, layer }: Disk,
  base: Tree,
  head: Tree,
): Promise<void> {
  await dropDisk(home)
  const files = child(home, 'files')
  mkdirSync(native(files), { recursive: true, mode: 0o700 })
  for (const [at, root] of world.roots.entries()) {
    const own = (tree: Tree): Tree => (root.live ? withoutInnerRoots(tree, root, world) : Tree.empty)
    const entry = head.at(root.key)
    const like = entry?.type === 'dir' ? entry : hostMetadata(root.target)
    await materialize(store, files, layerEdits(`upper-${at}`, own(base), own(head), like, false))
    if (root.live) continue
    const [snapshot, wanted] = [layer?.tree.subtree(root.key) ?? Tree.empty, head.subtree(root.key)]
    await useDelta(store, child(files, `delta-${at}`), deltaIdentity(snapshot, wanted), (draft) =>
      materialize(store, parentOf(draft), layerEdits(nameOf(draft), snapshot, wanted, directory(Tree.empty), true)),
    )
  }
}

/** Reads upper directories directly, like a supervisor's `read` but without copying the data through its socket. */
export class UpperReader {
  private readonly home: BytePath
  private readonly window: Buffer
  private readonly uppers: Beneath[] = []

  constructor(home: BytePath, mostBytes: number) {
    this.home = home
    this.window = Buffer.allocUnsafe(mostBytes)
  }

  /** The returned bytes are valid until the next call. Undefined if only the supervisor may read the file. */
  read(range: FileRange): ReturnType<SupervisorCalls['read']> | undefined {
    return tolerate(['EACCES'], () => {
      const upper = this.uppers[range.overlay] ?? new Beneath(child(this.home, `files/upper-${range.overlay}`))
      this.uppers[range.overlay] = upper
      return readRange(upper, range, this.window.subarray(0, range.length))
    })
  }

  close(): void {
    for (const upper of this.uppers) upper?.close()
  }
}

export function hasDisk(home: BytePath): boolean {
  return existsSync(native(child(home, 'files')))
}

/** Whether the working files in `home` were built as `disk` says, and not again since. */
export function matchesRecord(store: Store, home: BytePath, disk: DiskRecord): boolean {
  const layer = openLayer(store, disk.layer)
  const matches = ({ key, live }: Root, at: number): boolean => {
    if (live) return existsSync(native(child(home, `files/upper-${at}`)))
    const identity = deltaIdentity(layer?.tree.subtree(key) ?? Tree.empty, store.tree(disk.floor).subtree(key))
    return isDelta(store, child(home, `files/delta-${at}`), identity)
  }
  return disk.boot === bootId() && disk.world.roots.every(matches)
}

/**
 * Deletes the working files. They are renamed first, because half of them, left by a crash, would look like a command's
 * changes.
 */
export async function dropDisk(home: BytePath): Promise<void> {
  await removeTree(child(home, 'dropped'))
  if (hasDisk(home)) renameSync(native(child(home, 'files')), native(child(home, 'dropped')))
  await removeTree(child(home, 'dropped'))
}

/** Makes the mount plan, with new work directories, because one that was mounted `volatile` does not mount again. */
export async function planMounts(store: Store, { directory: home, world, layer }: Disk): Promise<MountPlan> {
  const [files, scratch] = [child(home, 'files'), child(home, 'files/scratch')]
  await removeTree(scratch)
  const made = (name: string): BytePath => {
    mkdirSync(native(child(scratch, name)), { recursive: true })
    return child(scratch, name)
  }
  const overlays = world.roots.map(({ key, target, live, optional }, at) => {
    const snapshot = layer?.tree.at(key) ? [child(store.path('layers', layer.id), key)] : []
    const lower = live ? [target] : [child(files, `delta-${at}`), ...snapshot]
    return { target, live, optional, lower, upper: child(files, `upper-${at}`), work: made(`work-${at}`) }
  })
  return {
    stage: made('root'),
    overlays,
    system: world.system,
    blank: world.blank,
    node: world.node,
    hostname: world.hostname,
    submounted: world.submounted,
    rebound: world.rebound,
    masked: world.masked,
    hidden: world.hidden,
    recordReads: world.recordReads,
  }
}

function* layerEdits(path: BytePath, before: Tree, after: Tree, like: DirMetadata, times: boolean): Generator<Planned> {
  yield { op: 'mkdir', path }
  for (const name of namesIn(before, after)) {
    yield* editsBetween(child(path, name), before.entries.get(name), after.entries.get(name), { layer: true, times })
  }
  yield { op: 'settle', path, metadata: like }
}

function withoutInnerRoots(tree: Tree, root: Root, world: MountLayout): Tree {
  const draft = new Draft(tree.subtree(root.key))
  for (const { key } of world.roots)
    if (key !== root.key && isWithin(key, root.key)) draft.set(below(key, root.key), undefined)
  return draft.finish()
}

/** The host directory's metadata, for the upper directory, from which an overlay's top directory takes its mode. */
function hostMetadata(path: BytePath): DirMetadata {
  const stats = tolerate(VANISHED, () => lstatSync(native(path)))
  return directory(
    Tree.empty,
    stats && { type: 'dir', mode: stats.mode & 0o7777, mtime: '0', owner: `${stats.uid}:${stats.gid}` },
  )
}
