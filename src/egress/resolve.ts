// Looks names up as the host's own programs would.
import { lookup, Resolver } from 'node:dns/promises'
import { errnoOf } from '../model/errors.ts'
import type { Lookup, RecordType } from '../protocol/supervisor.ts'

type Query = (resolver: Resolver, name: string) => Promise<unknown[]>

/** Each gives its records in the form that dns-packet encodes. */
const QUERIES: Record<Exclude<RecordType, 'A' | 'AAAA'>, Query> = {
  CNAME: (resolver, name) => resolver.resolveCname(name),
  NS: (resolver, name) => resolver.resolveNs(name),
  TXT: (resolver, name) => resolver.resolveTxt(name),
  MX: async (resolver, name) =>
    (await resolver.resolveMx(name)).map(({ priority, exchange }) => ({ preference: priority, exchange })),
  SRV: async (resolver, name) =>
    (await resolver.resolveSrv(name)).map(({ name: target, ...rest }) => ({ ...rest, target })),
}
const PATIENCE = { timeout: 2000, tries: 2 }

/** A program asks for A and AAAA at once, and one call of `getaddrinfo` answers both. */
const underWay = new Map<string, Promise<Lookup>>()

/** Addresses come from `getaddrinfo`, which also reads /etc/hosts. Other records come from the host's DNS servers. */
export function lookUpOnHost(name: string, type: RecordType): Promise<Lookup> {
  if (type !== 'A' && type !== 'AAAA') return query(QUERIES[type], name)
  const found = underWay.get(name) ?? addressesOf(name).finally(() => underWay.delete(name))
  underWay.set(name, found)
  return found
}

async function addressesOf(name: string): Promise<Lookup> {
  try {
    const found = await lookup(name, { all: true })
    return { outcome: 'addresses', addresses: [...new Set(found.map(({ address }) => address))] }
  } catch (error) {
    if (errnoOf(error) !== 'ENOTFOUND') return { outcome: 'failed' }
    // `getaddrinfo` does not tell a name that does not exist from one that has only other records.
    const { outcome } = await query((resolver) => resolver.resolve4(name), name)
    return outcome === 'records' ? { outcome, records: [] } : { outcome: 'missing' }
  }
}

async function query(ask: Query, name: string): Promise<Lookup> {
  try {
    // A new resolver reads resolv.conf again, which changes when the host joins another network.
    return { outcome: 'records', records: await ask(new Resolver(PATIENCE), name) }
  } catch (error) {
    if (errnoOf(error) === 'ENODATA') return { outcome: 'records', records: [] }
    return { outcome: errnoOf(error) === 'ENOTFOUND' ? 'missing' : 'failed' }
  }
}
