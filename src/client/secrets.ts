import type { SecretInfo } from '../protocol/live.ts'
import type { Connection } from './connection.ts'

/** The secrets of the caller's tenant. No method gives a value back. */
export class Secrets {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** Stores a secret that only `hosts` may get. It replaces one of the same name, in running workspaces too. */
  set(name: string, value: string, { hosts }: { hosts: string[] }): Promise<SecretInfo> {
    return this.#connection.json(`PUT /secrets/${encodeURIComponent(name)}`, { value, hosts })
  }

  list(): Promise<SecretInfo[]> {
    return this.#connection.json('GET /secrets')
  }

  remove(name: string): Promise<SecretInfo> {
    return this.#connection.json(`DELETE /secrets/${encodeURIComponent(name)}`)
  }
}
