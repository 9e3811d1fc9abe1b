// The table `tokens`.
import type { TokenInfo } from '../../protocol/live.ts'
import type { Catalog } from '../../store/index.ts'
import type { TokenStore } from '../control-plane.ts'

interface Row {
  id: number
  body: string
}

export function sqliteTokens(catalog: Catalog): TokenStore {
  const chain = (id: number | undefined): TokenInfo[] => {
    const row = id === undefined ? undefined : catalog.get<Row>('SELECT id, body FROM tokens WHERE id = ?', id)
    const info = row && ({ id: row.id, ...JSON.parse(row.body) } as TokenInfo)
    if (!info || Date.parse(info.expiresAt ?? '') <= Date.now()) return []
    const above = info.parent === null ? [] : chain(info.parent)
    return info.parent !== null && above.length === 0 ? [] : [info, ...above]
  }
  const isBelow = (tokens: TokenInfo[], top: number | undefined): boolean =>
    top === undefined || tokens.some(({ id }) => id === top)
  const list = (below: number | undefined): TokenInfo[] =>
    catalog
      .all<Row>('SELECT id FROM tokens ORDER BY id')
      .map(({ id }) => chain(id))
      .flatMap((tokens) => (isBelow(tokens, below) ? tokens.slice(0, 1) : []))

  return {
    add: async (hash, token) =>
      catalog.transaction(() => {
        if (token.parent !== null && chain(token.parent).length === 0) return undefined
        catalog.run("DELETE FROM tokens WHERE body ->> 'expiresAt' < ?", token.createdAt)
        const id = catalog.run('INSERT INTO tokens (hash, body) VALUES (?, ?)', hash, JSON.stringify(token))
        return { id, ...token }
      }),
    chain: async (token) =>
      chain('id' in token ? token.id : catalog.get<Row>('SELECT id FROM tokens WHERE hash = ?', token.hash)?.id),
    list: async (below) => list(below),
    revoke: async (id, below) =>
      catalog.transaction(() => {
        const ended = isBelow(chain(id), below) ? list(id) : []
        for (const token of ended) catalog.run('DELETE FROM tokens WHERE id = ?', token.id)
        return ended
      }),
  }
}
