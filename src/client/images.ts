import type { Readable } from 'node:stream'
import { checkName } from '../model/names.ts'
import type { ImageInfo } from '../protocol/live.ts'
import { type Connection, segment } from './connection.ts'

/** What virtual machines start from. */
export class Images {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  list(): Promise<ImageInfo[]> {
    return this.#connection.json('GET', '/images')
  }

  /** Debian, with `packages` and those that the pawl.yaml of `project` names. It takes minutes. */
  build(
    options: { name?: string | undefined; packages?: string[] | undefined; project?: string | undefined } = {},
  ): Promise<ImageInfo> {
    const project = options.project === undefined ? undefined : this.#connection.where(options.project)
    return this.#connection.json('POST', '/images', { ...options, project })
  }

  /** From a tar of a root directory, plain or gzipped. */
  async import(name: string, tar: Readable | Uint8Array): Promise<ImageInfo> {
    checkName('image', name)
    const path = `/images/${segment('image', name)}`
    // A stream cannot be sent twice, so the daemon must be there first.
    await this.#connection.json('GET', '/daemon')
    return this.#connection.json('PUT', path, tar)
  }

  /** One that a workspace uses needs `force`. */
  remove(nameOrId: string, options: { force?: boolean | undefined } = {}): Promise<ImageInfo> {
    return this.#connection.json('DELETE', `/images/${segment('image', nameOrId)}`, options)
  }
}
