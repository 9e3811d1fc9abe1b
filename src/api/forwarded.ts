// What a gateway tells a worker about each request that it passes on. A worker reads this only on the link, which only
// a holder of the cluster's key can open, and a gateway replaces whatever a client sent in its place.
import type { IncomingMessage } from 'node:http'
import { TOKEN_DISK_BYTES, TOKEN_REQUESTS } from '../model/limits.ts'
import type { Env } from '../model/programs.ts'
import type { Served } from './identity.ts'

export const FORWARDED_HEADER = 'pawl-forwarded'
/** The headers that only a gateway and a worker say to each other. No program in a workspace gets or sets one. */
export const LINK_HEADERS = [FORWARDED_HEADER, 'pawl-home', 'pawl-not-served']

export interface Forwarded extends Pick<Served, 'engine' | 'limits'> {
  /** The id of the caller's token, if the gateway has checked one. */
  token: number | undefined
  address: string | undefined
  /** The client's connection has TLS. */
  isSecure: boolean
  /** Of the request's host name and the domains above it, those that the gateway answers for. */
  ownNames: string[]
}

export function forwardedWith({ headers }: IncomingMessage): Forwarded | undefined {
  const header = headers[FORWARDED_HEADER]
  return header === undefined ? undefined : (JSON.parse(String(header)) as Forwarded)
}

/** A worker's settings for its link. The gateway has checked each request's `Host` and `Origin` already. */
export function behindGateway(env: Env): Served {
  return {
    env,
    engine: undefined,
    limits: { disk: TOKEN_DISK_BYTES, requests: TOKEN_REQUESTS },
    isOwnName: () => false,
    check: () => undefined,
    origins: [],
    redeem: () => undefined,
    signIn: undefined,
    isLink: true,
  }
}
