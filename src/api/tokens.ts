// API tokens, stored as hashes. A token is valid while neither it nor any of its ancestors is revoked or expired.

import { randomBytes } from 'node:crypto'
import type { ServerResponse } from 'node:http'
import type { Duplex } from 'node:stream'
import type { TokenSelection, TokenStore } from '../control/index.ts'
import { PawlError } from '../model/errors.ts'
import type { TokenInfo } from '../protocol/live.ts'
import { logError } from '../system/index.ts'
import { sha256 } from '../tree/content.ts'

const RECHECK_MS = 3_600_000
/** How soon to ask again about a token that has expired by this clock, but not by the control plane's. */
const SKEW_MS = 200

export type NewToken = Omit<TokenInfo, 'id' | 'createdAt'>

export class Tokens {
  private readonly stored: TokenStore
  /** A callback for each open connection, which checks whether its token has ended. */
  private readonly holders = new Set<() => void>()
  private readonly temporary = new Set<number>()
  private readonly revocations = new Set<Promise<unknown>>()

  constructor(stored: TokenStore) {
    this.stored = stored
  }

  async add(info: NewToken): Promise<TokenInfo & { token: string }> {
    const token = `pawl_${randomBytes(32).toString('base64url')}`
    const added = await this.stored.add(sha256(token), { ...info, createdAt: new Date().toISOString() })
    if (!added) throw new PawlError('unauthorized', 'the token is unknown, revoked or expired')
    return { ...added, token }
  }

  /** As `chain`, for the token that stands for a JWT which the caller has verified. It is made on first use. */
  async chainOfJwt(jwt: string, info: NewToken): Promise<TokenInfo[]> {
    // A signature can be rewritten and stay valid, so it is left out. With the prefix, no bearer token has this hash.
    const key = `jwt:${sha256(jwt.slice(0, jwt.lastIndexOf('.')))}`
    return this.chain(await this.stored.addOnce(key, { ...info, createdAt: new Date().toISOString() }))
  }

  /** The token, followed by its ancestors. Empty if any of them is revoked or expired. */
  async chain(id: number | undefined): Promise<TokenInfo[]> {
    return id === undefined ? [] : this.stored.chain({ id })
  }

  async isValid(id: number): Promise<boolean> {
    return (await this.chain(id)).length > 0
  }

  async validAmong(ids: number[]): Promise<number[]> {
    const verdicts = await Promise.all(ids.map((id) => this.isValid(id)))
    return ids.filter((_, at) => verdicts[at])
  }

  chainOf(token: string): Promise<TokenInfo[]> {
    return this.stored.chain({ hash: sha256(token) })
  }

  list(among?: TokenSelection): Promise<TokenInfo[]> {
    return this.stored.list(among)
  }

  /** Revokes a token and its descendants, and returns them. Call `enforce` once the caller has its response. */
  revoke(id: number, among?: TokenSelection): Promise<TokenInfo[]> {
    const revocation = this.stored.revoke(id, among).finally(() => this.revocations.delete(revocation))
    this.revocations.add(revocation)
    return revocation
  }

  /** Marks a token as temporary, and returns a function that revokes it. `takeBackAll` revokes it too. */
  markTemporary(id: number): () => Promise<void> {
    this.temporary.add(id)
    return async () => {
      if (!this.temporary.has(id)) return
      await this.revoke(id)
      this.temporary.delete(id)
      this.enforce()
    }
  }

  async takeBackAll(): Promise<void> {
    for (const id of this.temporary) await this.revoke(id)
    this.temporary.clear()
  }

  /** Cuts off the connections whose tokens have ended. */
  enforce(): void {
    for (const check of [...this.holders]) check()
  }

  /** As `enforce`, but first lets this process answer its own revocations, since a token may revoke itself. */
  enforceSoon(): void {
    void Promise.allSettled(this.revocations).then(() => setImmediate(() => this.enforce()))
  }

  /** Cuts the connection if the token ends before `lifetime` closes, unless the answer is complete. */
  holdRequest(id: number, response: ServerResponse, lifetime: ServerResponse | Duplex = response): void {
    const { socket } = response.req
    if (lifetime.destroyed) return
    lifetime.once(
      'close',
      this.hold(id, () => void (response.writableEnded || socket.destroy())),
    )
  }

  /** Calls `cut` as soon as the token ends. Returns a function that cancels this. */
  hold(id: number, cut: () => void): () => void {
    let timer: NodeJS.Timeout | undefined
    const release = (): void => {
      clearTimeout(timer)
      this.holders.delete(check)
    }
    const judge = ([token]: TokenInfo[]): void => {
      if (!this.holders.has(check)) return
      clearTimeout(timer)
      const leftMs = Date.parse(token?.expiresAt ?? '') - Date.now()
      if (token?.expiresAt) timer = setTimeout(check, leftMs < 0 ? SKEW_MS : Math.min(leftMs, RECHECK_MS))
      if (token) return
      release()
      cut()
    }
    // A token that cannot be checked counts as ended.
    const check = (): void =>
      void this.chain(id).then(judge, (error) => {
        logError('could not check a token', error)
        judge([])
      })
    this.holders.add(check)
    check()
    return release
  }
}
