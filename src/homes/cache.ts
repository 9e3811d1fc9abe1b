// Keeps templates' blobs on a machine, for the next worker that needs them.
import { randomUUID } from 'node:crypto'
import { mkdir, readdir, readFile, rename, rm, stat, utimes, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { DAY_MS, GiB } from '../model/units.ts'
import { logError } from '../store/index.ts'
import { sha256 } from '../tree/content.ts'

const MOST_BYTES = 8 * GiB
const MOST_UNUSED_MS = DAY_MS

/** A directory of blobs by their hashes. Several processes may use it, and anybody may delete its files at any time. */
export class BlobCache {
  private readonly directory: string

  constructor(directory: string) {
    this.directory = directory
  }

  /** Undefined if the blob is missing or damaged. */
  async get(hash: string): Promise<Buffer | undefined> {
    const file = join(this.directory, hash)
    const bytes = await readFile(file).catch(() => undefined)
    if (!bytes || sha256(bytes) !== hash) return undefined
    await utimes(file, new Date(), new Date()).catch(() => undefined)
    return bytes
  }

  /** Deletes the blobs that nobody has read for a day, and then the least recently read ones beyond `mostBytes`. */
  async trim(mostBytes = MOST_BYTES): Promise<void> {
    const files: { file: string; size: number; usedAt: number }[] = []
    for (const name of await readdir(this.directory).catch(() => [])) {
      const file = join(this.directory, name)
      const stats = await stat(file).catch(() => undefined)
      if (stats) files.push({ file, size: stats.size, usedAt: stats.mtimeMs })
    }
    let bytes = 0
    for (const { file, size, usedAt } of files.sort((a, b) => b.usedAt - a.usedAt)) {
      bytes += size
      if (bytes > mostBytes || Date.now() - usedAt > MOST_UNUSED_MS) await rm(file, { force: true })
    }
  }

  /** Never fails, because a fetch does not need the cache. */
  async add(hash: string, bytes: Buffer): Promise<void> {
    const draft = join(this.directory, `.${randomUUID()}`)
    try {
      await mkdir(this.directory, { recursive: true, mode: 0o700 })
      await writeFile(draft, bytes, { mode: 0o600 })
      await rename(draft, join(this.directory, hash))
    } catch (error) {
      logError('could not cache a blob', error)
      await rm(draft, { force: true }).catch(() => undefined)
    }
  }
}
