import { randomUUID } from 'node:crypto'
import { mkdirSync, renameSync } from 'node:fs'
import { removeTree } from '../../linux/directories.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { Mutex } from '../../model/locks.ts'
import { below, child, native } from '../../model/paths.ts'
import { Focus } from '../../model/scan-result.ts'
import { inSlices } from '../../model/slices.ts'
import { count, formatBytes } from '../../model/units.ts'
import type { Notice } from '../../protocol/api.ts'
import {
  creation,
  type Layer,
  materialize,
  openLayer,
  type Store,
  snapshotLimits,
  takeLayer,
  type Weight,
  weigh,
} from '../../store/index.ts'
import { absorbing, findingUnread, type ReadFiles } from '../../tree/absorb.ts'
import { NO_CONTENT } from '../../tree/content.ts'
import { Draft, graft } from '../../tree/draft.ts'
import { PROJECT } from '../../tree/layout.ts'
import { directory, Tree } from '../../tree/tree.ts'
import { isLargeChange } from '../large-change.ts'
import { ProjectTable } from '../project-table.ts'
import { lookAt, readFiles } from '../reading.ts'
import { type ChangeListener, type ProjectRow, rootsOfSnapshot, type Snapshot } from '../source.ts'
import type { Clone } from './clone.ts'
import { GIT_LAYOUT, layoutAt } from './origin.ts'
import { tooLarge } from './transport/transport.ts'

/** What a Git that is running, or was killed, has not finished writing. */
const UNFINISHED = /^\.git\/(.*\.lock|objects\/.*\/tmp_[^/]*)$/

/**
 * The snapshot of a clone, which changes only when it is fetched. The clone is a cache: if it is missing, as after a
 * restored backup, it is written again from the snapshot.
 */
export class GitSnapshot implements Snapshot {
  readonly layout = GIT_LAYOUT
  readonly directories = 0
  readonly listeners = new Set<ChangeListener>()
  layer: Layer | undefined
  tree: Tree
  private readonly id: number
  private readonly store: Store
  private readonly clone: Clone
  /** What every new workspace has outside the project. */
  private readonly outside: () => Tree
  private readonly lock = new Mutex()
  private weighed: { tree: Tree; bytes: number } | undefined

  constructor(store: Store, row: ProjectRow, clone: Clone, outside: () => Tree) {
    this.id = row.id
    this.store = store
    this.clone = clone
    this.outside = outside
    this.layer = openLayer(store, row.layer)
    this.tree = row.host ? store.tree(row.host) : Tree.empty
  }

  get bytes(): number {
    const { tree } = this
    if (this.weighed?.tree !== tree) this.weighed = { tree, bytes: weigh(tree).bytes }
    return this.weighed.bytes
  }

  private get isFetched(): boolean {
    return this.tree.at(PROJECT) !== undefined
  }

  /** Runs Git's `work` on the clone, by itself. With `limits`, the result becomes the snapshot if it is within them. */
  withClone<T>(work: () => Promise<T>, limits?: Weight): Promise<T> {
    return this.lock.run(async () => {
      await this.restoreClone()
      try {
        const result = await work()
        if (limits) await this.take(this.layer, limits)
        return result
      } catch (error) {
        // What was refused must not stay on the disk.
        const isRefused = (error instanceof PawlError && error.code === 'too-large') || !this.isFetched
        if (isRefused) await this.deleteClone()
        throw error
      }
    })
  }

  /** Starts a project that was never fetched from the files of another with the same URL. */
  seed(tree: Tree): void {
    if (!this.isFetched) this.keep(graft(this.outside(), tree, [PROJECT]), undefined)
  }

  async refresh(): Promise<Tree> {
    // It waits for no fetch, unless the clone or the layer has to be made again. A clone that is written from the
    // snapshot equals it, so only a missing layer calls for a new one.
    if (this.isFetched && !(this.layer && this.clone.exists))
      await this.withClone(async () => undefined, this.layer ? undefined : snapshotLimits())
    return this.tree
  }

  retake(): Promise<void> {
    return this.lock.run(async () => {
      if (this.clone.exists) await this.take(undefined, snapshotLimits())
    })
  }

  poll(): boolean {
    return true
  }

  takeNotices(): Notice[] {
    return []
  }

  /** The layout is fixed, and each workspace has its own version of pawl.yaml. So there is nothing to read again. */
  expire(): void {}

  reload(): void {}

  /** Nothing is watched. */
  close(): void {}

  private async restoreClone(): Promise<void> {
    if (this.clone.exists || !this.isFetched) return
    const scratch = this.store.path('tmp', randomUUID())
    mkdirSync(native(scratch))
    try {
      await materialize(this.store, scratch, creation('clone', directory(this.tree.subtree(PROJECT))))
      await removeTree(this.clone.directory)
      renameSync(native(child(scratch, 'clone')), native(this.clone.directory))
    } finally {
      await removeTree(scratch)
    }
  }

  /** It is renamed first, so that a crash cannot leave half a clone in its place. */
  async deleteClone(): Promise<void> {
    this.clone.release()
    const aside = this.store.path('tmp', randomUUID())
    tolerate(VANISHED, () => renameSync(native(this.clone.directory), native(aside)))
    await removeTree(aside)
  }

  private async take(previous: Layer | undefined, limits: Weight): Promise<void> {
    const { store } = this
    const { directory: root } = this.clone
    const before = previous && this.tree.at(PROJECT)
    const scanned = await lookAt(root, Focus.everything(), {
      leave: (path) => (UNFINISHED.test(path) ? 'omit' : undefined),
    })
    const unread = await inSlices(findingUnread(PROJECT, scanned, before))
    const treeWith = async (read: ReadFiles): Promise<Tree> =>
      new Draft(Tree.empty).set(PROJECT, await inSlices(absorbing(PROJECT, scanned, before, undefined, read))).finish()
    const shape = await treeWith({ get: (_, metadata) => ({ content: NO_CONTENT.content, ...metadata }) })
    const { files, bytes } = weigh(shape)
    if (files > limits.files) throw tooLarge(count(limits.files, 'file'))
    if (bytes > limits.bytes) throw tooLarge(formatBytes(limits.bytes))
    if (previous && !isLargeChange(unread)) {
      const read = await treeWith(await readFiles(store, root, unread, (key) => below(key, PROJECT)))
      return this.keep(graft(this.outside(), read, [PROJECT]), previous)
    }
    const request = { project: this.id, layout: layoutAt(root), shape, previous }
    const layer = await takeLayer(store, request)
    this.keep(graft(this.outside(), layer.source, [PROJECT]), layer)
  }

  private keep(tree: Tree, layer: Layer | undefined): void {
    const { store } = this
    if (tree.id === this.tree.id && layer === this.layer) return
    const id = store.saveTree(tree)
    store.commit(() => new ProjectTable(store.catalog).setSnapshot(this.id, id, layer?.id), { durable: false })
    store.pins.addRoots(rootsOfSnapshot(this))
    this.tree = tree
    this.layer = layer
  }
}
