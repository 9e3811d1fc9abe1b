// Turns a file or a directory into blobs, and back. A blob is a line of JSON with a list of edits, and then the bytes of
// the writes among them. Paths start at the name `ROOT`, so the same blobs can be unpacked under any name.
import { closeSync, constants, mkdirSync, readdirSync, readlinkSync } from 'node:fs'
import { setImmediate } from 'node:timers/promises'
import { Beneath } from '../linux/beneath.ts'
import { Editor, readFully } from '../linux/editor.ts'
import { type Extent, extentsOf } from '../linux/sparse.ts'
import { type Stat, statAt } from '../linux/stat.ts'
import type { DirMetadata } from '../model/metadata.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../model/paths.ts'
import type { Edit } from '../model/scan-result.ts'
import { MiB } from '../model/units.ts'
import { BLOB_BYTES } from './blobs.ts'
import { ChangedMeanwhile } from './changed-meanwhile.ts'

const { O_RDONLY, S_IFMT, S_IFDIR, S_IFLNK, S_IFREG } = constants
const ROOT = '.'
/** Other requests wait while a blob is made or unpacked, so it has few files even if they are tiny. */
const MOST_EDITS = 2000

/** Yields the blobs of the file or directory at `path`. Holes, modes, times and symlinks are kept. */
export async function* archive(path: BytePath): AsyncGenerator<Buffer> {
  const beneath = new Beneath(parentOf(path))
  const name = nameOf(path)
  let [edits, data, bytes]: [Edit[], Buffer[], number] = [[], [], 0]
  const blob = (): Buffer => Buffer.concat([Buffer.from(`${JSON.stringify(edits)}\n`), ...data])
  try {
    for (const [edit, written] of editsFor(beneath, name)) {
      if (bytes >= BLOB_BYTES || edits.length >= MOST_EDITS) {
        yield blob()
        ;[edits, data, bytes] = [[], [], 0]
        await setImmediate()
      }
      edits.push({ ...edit, path: ROOT + edit.path.slice(name.length) })
      if (written) data.push(written)
      bytes += written?.length ?? 0
    }
    yield blob()
  } finally {
    beneath.close()
  }
}

/** Makes the file or directory at `path`, which must not exist. No symlink in the archive is ever followed. */
export async function unpack(blobs: AsyncIterable<Buffer>, path: BytePath): Promise<void> {
  mkdirSync(native(parentOf(path)), { recursive: true, mode: 0o700 })
  const beneath = new Beneath(parentOf(path))
  const editor = new Editor(beneath, { live: false })
  const name = nameOf(path)
  try {
    for await (const blob of blobs) {
      let at = blob.indexOf('\n') + 1
      for (const edit of JSON.parse(blob.toString('utf8', 0, at)) as Edit[]) {
        const length = edit.op === 'write' ? edit.length : 0
        edit.path = name + edit.path.slice(ROOT.length)
        editor.apply(edit, blob.subarray(at, at + length))
        at += length
      }
    }
  } finally {
    editor.close()
    beneath.close()
  }
}

function* editsFor(beneath: Beneath, path: BytePath): Generator<[Edit, Buffer?]> {
  const stats = statAt(beneath.directory(parentOf(path)), nameOf(path))
  if (!stats) throw new ChangedMeanwhile(path)
  const [type, common] = [stats.mode & S_IFMT, metadataOf(stats)]
  if (type === S_IFDIR) {
    yield [{ op: 'mkdir', path }]
    for (const name of readdirSync(beneath.inside(path), 'latin1')) yield* editsFor(beneath, child(path, name))
    yield [{ op: 'settle', path, metadata: { ...common, type: 'dir' } }]
  } else if (type === S_IFLNK) {
    const target = readlinkSync(native(beneath.at(path)), 'latin1')
    yield [{ op: 'place', path, metadata: { ...common, type: 'link', target } }]
  } else if (type === S_IFREG) {
    if (stats.size > 0) yield* writesFor(beneath, path, stats.size)
    yield [{ op: 'place', path, metadata: { ...common, type: 'file', size: stats.size, stamp: '' } }]
  }
}

function* writesFor(beneath: Beneath, path: BytePath, size: number): Generator<[Edit, Buffer]> {
  const fd = beneath.openFile(path, O_RDONLY)
  try {
    const extents: Iterable<Extent> = size <= MiB ? [[0, size]] : extentsOf(fd, 1, MiB)
    for (const [offset, end] of extents) {
      const bytes = readFully(fd, Buffer.allocUnsafe(end - offset), offset)
      yield [{ op: 'write', path, offset, length: bytes.length }, bytes]
    }
  } finally {
    closeSync(fd)
  }
}

function metadataOf({ mode, mtime, uid, gid }: Stat): Omit<DirMetadata, 'type'> {
  const hasOwner = process.getuid?.() === 0 && (uid !== 0 || gid !== 0)
  return { mode: mode & 0o7777, mtime, owner: hasOwner ? `${uid}:${gid}` : undefined }
}
