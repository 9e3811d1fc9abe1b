// A layer is a complete, immutable copy of a project's zones. Workspaces mount it, and the store reads external
// contents from it.

import { linkSync, lstatSync, mkdirSync, readFileSync, renameSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { bootId } from '../../linux/boot-id.ts'
import { removeTree } from '../../linux/directories.ts'
import { Editor } from '../../linux/editor.ts'
import { statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, below, child, nameOf, native, parentOf } from '../../model/paths.ts'
import { eachOf, inSlices } from '../../model/slices.ts'
import { walk } from '../../tree/diff.ts'
import { Draft } from '../../tree/draft.ts'
import { joinedIndex } from '../../tree/git/split-index.ts'
import { type Copy, mergeIndex, restampingIndex } from '../../tree/git/staging.ts'
import { type Layout, PROJECT } from '../../tree/layout.ts'
import { each } from '../../tree/merge-types.ts'
import { type DirEntry, type FileEntry, type Key, same, type Tree } from '../../tree/tree.ts'
import type { Catalog } from '../catalog.ts'
import type { LayerFile } from '../external-contents.ts'
import { creation, materialize } from '../materialize.ts'
import type { Store } from '../store.ts'
import { CANNOT_LINK, type Copied, type CopyJob } from './copy.ts'
import { copyFiles } from './copy-pool.ts'
import { weigh } from './limits.ts'
import { linkRule } from './linking.ts'

export interface Layer {
  id: number
  /** The host as it was copied. */
  source: Tree
  /** What the layer holds: `source`, with Git's index pointed at the copies. */
  tree: Tree
  /** Disk space that is not shared with the host. */
  bytes: number
}

export interface LayerRequest {
  project: number
  layout: Layout
  /** The host's tree, in which the files that have not been read have no content yet. */
  shape: Tree
  previous: Layer | undefined
}

/** Undefined for a layer that is missing, or that was not flushed before the host last rebooted. */
export function openLayer(store: Store, id: number | null | undefined): Layer | undefined {
  const row = store.catalog.get<{ source: string; tree: string; bytes: number; unsynced_boot: string | null }>(
    'SELECT * FROM layers WHERE id = ? AND tree IS NOT NULL',
    id ?? null,
  )
  if (!id || !row || (row.unsynced_boot && row.unsynced_boot !== bootId())) return undefined
  if (!lstatSync(native(store.path('layers', id)), { throwIfNoEntry: false })) return undefined
  return { id, source: store.tree(row.source), tree: store.tree(row.tree), bytes: row.bytes }
}

export async function takeLayer(store: Store, request: LayerRequest): Promise<Layer> {
  const id = store.catalog.run('INSERT INTO layers (project) VALUES (?)', request.project)
  const directory = store.path('layers', id)
  store.pins.addRoots({ layers: [id] })
  try {
    mkdirSync(native(directory), 0o700)
    const { externalContents, ...filled } = await fill(store, directory, request)
    const layer = { id, ...filled }
    await inSlices(store.externalContents.addingAll(id, externalContents))
    const source = await inSlices(store.savingTree(layer.source))
    const tree = await inSlices(store.savingTree(layer.tree))
    await store.packs.flushed()
    store.commit(() => {
      const update = 'UPDATE layers SET source = ?, tree = ?, bytes = ?, unsynced_boot = ? WHERE id = ?'
      store.catalog.run(update, source, tree, layer.bytes, bootId(), id)
    })
    return layer
  } catch (error) {
    await removeTree(directory)
    throw error
  }
}

/** Returns `host` with a Git index that stages the same files, but whose stat cache matches the layer's copies. */
export function withLayerIndex(store: Store, layout: Layout, layer: Layer, host: Tree): Tree {
  const key = child(layout.gitDir, 'index')
  const trees = { base: layer.source, ours: layer.tree, theirs: host }
  const merged = (): ReturnType<typeof mergeIndex> =>
    mergeIndex(
      store,
      each(trees, (tree) => joinedIndex(store, tree.subtree(layout.gitDir))),
      'theirs',
    )
  const index = same(layer.source.at(key), host.at(key)) ? layer.tree.at(key) : host.at(key) && merged()
  return index && index !== 'conflict' ? new Draft(host).set(key, index).finish() : host
}

async function fill(
  store: Store,
  directory: BytePath,
  request: LayerRequest,
): Promise<Omit<Layer, 'id'> & { externalContents: LayerFile[] }> {
  const { layout, shape, previous } = request
  const target = new Beneath(directory)
  const earlier = previous && new Beneath(store.path('layers', previous.id))
  const editor = new Editor(target, { live: false })
  const reuse = (key: Key, entry: FileEntry): boolean => {
    const old = previous?.tree.at(key)
    if (!earlier || !same(old, entry) || old?.mtime !== entry.mtime) return false
    return (
      tolerate(
        [...CANNOT_LINK, ...VANISHED],
        () => linkSync(native(earlier.at(key)), native(target.at(key))) ?? true,
      ) ?? false
    )
  }
  try {
    const mayLink = await linkRule(layout, shape)
    const draft = new Draft(shape)
    const copies = new Map<Key, Copy>()
    let bytes = 0
    const externalContents: LayerFile[] = []
    const directories: [Key, DirEntry][] = []
    const addExternal = (key: Key, { content, size, mtime }: FileEntry): unknown =>
      size > 0 && externalContents.push([content, key, mtime])
    function* jobsIn(zone: Key): Generator<CopyJob> {
      for (const [key, entry] of walk(shape.subtree(zone), zone)) {
        if (entry.type === 'dir') {
          editor.apply({ op: 'mkdir', path: key })
          directories.push([key, entry])
        } else if (entry.type === 'link') editor.apply({ op: 'place', path: key, metadata: entry })
        else if (!reuse(key, entry)) yield { path: below(key, zone), metadata: entry, link: mayLink(key) }
        else {
          bytes += mayLink(key) ? 0 : entry.size
          if (key !== indexKey) addExternal(key, entry)
        }
      }
    }
    const indexKey = child(layout.gitDir, 'index')
    for (const zone of layout.zones) {
      const top = shape.at(zone.key)
      if (top?.type === 'dir') directories.push([zone.key, top])
      editor.apply({ op: 'mkdir', path: zone.key })
      const done = (job: CopyJob, copied: Copied): void => {
        const key = child(zone.key, job.path)
        const original = copied ? Object.assign({}, job.metadata, copied.file) : undefined
        draft.set(key, original)
        if (!original) return
        if (key !== indexKey) addExternal(key, original)
        if (copied?.identity) copies.set(key, { original, copy: copied.identity })
        if (!copied?.linked) bytes += original.allocated ?? original.size
      }
      const total = weigh(shape.subtree(zone.key)).files
      await copyFiles({ from: zone.path, to: child(directory, zone.key), jobs: jobsIn(zone.key), total, done })
    }
    const source = await inSlices(draft.finishing())
    const tree = await withOwnIndex(store, directory, target, layout, source, copies)
    // Set directory modes last, and children first, because a mode may forbid writing in the directory.
    await inSlices(eachOf(directories.reverse(), ([path, metadata]) => editor.apply({ op: 'settle', path, metadata })))
    const index = tree.at(indexKey)
    if (index?.type === 'file') addExternal(indexKey, index)
    return { source, tree, bytes, externalContents }
  } finally {
    target.close()
    earlier?.close()
  }
}

/**
 * Rewrites the stat cache in the layer's Git index. The copies have new inodes, so Git would otherwise hash every file
 * again in each new workspace.
 */
async function withOwnIndex(
  store: Store,
  directory: BytePath,
  layer: Beneath,
  layout: Layout,
  source: Tree,
  copies: Map<Key, Copy>,
): Promise<Tree> {
  const key = child(layout.gitDir, 'index')
  const index = source.at(key)
  if (index?.type !== 'file' || index.size === 0) return source
  for (const [name, { type }] of source.subtree(layout.gitDir).entries) {
    if (type === 'file' && /^(index$|sharedindex\.)/.test(name))
      store.write(readFileSync(native(layer.at(child(layout.gitDir, name)))))
  }
  const joined = joinedIndex(store, source.subtree(layout.gitDir))
  const copyOf = (path: BytePath): Copy | undefined => {
    const fresh = copies.get(child(PROJECT, path))
    if (fresh) return fresh
    const original = source.at(child(PROJECT, path))
    const copy = original && statAt(layer.directory(parentOf(child(PROJECT, path))), nameOf(path))
    return copy && { original, copy }
  }
  const restamped = await inSlices(restampingIndex(store, joined?.type === 'file' ? joined : index, copyOf))
  await materialize(store, directory, creation(`${key}.lock`, restamped))
  renameSync(native(layer.at(`${key}.lock`)), native(layer.at(key)))
  return new Draft(source).set(key, restamped).finish()
}

/** Whether the catalog has this layer, and it was completed. */
export function hasLayer({ catalog }: Store, id: number): boolean {
  return catalog.get('SELECT id FROM layers WHERE id = ? AND tree IS NOT NULL', id) !== undefined
}

export function completeLayers(catalog: Catalog): { id: number; project: number; tree: string }[] {
  return catalog.all('SELECT id, project, tree FROM layers WHERE tree NOT NULL ORDER BY id')
}
