// Serves the review page's static files. They are the same for everyone: all the page's data comes through the API.
import { existsSync, readFileSync } from 'node:fs'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { extname } from 'node:path'
import { packagePath } from '../model/programs.ts'
import { pathAndQuery, sendBytes } from './answers.ts'
import { servedBy } from './identity.ts'

/** The paths of the page's style sheet and scripts. The build names the scripts that load later after their content. */
const ASSET = /^\/(page\.css|(page|highlighter|shared-[A-Z\d]{8})\.js)$/
const TYPES: Record<string, string> = { '.html': 'text/html', '.js': 'text/javascript', '.css': 'text/css' }
/**
 * The page's Content Security Policy. Inline styles are allowed because the terminal writes its own. Nothing loads from
 * another origin, and no other page can frame this one.
 */
const POLICY = [
  "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; connect-src 'self'",
  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
].join('; ')

/** Returns the name of the page's file that a request asks for, if it asks for one. */
export function pageFileOf(request: IncomingMessage): string | undefined {
  if (request.method !== 'GET' || !servedBy(request)) return undefined
  const [path] = pathAndQuery(request)
  return path === '/' ? 'index.html' : ASSET.exec(path)?.[1]
}

/** Sends one of the page's files. Returns false if the request is for something else. */
export function sendPage(request: IncomingMessage, response: ServerResponse): boolean {
  const name = pageFileOf(request)
  if (!name) return false
  const file = packagePath(`dist/web/${name}`)
  if (!existsSync(file)) return false
  sendBytes(response, readFileSync(file), {
    'content-type': `${TYPES[extname(name)]}; charset=utf-8`,
    'content-security-policy': POLICY,
    'referrer-policy': 'no-referrer',
    'cross-origin-opener-policy': 'same-origin',
  })
  return true
}
