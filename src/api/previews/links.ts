// Access to private previews. A signed link carries a pass, which then moves to a cookie that the workspace never sees.

import type { IncomingMessage } from 'node:http'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { pathAndQuery } from '../answers.ts'
import { isSameSecret } from '../same-secret.ts'
import type { Derive } from '../signing.ts'

export const PASS_PARAMETER = 'pawl_preview'
const HEADER = 'pawl-preview'
const COOKIE = '__Host-pawl-preview'

export interface Pass {
  /** Milliseconds since 1970. */
  expires: number
  /** The token that asked for the link. The link stops working when that token ends. */
  token: number | undefined
}

export function signPass(derive: Derive, host: string, { expires, token = 0 }: Pass): string {
  return `${expires}.${token}.${derive(`preview ${host} ${expires} ${token}`).toString('base64url')}`
}

/** Removes the pass from a request, so that the workspace never sees it. */
export function removePass(request: IncomingMessage): void {
  const { headers } = request
  const [path, query] = pathAndQuery(request)
  const [inLink, otherParameters] = takeOut(query.split('&'), PASS_PARAMETER)
  if (inLink.length > 0) request.url = otherParameters.length > 0 ? `${path}?${otherParameters.join('&')}` : path
  headers.cookie = takeOut(headers.cookie?.split(/;\s*/) ?? [], COOKIE)[1].join('; ') || undefined
  delete headers[HEADER]
}

/** Returns a request's pass, or throws if none is valid. `cookie` is set if it came in the link. */
export async function checkPass(
  derive: Derive,
  host: string,
  request: IncomingMessage,
  isValid: (token: number) => Promise<boolean>,
): Promise<Pass & { cookie?: string }> {
  const { headers } = request
  const [inLink] = takeOut(pathAndQuery(request)[1].split('&'), PASS_PARAMETER)
  const [inCookie] = takeOut(headers.cookie?.split(/;\s*/) ?? [], COOKIE)
  // A browser sends the cookie whichever page makes the request, so accept it only from the preview's own pages.
  const site = headers['sec-fetch-site'] ?? 'none'
  const isOwnPage =
    (headers.origin ?? `https://${headers.host}`) === `https://${headers.host}` &&
    (site === 'none' || site === 'same-origin' || headers['sec-fetch-mode'] === 'navigate')
  const given = [...inLink, headers[HEADER]?.toString() ?? '', ...(isOwnPage ? inCookie : [])]

  for (const text of given) {
    const [expires = 0, token] = text.split('.', 2).map(Number)
    const pass = { expires, token: token || undefined }
    if (
      !(expires > Date.now()) ||
      !isSameSecret(text, signPass(derive, host, pass)) ||
      (token && !(await isValid(token)))
    )
      continue
    const lasts = Math.ceil((expires - Date.now()) / 1000)
    // Partitioned, so that it also works in a frame of the product that embeds it.
    const cookie = `${COOKIE}=${text}; Max-Age=${lasts}; Path=/; Secure; HttpOnly; SameSite=None; Partitioned`
    return inLink.includes(text) ? { ...pass, cookie } : pass
  }
  throw new PawlError('unauthorized', 'this preview is private, and the link is missing, wrong or expired', {
    hint: prose`get a new one with ${cli`preview PORT`}`,
  })
}

function takeOut(pairs: string[], name: string): [values: string[], others: string[]] {
  const isNamed = (pair: string): boolean => pair.startsWith(`${name}=`)
  return [
    pairs.filter(isNamed).map((pair) => pair.slice(name.length + 1)),
    pairs.filter((pair) => pair && !isNamed(pair)),
  ]
}
