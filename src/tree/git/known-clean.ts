// Finds the files that Git took for clean in another copy of a checkout. pawl cannot hash a file that Git converts, as
// with `core.autocrlf` or LFS, because it runs no filter. But the index of the copy that the file came from has the id.
import { type BytePath, child } from '../../model/paths.ts'
import { inSlices } from '../../model/slices.ts'
import { type Blobs, unlessGone } from '../content.ts'
import type { FileEntry, Key, Tree } from '../tree.ts'
import { type Index, type IndexEntry, parsingIndex, STAT } from './index-file.ts'
import { joinedIndex } from './split-index.ts'
import { isUnmodified } from './staging.ts'

/** Another copy of the checkout at `top`, with its own index. */
export class OtherCopy {
  private readonly files: Tree
  private readonly file: FileEntry
  private readonly read: () => Buffer
  private index: Index | undefined

  private constructor(files: Tree, file: FileEntry, read: () => Buffer) {
    this.files = files
    this.file = file
    this.read = read
  }

  /** `loaded` has the indexes that were read so far, by content, because several copies often have the same one. */
  static in(blobs: Blobs, tree: Tree, gitDir: Key, loaded: Map<string, Buffer>): OtherCopy | undefined {
    const file = tree.at(child(gitDir, 'index'))
    if (file?.type !== 'file') return undefined
    const read = (): Buffer | undefined => {
      const joined = joinedIndex(blobs, tree.subtree(gitDir))
      return joined?.type === 'file' ? blobs.read(joined) : undefined
    }
    return new OtherCopy(tree, file, () => {
      const bytes = loaded.get(file.content) ?? unlessGone(read) ?? Buffer.alloc(0)
      loaded.set(file.content, bytes)
      return bytes
    })
  }

  /** A quick test of whether `parse` is worth its time. A file that was just saved fails it with no index being read. */
  mayKnow(key: Key, file: FileEntry): boolean {
    const twin = this.twinOf(key, file)
    // The index cannot know a file that was written after it. Its stamp tells when, as pawl may backdate its own time.
    const written = this.file.stamp.split(':')[1]
    if (!twin || (written !== undefined && BigInt(written) < BigInt(twin.mtime))) return false
    return this.read().includes(cachedTime(twin.mtime))
  }

  async parse(): Promise<void> {
    this.index ??= await inSlices(parsingIndex(this.read()))
  }

  /**
   * Whether this copy has the same content at `path`, staged as `id`. It is `certain` if Git would not read the file
   * here, and `likely` if only its time and size are as cached.
   */
  verdictOn(top: Key, path: BytePath, file: FileEntry, id: string): 'certain' | 'likely' | undefined {
    const twin = this.twinOf(child(top, path), file)
    const [entry] = this.index?.paths.get(path) ?? []
    if (!twin || entry?.id !== id || !hasTimeAndSize(entry, twin)) return undefined
    return isUnmodified(entry, twin, this.file) ? 'certain' : 'likely'
  }

  private twinOf(key: Key, { content }: FileEntry): FileEntry | undefined {
    const twin = this.files.at(key)
    return twin?.type === 'file' && twin.content === content ? twin : undefined
  }
}

/** A time in nanoseconds, as an index stores it. */
export function cachedTime(time: string): Buffer {
  const bytes = Buffer.alloc(8)
  bytes.writeUInt32BE(Number(BigInt.asUintN(32, BigInt(time) / 1_000_000_000n)))
  bytes.writeUInt32BE(Number(BigInt.asUintN(32, BigInt(time) % 1_000_000_000n)), 4)
  return bytes
}

function hasTimeAndSize({ stat }: IndexEntry, { mtime, size }: FileEntry): boolean {
  return (
    cachedTime(mtime).equals(stat.subarray(STAT.mtime, STAT.device)) && stat.readUInt32BE(STAT.size) === size % 2 ** 32
  )
}
