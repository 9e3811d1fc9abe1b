// Storage for what outlasts a workspace: a directory, or a prefix in S3.

import { randomUUID } from 'node:crypto'
import {
  constants,
  createReadStream,
  linkSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmdirSync,
  rmSync,
  statSync,
} from 'node:fs'
import { copyFile, open, writeFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { flush } from '../linux/directories.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { toBytes } from '../model/paths.ts'

/** Blobs by key. A key is names joined by slashes. A blob appears only once it is complete, and never changes. */
export interface BlobStore {
  /** False if the key is taken. */
  add(key: string, bytes: Buffer): Promise<boolean>
  /** Stores a file under a key that only these bytes can have, such as their hash. Resumes an interrupted upload. */
  addFile(key: string, file: string, size: number): Promise<void>
  get(key: string): Promise<Buffer | undefined>
  read(key: string, size: number): AsyncIterable<Buffer>
  /** Lists all blobs below `directory`, which is empty or ends in a slash. */
  list(directory: string): Promise<{ key: string; size: number }[]>
  remove(key: string): Promise<void>
}

export class DirectoryBlobStore implements BlobStore {
  private readonly root: string

  constructor(root: string) {
    this.root = root
  }

  add(key: string, bytes: Buffer): Promise<boolean> {
    return this.place(key, (draft) => writeFile(draft, bytes))
  }

  async addFile(key: string, file: string): Promise<void> {
    // Replace any existing file, because it may have been damaged.
    await this.place(key, (draft) => copyFile(file, draft, constants.COPYFILE_FICLONE), true)
  }

  async get(key: string): Promise<Buffer | undefined> {
    return tolerate(VANISHED, () => readFileSync(join(this.root, key)))
  }

  read(key: string): AsyncIterable<Buffer> {
    return createReadStream(join(this.root, key))
  }

  async list(directory: string): Promise<{ key: string; size: number }[]> {
    const names = tolerate(VANISHED, () =>
      readdirSync(join(this.root, directory), { recursive: true, encoding: 'utf8' }),
    )
    return (names ?? []).flatMap((name) => {
      const stats = statSync(join(this.root, directory, name), { throwIfNoEntry: false })
      return stats?.isFile() ? { key: directory + name, size: stats.size } : []
    })
  }

  async remove(key: string): Promise<void> {
    rmSync(join(this.root, key), { force: true })
    tolerate(['ENOTEMPTY', ...VANISHED], () => rmdirSync(dirname(join(this.root, key))))
  }

  private async place(key: string, write: (draft: string) => Promise<void>, replace = false): Promise<boolean> {
    const file = join(this.root, key)
    const draft = join(dirname(file), `.${randomUUID()}`)
    mkdirSync(dirname(file), { recursive: true })
    try {
      await write(draft)
      const handle = await open(draft, 'r')
      await handle.sync().finally(() => handle.close())
      const isPlaced = tolerate(['EEXIST'], () => (replace ? renameSync : linkSync)(draft, file) ?? true) ?? false
      for (const directory of [dirname(file), this.root]) flush(toBytes(directory))
      return isPlaced
    } finally {
      rmSync(draft, { force: true })
    }
  }
}
