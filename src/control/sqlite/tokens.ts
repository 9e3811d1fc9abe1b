// The table `tokens`.

import type { TokenInfo } from '../../protocol/live.ts'
import type { Catalog } from '../../store/index.ts'
import type { TokenSelection, TokenStore } from '../control-plane.ts'
import { newId } from './ids.ts'
import { isOpenTenant } from './tenants.ts'

interface Row {
  id: number
  body: string
}

/** `once` marks a row from `addOnce`, which outlasts its revocation. */
type Body = Omit<TokenInfo, 'id'> & { once?: 'valid' | 'revoked' }

export function sqliteTokens(catalog: Catalog): TokenStore {
  const chain = (id: number | undefined): TokenInfo[] => {
    const row = id === undefined ? undefined : catalog.get<Row>('SELECT id, body FROM tokens WHERE id = ?', id)
    if (!row) return []
    const { once, ...info } = { id: row.id, ...(JSON.parse(row.body) as Body) }
    if (once === 'revoked' || Date.parse(info.expiresAt ?? '') <= Date.now()) return []
    const above = info.parent === null ? [] : chain(info.parent)
    return info.parent !== null && above.length === 0 ? [] : [info, ...above]
  }
  const isAmong = (tokens: TokenInfo[], among: TokenSelection | undefined): boolean =>
    !among ||
    (tokens[0]?.tenant === among.tenant && (among.below === undefined || tokens.some(({ id }) => id === among.below)))
  /** The chains of the valid tokens of one tenant, or of all. */
  const chains = (tenant: string | undefined): TokenInfo[][] =>
    (tenant === undefined
      ? catalog.all<Row>('SELECT id FROM tokens ORDER BY id')
      : catalog.all<Row>('SELECT id FROM tokens WHERE tenant = ? ORDER BY id', tenant)
    ).map(({ id }) => chain(id))
  const idOf = (hash: string): number | undefined => catalog.get<Row>('SELECT id FROM tokens WHERE hash = ?', hash)?.id
  const add = (hash: string, token: Body): TokenInfo | undefined =>
    catalog.transaction(() => {
      if (!isOpenTenant(catalog, token.tenant)) return undefined
      if (token.parent !== null && chain(token.parent).length === 0) return undefined
      catalog.run("DELETE FROM tokens WHERE tenant = ? AND body ->> 'expiresAt' < ?", token.tenant, token.createdAt)
      const id = newId(catalog, 'tokens', token.tenant)
      catalog.run('INSERT INTO tokens VALUES (?, ?, ?, ?)', id, hash, JSON.stringify(token), token.tenant)
      return { id, ...token }
    })

  return {
    add: async (hash, token) => add(hash, token),
    addOnce: async (key, token) => idOf(key) ?? add(key, { ...token, once: 'valid' })?.id,
    chain: async (token) => chain('id' in token ? token.id : idOf(token.hash)),
    list: async (among) =>
      chains(among?.tenant).flatMap((tokens) => (isAmong(tokens, among) ? tokens.slice(0, 1) : [])),
    revoke: async (id, among) =>
      catalog.transaction(() => {
        if (!isAmong(chain(id), among)) return []
        const ended = chains(among?.tenant).flatMap((tokens) =>
          tokens.some((each) => each.id === id) ? tokens.slice(0, 1) : [],
        )
        for (const token of ended) {
          catalog.run("DELETE FROM tokens WHERE id = ? AND body ->> 'once' IS NULL", token.id)
          catalog.run("UPDATE tokens SET body = json_set(body, '$.once', 'revoked') WHERE id = ?", token.id)
        }
        return ended
      }),
  }
}
