import type { Role } from '../model/roles.ts'
import type { TokenInfo } from '../protocol/live.ts'
import type { Connection } from './connection.ts'

export interface TokenOptions {
  /** The tenant that the token belongs to, by default the caller's. Only the operator may name another. */
  tenant?: string | undefined
  /** What the token may do. The default is `agent`. */
  role?: Role | undefined
  /** The name that the token's steps show in the log, together with its id. */
  name?: string | undefined
  /**
   * The workspaces that the token reaches, by default all that the caller reaches. With an empty list, it reaches only
   * the workspaces with no project that it creates itself, and a token that the operator makes gets a new tenant.
   */
  workspaces?: { id: number }[] | undefined
  /** The token's lifetime, by default 30 days. With null, it lasts as long as the caller's own access does. */
  ttlSeconds?: number | null | undefined
}

export class Tokens {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  /** Creates a token. Keep the result's `token`, because no later call returns it. */
  create(options: TokenOptions = {}): Promise<TokenInfo & { token: string }> {
    return this.#connection.json('POST /tokens', { ...options, workspaces: options.workspaces?.map(({ id }) => id) })
  }

  list(): Promise<TokenInfo[]> {
    return this.#connection.json('GET /tokens')
  }

  /** Revokes a token, along with the tokens that it created. Returns all of them. */
  revoke(id: number): Promise<TokenInfo[]> {
    return this.#connection.json(`DELETE /tokens/${id}`)
  }
}
