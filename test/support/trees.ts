// Trees in memory, for tests of the pure code.
import { PawlError } from '../../src/model/errors.ts'
import { chunksOf, contentId, sha256 } from '../../src/tree/content.ts'
import { walk } from '../../src/tree/diff.ts'
import { Draft } from '../../src/tree/draft.ts'
import { mergeTrees } from '../../src/tree/merge.ts'
import { directory, Tree } from '../../src/tree/tree.ts'

/** Stores contents by chunk, as the real store does, and counts what is read. */
export class MemoryBlobs {
  objects = new Map()
  lists = new Map()
  bytesRead = 0

  write(bytes) {
    const ids = [...chunksOf(bytes)].map((chunk) => {
      const id = sha256(chunk)
      this.objects.set(id, chunk)
      return id
    })
    this.lists.set(contentId(ids), ids)
    return { content: contentId(ids), size: bytes.length }
  }

  chunkIds({ content }) {
    return this.lists.get(content) ?? [content]
  }

  *chunks(file) {
    for (const id of this.chunkIds(file)) {
      const chunk = this.objects.get(id)
      if (!chunk) throw new PawlError('expired', 'the content is gone')
      this.bytesRead += chunk.length
      yield chunk
    }
  }

  read(file) {
    return Buffer.concat([...this.chunks(file)])
  }
}

/** `files` maps each path in the project to its content, to `{ text, mode, stamp }`, or to `{ target }` for a symlink. */
export function treeFrom(blobs, files, zone = 'project') {
  const draft = new Draft(Tree.empty).set(zone, directory(Tree.empty))
  for (const [path, file] of Object.entries(files)) {
    const { text = file, mode = 0o644, stamp = '', target } = file
    const entry = target
      ? { type: 'link', mode: 0o777, mtime: '0', target }
      : { type: 'file', mode, mtime: '0', stamp, ...blobs.write(Buffer.from(text, 'latin1')) }
    draft.set(`${zone}/${path}`, entry)
  }
  return draft.finish()
}

/** The inverse of `treeFrom`. An empty directory appears as `path/`. */
export function filesOf(blobs, tree, zone = 'project') {
  const files = {}
  for (const [path, entry] of walk(tree.subtree(zone))) {
    if (entry.type === 'link') files[path] = { target: entry.target }
    if (entry.type === 'dir' && entry.tree.entries.size === 0) files[`${path}/`] = ''
    if (entry.type !== 'file') continue
    const text = blobs.read(entry).toString('latin1')
    files[path] = entry.mode === 0o644 ? text : { text, mode: entry.mode }
  }
  return files
}

/** Merges three sets of files. Each conflict is given as all of its paths. */
export function mergeFiles(base, ours, theirs, options = {}) {
  const { blobs = new MemoryBlobs(), zone } = options
  const trees = {
    base: treeFrom(blobs, base, zone),
    ours: treeFrom(blobs, ours, zone),
    theirs: treeFrom(blobs, theirs, zone),
  }
  const { tree, conflicts, marked } = mergeTrees(trees, { objects: 'keep', renames: true, ...options, blobs })
  const pathOf = (key) => key.slice(key.indexOf('/') + 1)
  const { bytesRead } = blobs
  return {
    files: filesOf(blobs, tree, zone),
    conflicts: conflicts.map((conflict) => [conflict.key, ...(conflict.with ?? [])].map(pathOf)),
    marked: marked.map(pathOf),
    bytesRead,
  }
}

export function numberedLines(name, count = 20) {
  return Array.from({ length: count }, (_, at) => `${name} ${at + 1}\n`).join('')
}
