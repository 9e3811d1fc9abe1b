// Serves the review page's static files. They are the same for everyone: all the page's data comes through the API.
import { readFileSync } from 'node:fs'
import type { IncomingMessage, ServerResponse } from 'node:http'
import { packagePath } from '../model/programs.ts'
import { sendBytes } from './answers.ts'
import { servedBy } from './identity.ts'

const FILES: Record<string, [name: string, type: string]> = {
  '/': ['index.html', 'text/html'],
  '/page.js': ['page.js', 'text/javascript'],
  '/page.css': ['page.css', 'text/css'],
}
/**
 * The page's Content Security Policy. Inline styles are allowed because the terminal writes its own. Nothing loads from
 * another origin, and no other page can frame this one.
 */
const POLICY = [
  "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; connect-src 'self'",
  "base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
].join('; ')

/** Sends one of the page's files. Returns false if the request is for something else. */
export function sendPage(request: IncomingMessage, response: ServerResponse, path: string): boolean {
  const [name, type] = (request.method === 'GET' && servedBy(request) && FILES[path]) || []
  if (!name) return false
  sendBytes(response, readFileSync(packagePath(`dist/web/${name}`)), {
    'content-type': `${type}; charset=utf-8`,
    'content-security-policy': POLICY,
    'referrer-policy': 'no-referrer',
    'cross-origin-opener-policy': 'same-origin',
  })
  return true
}
