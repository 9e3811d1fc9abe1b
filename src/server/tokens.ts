// API tokens, stored as hashes. A token is valid while neither it nor any of its ancestors is revoked or expired.

import { randomBytes } from 'node:crypto'
import type { ServerResponse } from 'node:http'
import type { Duplex } from 'node:stream'
import type { TokenInfo } from '../protocol/live.ts'
import type { Catalog } from '../store/index.ts'
import { sha256 } from '../tree/content.ts'

const RECHECK_MS = 3_600_000

interface Row {
  id: number
  body: string
}

export class Tokens {
  private readonly catalog: Catalog
  /** A callback for each open connection, which checks whether its token has ended. */
  private readonly holders = new Set<() => void>()
  private readonly lent = new Set<number>()

  constructor(catalog: Catalog) {
    this.catalog = catalog
  }

  add(info: Omit<TokenInfo, 'id' | 'createdAt'>): TokenInfo & { token: string } {
    const token = `pawl_${randomBytes(32).toString('base64url')}`
    const stored = { ...info, createdAt: new Date().toISOString() }
    const sql = 'INSERT INTO tokens (hash, body) VALUES (?, ?)'
    const id = this.catalog.transaction(() => {
      this.catalog.run("DELETE FROM tokens WHERE body ->> 'expiresAt' < ?", stored.createdAt)
      return this.catalog.run(sql, sha256(token), JSON.stringify(stored))
    })
    return { id, ...stored, token }
  }

  /** The token, followed by its ancestors. Empty if any of them is revoked or expired. */
  chain(id: number | undefined): TokenInfo[] {
    const row = id === undefined ? undefined : this.catalog.get<Row>('SELECT id, body FROM tokens WHERE id = ?', id)
    const info = row && ({ id: row.id, ...JSON.parse(row.body) } as TokenInfo)
    if (!info || Date.parse(info.expiresAt ?? '') <= Date.now()) return []
    const above = info.parent === null ? [] : this.chain(info.parent)
    return info.parent !== null && above.length === 0 ? [] : [info, ...above]
  }

  isValid(id: number): boolean {
    return this.chain(id).length > 0
  }

  chainOf(token: string): TokenInfo[] {
    return this.chain(this.catalog.get<Row>('SELECT id FROM tokens WHERE hash = ?', sha256(token))?.id)
  }

  /** Lists the valid tokens. With `below`, lists only that token and its descendants. */
  list(below?: number): TokenInfo[] {
    return this.catalog
      .all<Row>('SELECT id FROM tokens ORDER BY id')
      .map(({ id }) => this.chain(id))
      .flatMap((chain) => (below === undefined || chain.some(({ id }) => id === below) ? chain.slice(0, 1) : []))
  }

  /** Revokes a token and its descendants, and returns them. Call `enforce` once the caller has its response. */
  revoke(id: number): TokenInfo[] {
    const ended = this.list(id)
    this.catalog.transaction(() => {
      for (const token of ended) this.catalog.run('DELETE FROM tokens WHERE id = ?', token.id)
    })
    return ended
  }

  /** Marks a token as temporary, and returns a function that revokes it. `takeBackAll` revokes it too. */
  lend(id: number): () => void {
    this.lent.add(id)
    return () => {
      if (!this.lent.delete(id)) return
      this.revoke(id)
      this.enforce()
    }
  }

  takeBackAll(): void {
    for (const id of this.lent) this.revoke(id)
    this.lent.clear()
  }

  /** Cuts off the connections whose tokens have ended. */
  enforce(): void {
    for (const check of [...this.holders]) check()
  }

  /** Cuts the connection if the token ends before `lifetime` closes, unless the answer is complete. */
  holdRequest(id: number, response: ServerResponse, lifetime: ServerResponse | Duplex = response): void {
    const { socket } = response.req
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
    const check = (): void => {
      const [token] = this.chain(id)
      release()
      if (token) this.holders.add(check)
      else cut()
      if (token?.expiresAt) timer = setTimeout(check, Math.min(Date.parse(token.expiresAt) - Date.now(), RECHECK_MS))
    }
    check()
    return release
  }
}
