import { Readable } from 'node:stream'
import { decodeText } from '../model/encoding.ts'
import type { Change, Step } from '../protocol/api.ts'
import type { FileInfo } from '../protocol/live.ts'
import { query } from './connection.ts'
import type { Link } from './link.ts'

export type Content = string | Uint8Array | ArrayBuffer | AsyncIterable<string | Uint8Array>

/** Paths are absolute, or relative to the workspace's directory. Each call but `watch` is a step, under the rules. */
export class Files {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /** It fails for a file that is not UTF-8 text, which writing the result back would damage. `readBytes` reads any. */
  async read(path: string): Promise<string> {
    return decodeText(await this.readBytes(path), path)
  }

  async readBytes(path: string): Promise<Buffer> {
    return (await this.#link.connection.bytes('GET', this.#content({ path }))).bytes
  }

  /** It fails, and does not merely end, if not all of the file comes. */
  readStream(path: string, options: { signal?: AbortSignal } = {}): Promise<Readable> {
    return this.#link.connection.send('GET', this.#content({ path }), undefined, options.signal)
  }

  /** Makes the directories above it. A stream that fails changes nothing. */
  write(
    path: string,
    content: Content,
    options: { mode?: number; append?: boolean; signal?: AbortSignal } = {},
  ): Promise<Step> {
    const given = content instanceof ArrayBuffer ? new Uint8Array(content) : content
    const body =
      typeof given === 'string' ? Buffer.from(given) : given instanceof Uint8Array ? given : Readable.from(given)
    const target = this.#content({ path, mode: options.mode?.toString(8), append: options.append })
    return this.#link.connection.json('PUT', target, body, options.signal)
  }

  /** `depth` is how many levels, by default 1. */
  list(path = '.', options: { depth?: number } = {}): Promise<FileInfo[]> {
    return this.#link.get(`files${query({ path, depth: options.depth })}`)
  }

  /** A symlink is described, and not followed. */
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

  /** Resolves once it is watching. Each item is what changed at or below the path since the one before. */
  async watch(path = '.', options: { signal?: AbortSignal } = {}): Promise<AsyncGenerator<Change[]>> {
    const batches = this.#link.connection.lines<Change[]>(
      this.#link.path(`files/watch${query({ path })}`),
      options.signal,
    )
    await batches.next()
    return batches
  }

  #content(values: Parameters<typeof query>[0]): string {
    return this.#link.path(`files/content${query(values)}`)
  }
}
