// The sweep phase of garbage collection. It deletes rows a few at a time, and other work goes on in between.
import { readdirSync } from 'node:fs'
import { diskUse, removeTree } from '../../linux/directories.ts'
import { PawlError } from '../../model/errors.ts'
import { native } from '../../model/paths.ts'
import type { Content } from '../../tree/content.ts'
import { HOST } from '../external-contents.ts'
import { isDamage } from '../packs.ts'
import type { Advance } from '../progress.ts'
import { flushLayers } from '../snapshot/flushing.ts'
import type { Store } from '../store.ts'
import type { Garbage } from './garbage.ts'

const DELETE = { lists: 'DELETE FROM lists WHERE content = ?', objects: 'DELETE FROM objects WHERE id = ?' }

/**
 * Deletes the garbage that `next` returns, apart from what is pinned. Call it inside the same `Pins.collecting` in which
 * the roots were gathered, so that no pin expires in between. Returns the bytes freed by deleting layers; the space in
 * packs is freed by `compact`.
 */
export async function sweep(
  store: Store,
  next: () => Promise<Garbage | undefined> | Garbage | undefined,
  advance: Advance,
): Promise<number> {
  const { catalog, pins } = store
  /** The layers that stay after all: they are pinned, hold a pinned content, or hold a damaged file for `fsck` to mend. */
  const spared = new Set<number>()
  const deleteAll = (ids: string[], remove: (id: string) => unknown): void =>
    catalog.transaction(() => {
      for (const id of ids) remove(id)
      if (ids.length > 0) catalog.erasures++
    }, false)
  const unpinned = (ids: string[]): string[] => ids.filter((id) => !pins.has(id))

  for (let garbage = await next(); garbage; garbage = await next()) {
    const { layer = HOST } = garbage as { layer?: number }
    // A spare copy may go only once the layer that has the other is on disk.
    if (garbage.kind === 'copies' && garbage.isSpare) await flushLayers(store)
    if (layer !== HOST && (spared.has(layer) || pins.hasLayer(layer))) spared.add(layer)
    else if (garbage.kind === 'rescue') {
      if (!(await rescue(store, garbage.files, advance))) spared.add(layer)
    } else if (garbage.kind === 'copies') {
      const going = garbage.isSpare ? garbage.ids : unpinned(garbage.ids)
      if (going.length < garbage.ids.length) spared.add(layer)
      deleteAll(going, (id) => store.externalContents.delete(id, layer))
    } else if (garbage.kind === 'layer') catalog.run('DELETE FROM layers WHERE id = ?', layer)
    else if (garbage.kind === 'suspects') {
      for (const id of unpinned(garbage.ids)) store.suspects.delete(id)
    } else {
      const sql = DELETE[garbage.kind]
      deleteAll(unpinned(garbage.ids), (id) => catalog.run(sql, id))
    }
    await advance(0)
  }
  // The rows must be gone for good before the files go.
  catalog.transaction(() => store.suspects.save())
  return deleteUnlistedLayers(store)
}

/** Copies contents into the packs. Returns false if one of them is damaged. */
async function rescue(store: Store, files: Content[], advance: Advance): Promise<boolean> {
  let areAllSafe = true
  for (const file of files) {
    try {
      for (const _ of store.securing(file)) await advance(0)
    } catch (error) {
      if (isDamage(error)) areAllSafe = false
      else if (!(error instanceof PawlError && error.code === 'expired')) throw error
      // The content was already lost, and keeping its layer would not bring it back.
      else store.externalContents.add(file.content, { layer: HOST, path: `/${error.paths?.[0] ?? ''}`, mtime: '' })
    }
    await advance()
  }
  store.commit(() => undefined)
  return areAllSafe
}

async function deleteUnlistedLayers(store: Store): Promise<number> {
  let freed = 0
  for (const name of readdirSync(native(store.path('layers')))) {
    if (store.catalog.get('SELECT id FROM layers WHERE id = ?', Number(name) || 0)) continue
    freed += await diskUse(store.path('layers', name))
    await removeTree(store.path('layers', name))
  }
  return freed
}
