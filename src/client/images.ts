import type { Readable } from 'node:stream'
import { checkName } from '../model/names.ts'
import type { ImageInfo } from '../protocol/live.ts'
import { type Connection, segment } from './connection.ts'

/** The disk images that virtual machines start from. */
export class Images {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  list(): Promise<ImageInfo[]> {
    return this.#connection.json('GET /images')
  }

  /** Builds a Debian image with `packages`, and those that the pawl.yaml of `project` lists. This takes minutes. */
  build(
    options: { name?: string | undefined; packages?: string[] | undefined; project?: string | undefined } = {},
  ): Promise<ImageInfo> {
    const project = options.project === undefined ? undefined : this.#connection.pathOnDaemon(options.project)
    return this.#connection.json('POST /images', { ...options, project })
  }

  /** Creates an image from a tar of a root directory, plain or gzipped. */
  async import(name: string, tar: Readable | Uint8Array): Promise<ImageInfo> {
    checkName('image', name)
    const at = `PUT /images/${segment('image', name)}` as const
    // A request with a stream cannot be retried, so first make sure that the daemon is up.
    await this.#connection.json('GET /daemon')
    return this.#connection.upload(at, {}, tar)
  }

  /** Deletes an image. If a workspace uses it, this needs `force`. */
  remove(nameOrId: string, options: { force?: boolean | undefined } = {}): Promise<ImageInfo> {
    return this.#connection.json(`DELETE /images/${segment('image', nameOrId)}`, options)
  }
}
