import { Readable } from 'node:stream'
import { decodeText } from '../model/encoding.ts'
import type { Change, Moved, Step } from '../protocol/api.ts'
import type { FileInfo } from '../protocol/live.ts'
import type { Link } from './link.ts'

export type Content = string | Uint8Array | ArrayBuffer | AsyncIterable<string | Uint8Array>

export interface BatchedFile {
  path: string
  content: string | Uint8Array
  /** By default a file keeps its mode, and a new one gets 0o644. */
  mode?: number | undefined
}

/**
 * Reads and writes a workspace's files. Paths are absolute, or relative to the workspace's directory. Calls are subject to
 * the same rules as a command. A change is logged as a step, and a read only if a rule is in its way.
 */
export class Files {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /**
   * Reads a file as UTF-8 text. Fails for any other file, because writing the decoded text back would damage it. Use
   * `readBytes` for those.
   */
  async read(path: string): Promise<string> {
    return decodeText(await this.readBytes(path), path)
  }

  async readBytes(path: string): Promise<Buffer> {
    return (await this.#link.connection.bytes(`GET ${this.#content}`, { path })).bytes
  }

  /** Reads a file as a stream. If the transfer is cut short, the stream fails instead of just ending. */
  readStream(path: string, options: { signal?: AbortSignal } = {}): Promise<Readable> {
    return this.#link.connection.stream(`GET ${this.#content}`, { path }, options.signal)
  }

  /** Writes a file, creating missing parent directories. If `content` is a stream that fails, nothing changes. */
  write(
    path: string,
    content: Content,
    options: { mode?: number; append?: boolean; signal?: AbortSignal } = {},
  ): Promise<Step> {
    const given = content instanceof ArrayBuffer ? new Uint8Array(content) : content
    const body =
      typeof given === 'string' ? Buffer.from(given) : given instanceof Uint8Array ? given : Readable.from(given)
    const target = { path, mode: options.mode?.toString(8), append: options.append }
    return this.#link.connection.upload(`PUT ${this.#content}`, target, body, options.signal)
  }

  /**
   * Writes several of the project's files as one step: all of them, or none. The result has no `step` if nothing
   * changed. A batch can have 1,000 files, and 8 MiB as JSON.
   */
  writeMany(files: BatchedFile[]): Promise<Moved> {
    return this.#link.post('files/batch', {
      files: files.map(({ path, content, mode }) => ({
        path,
        mode: mode?.toString(8),
        ...(typeof content === 'string' ? { text: content } : { base64: Buffer.from(content).toString('base64') }),
      })),
    })
  }

  /** Lists a directory. `depth` is the number of levels to list, by default 1. */
  list(path = '.', options: { depth?: number } = {}): Promise<FileInfo[]> {
    return this.#link.get('files', { path, depth: options.depth })
  }

  /** Describes one path. A symlink is not followed. */
  async stat(path: string): Promise<FileInfo> {
    return (await this.list(path, { depth: 0 }))[0] as FileInfo
  }

  async exists(path: string): Promise<boolean> {
    return this.stat(path).then(
      () => true,
      (error) => (error.code === 'not-found' ? false : Promise.reject(error)),
    )
  }

  mkdir(path: string): Promise<Step> {
    return this.#link.post('files/directories', { path })
  }

  move(from: string, to: string): Promise<Step> {
    return this.#link.post('files/move', { from, to })
  }

  remove(path: string, options: { recursive?: boolean } = {}): Promise<Step> {
    return this.#link.delete('files', { path, ...options })
  }

  /**
   * Watches a path, and resolves once the watch is active. Each item that the result yields lists what changed at or
   * below the path since the previous item.
   */
  async watch(path = '.', options: { signal?: AbortSignal } = {}): Promise<AsyncGenerator<Change[]>> {
    const batches = this.#link.connection.lines(`GET ${this.#link.base}/files/watch`, { path }, options.signal)
    await batches.next()
    return batches
  }

  get #content(): `/workspaces/${number}/files/content` {
    return `${this.#link.base}/files/content`
  }
}
