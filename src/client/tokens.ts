import type { Role } from '../model/roles.ts'
import type { TokenInfo } from '../protocol/live.ts'
import type { Connection } from './connection.ts'

export interface TokenOptions {
  /** By default `agent`. */
  role?: Role | undefined
  /** What steps call it, with its id. */
  name?: string | undefined
  /** By default all that the caller reaches. With none, it reaches only workspaces with no project that it makes. */
  workspaces?: { id: number }[] | undefined
  /** By default 30 days. Null: for as long as the caller's own lasts. */
  ttlSeconds?: number | null | undefined
}

export class Tokens {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** Only this answer has the token itself. */
  create(options: TokenOptions = {}): Promise<TokenInfo & { token: string }> {
    return this.#connection.json('POST', '/tokens', { ...options, workspaces: options.workspaces?.map(({ id }) => id) })
  }

  list(): Promise<TokenInfo[]> {
    return this.#connection.json('GET', '/tokens')
  }

  /** Gives it, and the tokens that it handed out, which end with it. */
  revoke(id: number): Promise<TokenInfo[]> {
    return this.#connection.json('DELETE', `/tokens/${id}`)
  }
}
