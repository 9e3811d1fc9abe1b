// Repairs layers from the first release. Those hard-link large ignored files, so a write on the host would change every
// checkpoint.
import { randomUUID } from 'node:crypto'
import { linkSync, mkdirSync, renameSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { flush, removeTree } from '../../linux/directories.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { statAt } from '../../linux/stat.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../../model/paths.ts'
import { walk } from '../../tree/diff.ts'
import type { FileEntry, Key } from '../../tree/tree.ts'
import type { Store } from '../store.ts'
import { copyBatch } from './copy.ts'
import { type Layer, openLayer } from './layers.ts'
import { wasOnceLinked } from './linking.ts'

const FACT = 'layers-unshared'

/** Replaces those links with copies, once. If it is cut short, as by a full disk, the next start tries again. */
export async function unshareLargeFiles(store: Store): Promise<void> {
  if (store.catalog.fact(FACT)) return
  const scratch = store.path('tmp', randomUUID())
  mkdirSync(native(scratch))
  try {
    const copies = new Map<string, BytePath>()
    for (const { id } of store.catalog.all<{ id: number }>('SELECT id FROM layers')) {
      const layer = openLayer(store, id)
      for (const [key, entry] of layer ? walk(layer.tree) : []) {
        if (layer && entry.type === 'file' && wasOnceLinked(key, entry.size))
          tolerate(VANISHED, () => unshare(store, layer, [key, entry], scratch, copies))
      }
    }
    store.catalog.keepFact(FACT, true)
  } finally {
    await removeTree(scratch)
  }
}

/** `copies` has the copy of each inode, so that layers which shared a file share its copy. */
function unshare(
  store: Store,
  layer: Layer,
  [key, entry]: [Key, FileEntry],
  scratch: BytePath,
  copies: Map<string, BytePath>,
): void {
  Beneath.with(store.path('layers', layer.id), (files) => {
    const [name, parent] = [nameOf(key), layer.tree.at(parentOf(key))]
    const stats = statAt(files.directory(parentOf(key)), name)
    if (!stats || !parent || (stats.links === 1 && !copies.has(stats.inode))) return
    let copy = copies.get(stats.inode)
    if (!copy) {
      const to = child(scratch, stats.inode)
      mkdirSync(native(to))
      // The copy keeps the file's current mtime, which shows whether the host has already edited it.
      const metadata = { ...entry, size: stats.size, mtime: stats.mtime }
      copyBatch({ from: files.inside(parentOf(key)), to, jobs: [{ path: name, metadata, link: false }] })
      copy = child(to, name)
      flush(copy)
      copies.set(stats.inode, copy)
      store.catalog.run('UPDATE layers SET bytes = bytes + ? WHERE id = ?', stats.allocated, layer.id)
    }
    const draft = child(scratch, 'draft')
    linkSync(native(copy), native(draft))
    setMetadataAt(files.at(parentOf(key)), { ...parent, mode: 0o700 })
    renameSync(native(draft), native(files.at(key)))
    setMetadataAt(files.at(parentOf(key)), parent)
  })
}
