// Keeps fetched blobs on a machine, for the next worker that needs them.
import { randomUUID } from 'node:crypto'
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { logError } from '../store/index.ts'
import { sha256 } from '../tree/content.ts'

/** A directory of blobs by their hashes. Several processes may use it, and anybody may delete its files at any time. */
export class BlobCache {
  private readonly directory: string

  constructor(directory: string) {
    this.directory = directory
  }

  /** Undefined if the blob is missing or damaged. */
  async get(hash: string): Promise<Buffer | undefined> {
    const bytes = await readFile(join(this.directory, hash)).catch(() => undefined)
    return bytes && sha256(bytes) === hash ? bytes : undefined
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
