// The table `tokens`. Adding a token shares the lock `tokens` and revoking takes it alone, so no descendant escapes.
import type { TokenInfo } from '../../protocol/live.ts'
import type { TokenSelection, TokenStore } from '../control-plane.ts'
import type { Database } from './database.ts'
import type { Sql } from './sql.ts'
import { isOpenTenant } from './tenants.ts'

interface Row {
  id: number
  body: string
}

/** It says nothing of the token's ancestors. */
const IS_LIVE = '(NOT tokens.is_revoked AND (tokens.expires_at IS NULL OR tokens.expires_at > statement_timestamp()))'

/** The live tokens that `start` selects, with their ancestors up to the first that has ended. Children come first. */
const withAncestors = (start: string): string => `
  WITH RECURSIVE found AS (
    SELECT id, parent, body FROM tokens WHERE ${start} AND ${IS_LIVE}
    UNION SELECT tokens.id, tokens.parent, tokens.body FROM tokens JOIN found ON tokens.id = found.parent WHERE ${IS_LIVE}
  ) SELECT id, body FROM found ORDER BY id DESC`

const WITH_DESCENDANTS = `
  WITH RECURSIVE found AS (
    SELECT id, body FROM tokens WHERE id = $1
    UNION SELECT tokens.id, tokens.body FROM tokens JOIN found ON tokens.parent = found.id WHERE ${IS_LIVE}
  ) SELECT id, body FROM found ORDER BY id`

/** It skips rows that another caller is deleting, so that two never wait for each other. */
const DELETE_EXPIRED = `
  DELETE FROM tokens WHERE id IN (SELECT id FROM tokens WHERE tenant = $1 AND expires_at < now() FOR UPDATE SKIP LOCKED)`

export function postgresTokens(database: Database): TokenStore {
  const idOf = async (hash: string): Promise<number | undefined> =>
    (await database.get<Row>('SELECT id FROM tokens WHERE hash = $1', hash))?.id
  /** A row that `isOnce` outlasts its revocation. */
  const add = async (hash: string, token: Omit<TokenInfo, 'id'>, isOnce: boolean): Promise<TokenInfo | undefined> => {
    const [id] = (await database.newIds(1)) as [number]
    return database.transaction(async (transaction) => {
      const { tenant, parent, expiresAt } = token
      await transaction.lock('tokens', 'shared')
      if (!(await isOpenTenant(transaction, tenant))) return undefined
      if (parent !== null && (await chain(transaction, { id: parent })).length === 0) return undefined
      await transaction.run(DELETE_EXPIRED, tenant)
      const sql = `
        INSERT INTO tokens VALUES ($1, $2, $3, $4, to_timestamp($5::float8 / 1000), $6, false, $7)
        ON CONFLICT (hash) DO NOTHING`
      const values = [id, hash, tenant, parent, expiresAt ? Date.parse(expiresAt) : null, isOnce, JSON.stringify(token)]
      return (await transaction.run(sql, ...values)) > 0 ? { id, ...token } : undefined
    })
  }

  return {
    add: (hash, token) => add(hash, token, false),
    addOnce: async (key, token) => (await idOf(key)) ?? (await add(key, token, true))?.id ?? idOf(key),
    chain: (token) => chain(database, token),
    async list(among) {
      const rows = await (among
        ? database.all<Row>(withAncestors('tenant = $1'), among.tenant)
        : database.all<Row>(withAncestors('true')))
      // A parent has a lower id than its children, so its chain is known by the time they need it.
      const chains = new Map<number | null, TokenInfo[]>([[null, []]])
      for (const token of rows.map(fromRow).reverse()) {
        const above = chains.get(token.parent)
        if (above) chains.set(token.id, [token, ...above])
      }
      return [...chains.values()].flatMap((tokens) => (isAmong(tokens, among) ? tokens.slice(0, 1) : []))
    },
    revoke: (id, among) =>
      database.transaction(async (transaction) => {
        await transaction.lock('tokens')
        if (!isAmong(await chain(transaction, { id }), among)) return []
        const ended = (await transaction.all<Row>(WITH_DESCENDANTS, id)).map(fromRow)
        const ids = ended.map((token) => token.id)
        await transaction.run('DELETE FROM tokens WHERE id = ANY ($1) AND NOT is_once', ids)
        await transaction.run('UPDATE tokens SET is_revoked = true WHERE id = ANY ($1)', ids)
        await transaction.notify('tokens')
        return ended.filter(({ tenant }) => !among || tenant === among.tenant)
      }),
  }
}

async function chain(sql: Sql, token: { id: number } | { hash: string }): Promise<TokenInfo[]> {
  if ('id' in token && !Number.isSafeInteger(token.id)) return []
  const [start, value] = 'id' in token ? ['id = $1', token.id] : ['hash = $1', token.hash]
  const tokens = (await sql.all<Row>(withAncestors(start), value)).map(fromRow)
  return tokens.at(-1)?.parent === null ? tokens : []
}

function isAmong(tokens: TokenInfo[], among: TokenSelection | undefined): boolean {
  if (!among) return tokens.length > 0
  return (
    tokens[0]?.tenant === among.tenant && (among.below === undefined || tokens.some(({ id }) => id === among.below))
  )
}

function fromRow({ id, body }: Row): TokenInfo {
  return { id, ...JSON.parse(body) }
}
