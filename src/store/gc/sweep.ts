// The sweep phase of garbage collection.
import { lstatSync, readdirSync } from 'node:fs'
import { removeTree } from '../../linux/directories.ts'
import { PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, native } from '../../model/paths.ts'
import { Tree } from '../../tree/tree.ts'
import { HOST } from '../external-contents.ts'
import { unlessDamaged } from '../packs.ts'
import { withProgress } from '../progress.ts'
import type { Store } from '../store.ts'
import type { Reach } from './reach.ts'

/** The share of dead bytes above which a pack is rewritten, unless the collection is `thorough`. */
const WORTH_REWRITING = 0.25

export interface Sweep {
  /** What must stay. Contents that are copied out of deleted layers are added to it. */
  reach: Reach
  layers: Set<number>
  thorough: boolean
}

/**
 * Deletes all that `reach` lacks, and the layers that are not in `layers`. Nothing else may use the store meanwhile. If
 * the walk met damage it deletes nothing, since a repair may yet make the rest reachable.
 */
export async function sweep(store: Store, { reach, layers, thorough }: Sweep): Promise<void> {
  const { catalog } = store
  if (reach.unwalked.size > 0) return
  const unused = catalog.all<{ id: number }>('SELECT id FROM layers').filter(({ id }) => !layers.has(id))
  await withProgress('collecting', undefined, async (advance) => {
    for (const { id } of unused) {
      for (const { content } of catalog.all<{ content: string }>('SELECT content FROM loans WHERE layer = ?', id)) {
        // A layer with a damaged file that is still needed stays, for `fsck` to name and mend.
        if (!unlessDamaged(() => rescue(store, reach, layers, content, id) ?? true)) layers.add(id)
        await advance()
      }
    }
  })
  const doomed = unused.filter(({ id }) => !layers.has(id))
  store.suspects.keepOnly((content) => reach.contents.has(content))
  const names = (sql: string, ...values: number[]): string[] =>
    catalog.all<{ id: string }>(sql, ...values).map(({ id }) => id)
  store.commit(() => {
    for (const id of names('SELECT id FROM objects')) {
      if (!reach.objects.has(id) && id !== Tree.empty.id) catalog.run('DELETE FROM objects WHERE id = ?', id)
    }
    for (const id of names('SELECT content AS id FROM lists')) {
      if (!reach.contents.has(id)) catalog.run('DELETE FROM lists WHERE content = ?', id)
    }
    for (const id of names('SELECT content AS id FROM loans WHERE layer = ?', HOST)) {
      if (!reach.contents.has(id)) catalog.run('DELETE FROM loans WHERE content = ? AND layer = ?', id, HOST)
    }
    for (const { id } of doomed) {
      catalog.run('DELETE FROM loans WHERE layer = ?', id)
      catalog.run('DELETE FROM layers WHERE id = ?', id)
    }
  })
  store.abandon()
  for (const name of readdirSync(native(store.path('layers')))) {
    if (!layers.has(Number(name))) await removeTree(store.path('layers', name))
  }
  store.packs.compact((deadShare) => deadShare > (thorough ? 0.01 : WORTH_REWRITING))
  catalog.shrink()
}

/** Copies a content into the packs if it is still needed and no layer that stays has a good copy. */
function rescue(store: Store, reach: Reach, staying: Set<number>, content: string, going: number): void {
  const size = reach.contents.get(content)
  if (size === undefined) return
  const externalContents = store.externalContents.of(content)
  const own = externalContents.find(({ layer }) => layer === going)
  const inodeOf = ({ layer, path }: { layer: number; path: BytePath }): bigint | undefined =>
    tolerate(
      [...VANISHED, 'EACCES', 'ENAMETOOLONG'],
      () => lstatSync(native(child(store.path('layers', layer), path)), { bigint: true }).ino,
    )
  // Layers mostly share one inode. Where they do not, the layer being deleted may have the last good copy.
  const holds = (external: (typeof externalContents)[number]): boolean =>
    (own && inodeOf(own) === inodeOf(external)) || store.externalContents.holds({ content, size }, external)
  if (externalContents.some((external) => staying.has(external.layer) && holds(external))) return
  try {
    store.secure({ content, size })
  } catch (error) {
    // The content was already lost, and keeping its layer would not bring it back.
    if (!(error instanceof PawlError && error.code === 'expired')) throw error
    store.externalContents.add(content, { layer: HOST, path: `/${error.paths?.[0] ?? ''}`, mtime: '' })
  }
  reach.contents.delete(content)
  reach.addContent({ content, size })
}
