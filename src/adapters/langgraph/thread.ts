// Stores the files of one LangGraph thread. A later checkpoint never rewrites any of them, except the position.
import { isUtf8 } from 'node:buffer'
import { hash } from 'node:crypto'
import { readdir, rename, rm } from 'node:fs/promises'
import { join } from 'node:path'
import { PawlError } from '../../model/errors.ts'
import { checkFormat, malformed, parseJson } from '../../model/json.ts'
import { type Folder, fileNameFor, unlessAbsent } from '../../state/folder.ts'

const FORMAT = 1
/** The largest value that is stored inline, in bytes. A larger one gets a file, which checkpoints share by hash. */
const MOST_INLINE = 2048
const THREADS = 'threads'

/** A value as LangGraph's serializer returns it. */
export type Serialized = [type: string, bytes: Uint8Array]
export type Value = { type: string } & ({ text: string } | { base64: string } | { sha256: string })

export interface Address {
  thread: string
  namespace: string
  id: string
}

export interface StoredCheckpoint extends Address {
  parent?: string | undefined
  /** The checkpoint without its channels' values, which are in `values`. */
  checkpoint: Value
  metadata: Value
  values: Record<string, Value>
  /** The graph's step number, copied from the metadata. */
  step: number
  tie?: Tie | undefined
}

/** Identifies the workspace checkpoint that was taken along with one of the graph's checkpoints. */
export interface Tie {
  name: string
  /** The workspace, as `ID@CREATED_AT`. */
  workspace: string
  step: number
}

export interface StoredWrite {
  task: string
  taskPath: string
  index: number
  channel: string
  value: Value
}

/**
 * Records that a workspace went back to the graph's checkpoint `at`. The record is valid as long as `latest` is still
 * the newest checkpoint that is tied to that workspace.
 */
interface Position {
  at: string
  latest: string | undefined
}

export class Thread {
  private readonly folder: Folder
  private readonly directory: string

  private constructor(folder: Folder, name: string) {
    this.folder = folder
    this.directory = `${THREADS}/${name}`
  }

  static of(folder: Folder, id: string): Thread {
    return new Thread(folder, fileNameFor(id))
  }

  static async all(folder: Folder): Promise<Thread[]> {
    return (await namesIn(folder, THREADS)).map((name) => new Thread(folder, name))
  }

  /** Lists the checkpoints of a namespace, or of all namespaces, newest first. Each has a function that reads it. */
  async places(namespace?: string): Promise<{ id: string; read(): Promise<StoredCheckpoint | undefined> }[]> {
    const top = `${this.directory}/checkpoints`
    const found = []
    for (const directory of namespace === undefined ? await namesIn(this.folder, top) : [directoryFor(namespace)])
      for (const name of await namesIn(this.folder, `${top}/${directory}`, '.json')) {
        const read = (): Promise<StoredCheckpoint | undefined> => this.load(`${top}/${directory}/${name}`, 'checkpoint')
        // A file name with a hash in it cannot be turned back into the id, so read the id from the file.
        found.push({ id: (name.includes('~') && (await read())?.id) || name.slice(0, -'.json'.length), read })
      }
    return found.sort((a, b) => (a.id < b.id ? 1 : -1))
  }

  async latestId(namespace: string): Promise<string | undefined> {
    return (await this.places(namespace))[0]?.id
  }

  read(namespace: string, id: string): Promise<StoredCheckpoint | undefined> {
    return this.load(`${this.pathOf('checkpoints', namespace, id)}.json`, 'checkpoint')
  }

  write(checkpoint: StoredCheckpoint): Promise<void> {
    return this.save(`${this.pathOf('checkpoints', checkpoint.namespace, checkpoint.id)}.json`, checkpoint)
  }

  async writesOf(namespace: string, id: string): Promise<StoredWrite[]> {
    const directory = this.pathOf('writes', namespace, id)
    const writes: StoredWrite[] = []
    for (const name of await namesIn(this.folder, directory, '.json'))
      writes.push(...((await this.load<{ writes: StoredWrite[] }>(`${directory}/${name}`, 'writes'))?.writes ?? []))
    return writes
  }

  /**
   * Stores a task's writes. The first write at each index is kept, except that errors and interrupts, which have a
   * negative index, replace earlier ones.
   */
  async addWrites({ namespace, id }: Address, task: string, fresh: StoredWrite[]): Promise<void> {
    const path = `${this.pathOf('writes', namespace, id)}/${fileNameFor(task)}.json`
    const earlier = (await this.load<{ writes: StoredWrite[] }>(path, 'writes'))?.writes ?? []
    const writes = new Map(earlier.map((write) => [write.index, write]))
    for (const write of fresh) if (write.index < 0 || !writes.has(write.index)) writes.set(write.index, write)
    await this.save(path, { writes: [...writes.values()] })
  }

  async keep([type, given]: Serialized): Promise<Value> {
    const bytes = Buffer.from(given)
    if (bytes.length <= MOST_INLINE)
      return isUtf8(bytes) ? { type, text: bytes.toString() } : { type, base64: bytes.toString('base64') }
    const sha256 = hash('sha256', bytes, 'hex')
    const path = `${this.directory}/values/${sha256}`
    if (!(await this.folder.bytes(path))?.equals(bytes)) await this.folder.write(path, bytes)
    return { type, sha256 }
  }

  async fetch(value: Value): Promise<Serialized> {
    if ('text' in value) return [value.type, new TextEncoder().encode(value.text)]
    if ('base64' in value) return [value.type, new Uint8Array(Buffer.from(value.base64, 'base64'))]
    const path = `${this.directory}/values/${fileNameFor(value.sha256)}`
    const bytes = await this.folder.bytes(path)
    if (bytes && hash('sha256', bytes, 'hex') === value.sha256) return [value.type, new Uint8Array(bytes)]
    const file = join(this.folder.root, path)
    throw new PawlError('damaged', `${file} is ${bytes ? 'damaged' : 'missing'}`, { paths: [file] })
  }

  /** Returns the id of the root graph's checkpoint that a workspace's current files descend from. */
  async position(workspace: string): Promise<string | undefined> {
    const [latest, moved] = [
      await this.latestIn(workspace),
      await this.load<Position>(this.positionOf(workspace), 'at'),
    ]
    return moved && moved.latest === latest ? moved.at : latest
  }

  async moveTo(workspace: string, at: string): Promise<void> {
    await this.save(this.positionOf(workspace), { at, latest: await this.latestIn(workspace) })
  }

  /** Deletes the thread. Its directory is first renamed to a hidden name, so that a crash leaves no partial thread. */
  async remove(): Promise<void> {
    const doomed = join(this.folder.root, this.directory.replace('/', '/.'))
    await rm(doomed, { recursive: true, force: true })
    await unlessAbsent(rename(join(this.folder.root, this.directory), doomed))
    await rm(doomed, { recursive: true, force: true })
  }

  private async latestIn(workspace: string): Promise<string | undefined> {
    for (const { id, read } of await this.places('')) if ((await read())?.tie?.workspace === workspace) return id
    return undefined
  }

  private positionOf(workspace: string): string {
    return `${this.directory}/positions/${fileNameFor(workspace)}.json`
  }

  private pathOf(kind: 'checkpoints' | 'writes', namespace: string, id: string): string {
    return `${this.directory}/${kind}/${directoryFor(namespace)}/${fileNameFor(id)}`
  }

  private save(path: string, fields: object): Promise<void> {
    return this.folder.write(path, `${JSON.stringify({ version: FORMAT, ...fields }, undefined, 2)}\n`)
  }

  private load<T>(path: string, field: keyof T & string): Promise<T | undefined> {
    return this.folder.load(path, (text) => {
      if (text === undefined) return undefined
      const stored = (parseJson(text) ?? {}) as T & { version: unknown }
      checkFormat(stored.version, FORMAT)
      if (stored[field] === undefined) throw malformed(`it has no \`${field}\``)
      return stored
    })
  }
}

function directoryFor(namespace: string): string {
  return namespace === '' ? 'top' : fileNameFor(`in ${namespace}`)
}

async function namesIn({ root }: Folder, directory: string, ending = ''): Promise<string[]> {
  const names = (await unlessAbsent(readdir(join(root, directory)))) ?? []
  return names.filter((name) => !name.startsWith('.') && name.endsWith(ending))
}
