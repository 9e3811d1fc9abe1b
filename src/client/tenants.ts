import type { TenantInfo } from '../protocol/live.ts'
import type { Connection } from './connection.ts'

/** The tenants of a server. Only its operator may manage them. */
export class Tenants {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  create(name: string): Promise<TenantInfo> {
    return this.#connection.json('POST /tenants', { name })
  }

  list(): Promise<TenantInfo[]> {
    return this.#connection.json('GET /tenants')
  }
}
