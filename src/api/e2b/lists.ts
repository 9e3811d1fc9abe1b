// Chooses and describes the sandboxes and snapshots that E2B's lists show.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { unescape as unescapeQuery } from 'node:querystring'
import { z } from 'zod'
import type { Identity } from '../identity.ts'
import { countInQuery, parse } from '../parse.ts'
import { domainFor } from './addressing.ts'

const USUAL_PAGE = 100

const paging = z.object({
  limit: countInQuery.pipe(z.number().min(1)).default(USUAL_PAGE),
  nextToken: countInQuery.optional(),
})

/** The fields of a sandbox's description that a list can be filtered by. */
export interface SandboxSummary {
  templateID: string
  metadata: Record<string, string>
  state: 'running' | 'paused'
  startedAt: string
}

/** A sandbox as E2B describes it, without what depends on the request. A paused one has no `endAt`. */
export type SandboxDescription = SandboxSummary & { endAt: string | undefined } & Record<string, unknown>

export interface SnapshotSummary {
  /** The id and name of the workspace that holds it. E2B knows the name as the snapshot's id. */
  id: number
  snapshotID: string
  /** The name that its maker gave it. */
  name: string | undefined
  isShared: boolean
  /** Its maker's owner mark. */
  maker: string | undefined
  sandboxID: string | undefined
}

export function describedFor(request: IncomingMessage, description: SandboxDescription): object {
  return { ...description, domain: domainFor(request), endAt: description.endAt ?? new Date().toISOString() }
}

export function wantedMetadata(query: URLSearchParams): [string, string][] {
  // The SDK escapes each pair before it puts them into a query of their own.
  return [...new URLSearchParams(query.get('metadata') ?? '')].map(([name, value]) => [
    unescapeQuery(name),
    unescapeQuery(value),
  ])
}

export function sandboxFilter(query: URLSearchParams): (sandbox: SandboxSummary) => boolean {
  const wanted = wantedMetadata(query)
  const [states, template, since] = [query.get('state')?.split(','), query.get('template'), query.get('startedAfter')]
  return ({ metadata, state, templateID, startedAt }) =>
    wanted.every(([name, value]) => metadata[name] === value) &&
    (states?.includes(state) ?? true) &&
    (!template || templateID === template) &&
    (!since || Date.parse(startedAt) >= Date.parse(since))
}

/**
 * Whether a snapshot has this id or name. A name that a scoped token gave works only for that token, which could
 * otherwise choose what other users' sandboxes start from.
 */
export function isSnapshotCalled({ marks }: Identity, snapshot: SnapshotSummary, idOrName: string): boolean {
  const { snapshotID, name, isShared, maker } = snapshot
  return snapshotID === idOrName || (name === idOrName && (isShared || maker === marks[0]))
}

export function describeSnapshot({ snapshotID, name }: SnapshotSummary): object {
  return { snapshotID, names: name ? [name] : [] }
}

interface Listing {
  query: URLSearchParams
  response: ServerResponse
}

/** `reached` must be oldest first. */
export function listSnapshots(call: Listing & { identity: Identity }, reached: SnapshotSummary[]): object[] {
  const [from, name] = [call.query.get('sandboxID'), call.query.get('name')]
  const isWanted = (each: SnapshotSummary): boolean =>
    (!name || isSnapshotCalled(call.identity, each, name)) && (!from || each.sandboxID === from)
  return pageOf(call, reached.filter(isWanted)).map(describeSnapshot)
}

/** One page of `all`, which must be oldest first. The next page's token is the last id, so removals shift nothing. */
export function pageOf<T extends { id: number }>({ query, response }: Listing, all: T[]): T[] {
  const { limit, nextToken: last } = parse(paging, Object.fromEntries(query))
  const rest =
    query.get('order') === 'asc'
      ? all.filter(({ id }) => last === undefined || id > last)
      : all.filter(({ id }) => last === undefined || id < last).reverse()
  if (rest.length > limit) response.setHeader('x-next-token', String(rest[limit - 1]?.id))
  return rest.slice(0, limit)
}

/** What a home's directory has of a sandbox. */
export interface SandboxDetail {
  description: SandboxDescription
  isPrivate: boolean | undefined
  tokens: number[]
  /** It runs, or resumes by itself. */
  isUsable: boolean
}
