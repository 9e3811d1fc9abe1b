// Flushing a layer takes seconds, so it happens in the background, after checkpoints already refer to the layer's files.
// Until then a power cut can tear those files. This keeps a second copy of each: on the host, or else in the packs.

import { execFile } from 'node:child_process'
import { promisify } from 'node:util'
import { bootId } from '../../linux/boot-id.ts'
import { PawlError } from '../../model/errors.ts'
import { toText } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import { compare, walk } from '../../tree/diff.ts'
import { type Layout, pathOf } from '../../tree/layout.ts'
import type { FileEntry, Tree } from '../../tree/tree.ts'
import { type ExternalContent, HOST, isUnread } from '../external-contents.ts'
import type { Store } from '../store.ts'

/** Beyond this, flushing the layers is quicker than copying files out of them. */
const MOST_COPIED = { files: 2000, bytes: 128 * MiB }
/** Takes the place of the boot id once a layer's torn files are replaced. The layer is still never mounted. */
const RECOVERED = 'recovered'

/** Flushes the layers of this boot that are not yet on disk. */
export async function flushLayers(store: Store): Promise<void> {
  const { catalog } = store
  const waiting = unflushedLayers(store)
  if (waiting.length === 0) return
  await promisify(execFile)('sync', ['-f', toText(store.path('layers'))])
  if (!catalog.isOpen) return
  catalog.transaction(() => {
    for (const id of waiting) catalog.run('UPDATE layers SET unsynced_boot = NULL WHERE id = ?', id)
  })
}

/**
 * Call when the host goes from `before` to `after`, and so stops being the second copy of the files that it replaces.
 * Those that only an unflushed layer has are safe after the next commit.
 */
export async function secureReplaced(store: Store, before: Tree, after: Tree): Promise<void> {
  const waiting = unflushedLayers(store)
  if (waiting.length === 0) return
  const isAtRisk = (file: FileEntry): boolean => {
    const copies = store.externalContents.copiesOf(file.content)
    return copies.length > 0 && copies.every(({ layer }) => waiting.includes(layer)) && !store.storedChunks(file)
  }
  const files: FileEntry[] = []
  compare(before, after, ({ before: old, after: fresh }) => {
    const isKept = fresh?.type === 'file' && old?.type === 'file' && fresh.content === old.content
    if (old?.type === 'file' && !isKept && isAtRisk(old)) files.push(old)
    return old?.type === 'dir' && files.length <= MOST_COPIED.files
  })
  const bytes = files.reduce((sum, { size }) => sum + size, 0)
  if (files.length > MOST_COPIED.files || bytes > MOST_COPIED.bytes) return flushLayers(store)
  for (const file of files) unlessLost(() => store.secure(file))
}

/**
 * Checks the layers that were not flushed before the last reboot, and stores the host's copy of each file that was torn.
 * Call it when the daemon starts. `layoutOf` says where a project's files are.
 */
export async function recoverLayers(store: Store, layoutOf: (project: number) => Layout | undefined): Promise<void> {
  const { catalog, externalContents } = store
  const sql = 'SELECT id, project, source FROM layers WHERE unsynced_boot NOT IN (?, ?)'
  const layers = catalog.all<{ id: number; project: number; source: string }>(sql, bootId(), RECOVERED)
  for (const { id, project, source } of layers) {
    const layout = layoutOf(project)
    if (!layout) continue
    const torn: [FileEntry, ExternalContent][] = []
    for (const [key, file] of walk(store.tree(source))) {
      if (file.type !== 'file') continue
      const copy = externalContents.copiesOf(file.content).find(({ layer }) => layer === id)
      if (!copy || externalContents.holds(file, copy)) continue
      const onHost = { layer: HOST, path: pathOf(layout, key), mtime: file.mtime }
      torn.push([file, onHost])
      if (store.storedChunks(file) || !externalContents.holds(file, onHost)) continue
      const alias = isUnread(file.content) ? file.content : undefined
      unlessLost(() => store.writeChunks(externalContents.chunks(file, [onHost]), alias))
    }
    await store.packs.flushed()
    store.commit(() => {
      for (const [file, onHost] of torn) {
        externalContents.delete(file.content, id)
        // The host has changed the file too. A read now reports that version as gone, and not the store as damaged.
        if (!store.storedChunks(file)) externalContents.add(file.content, onHost)
      }
      catalog.run('UPDATE layers SET unsynced_boot = ? WHERE id = ?', RECOVERED, id)
    })
  }
}

function unflushedLayers({ catalog }: Store): number[] {
  return catalog.all<{ id: number }>('SELECT id FROM layers WHERE unsynced_boot = ?', bootId()).map(({ id }) => id)
}

/** Skips a file that is already damaged or gone. Whoever needs it is told so, and `fsck` lists it. */
function unlessLost(copy: () => unknown): void {
  try {
    copy()
  } catch (error) {
    if (!(error instanceof PawlError && ['damaged', 'expired'].includes(error.code))) throw error
  }
}
