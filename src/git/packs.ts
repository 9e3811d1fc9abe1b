// Packs some of a repository's objects into files of the store.
import { randomUUID } from 'node:crypto'
import { closeSync, mkdirSync, openSync, readSync } from 'node:fs'
import { removeTree } from '../linux/directories.ts'
import { type BytePath, child, native, toText } from '../model/paths.ts'
import { inSlices, type Sliced } from '../model/slices.ts'
import type { Store } from '../store/index.ts'
import { CHUNK_BYTES } from '../tree/content.ts'
import { Draft } from '../tree/draft.ts'
import { newFile } from '../tree/git/directory.ts'
import { type Entry, Tree } from '../tree/tree.ts'
import type { Git } from './git.ts'

/** Packs the objects that `listing` names, one on each line. Returns the files, as in a repository's `objects` directory. */
export async function packOf(store: Store, git: Git, listing: string): Promise<Tree> {
  if (listing === '') return Tree.empty
  const scratch = store.path('tmp', randomUUID())
  mkdirSync(native(scratch))
  try {
    const pack = child(scratch, 'new.pack')
    const stdout = openSync(native(pack), 'w')
    await git(['pack-objects', '--quiet', '--stdout'], { input: listing, stdout }).finally(() => closeSync(stdout))
    const id = (await git(['index-pack', toText(pack)])).trim()
    const files = new Draft(Tree.empty)
    for (const type of ['pack', 'idx'])
      files.set(`pack/pack-${id}.${type}`, await inSlices(storing(store, child(scratch, `new.${type}`))))
    return files.finish()
  } finally {
    await removeTree(scratch)
  }
}

function* storing(store: Store, path: BytePath): Sliced<Entry> {
  const [fd, writer] = [openSync(native(path), 'r'), store.writer()]
  try {
    for (;;) {
      const bytes = Buffer.allocUnsafe(CHUNK_BYTES)
      const length = readSync(fd, bytes)
      if (length === 0) return { ...newFile(store, ''), mode: 0o444, ...writer.finish() }
      writer.add(bytes.subarray(0, length))
      yield
    }
  } finally {
    closeSync(fd)
  }
}
