// Calls Nomad's HTTP API.
import { readFileSync } from 'node:fs'
import { request as httpRequest, type IncomingMessage } from 'node:http'
import { request as httpsRequest } from 'node:https'
import { text } from 'node:stream/consumers'
import { PawlError } from '../../model/errors.ts'
import { oneLine } from '../../model/text.ts'
import type { NomadSettings } from '../file.ts'

const TIMEOUT_MS = 10_000
/** How long Nomad may hold a blocking query. It adds up to a sixteenth of its own. */
const WAIT_SECONDS = 30

interface Call {
  query?: Record<string, string>
  body?: unknown
  /** Makes this a blocking query, which is answered once something has changed since that index. */
  after?: number
  signal?: AbortSignal
}

export async function callNomad<Body>(
  settings: NomadSettings,
  method: string,
  path: string,
  { query, body, after, signal }: Call = {},
): Promise<{ body: Body; index: number }> {
  const blocking = after ? { index: String(after), wait: `${WAIT_SECONDS}s` } : undefined
  const url = new URL(path, settings.address)
  url.search = new URLSearchParams({ namespace: settings.namespace, ...query, ...blocking }).toString()
  const timeout = TIMEOUT_MS + (blocking ? WAIT_SECONDS * 1000 : 0)
  const options = { method, signal, timeout, ...credentials(settings) }
  try {
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const request = (url.protocol === 'https:' ? httpsRequest : httpRequest)(url, options, resolve)
      request.on('timeout', () => request.destroy(new Error('it does not answer'))).on('error', reject)
      request.end(body === undefined ? undefined : JSON.stringify(body))
    })
    const said = await text(response)
    if (response.statusCode !== 200) throw refusal(response.statusCode, said)
    return { body: JSON.parse(said), index: Number(response.headers['x-nomad-index'] ?? 0) }
  } catch (cause) {
    if (cause instanceof PawlError) throw cause
    const reason = (cause as NodeJS.ErrnoException).code ?? oneLine((cause as Error).message, 200)
    throw new PawlError('unavailable', `cannot reach Nomad: ${reason}`, { hint: 'try again', cause })
  }
}

/** A client can do nothing about any of these but try again, so all are `unavailable`. */
function refusal(status: number | undefined, said: string): PawlError {
  const hint = status === 403 ? 'check `nomad.tokenFile` in the cluster file' : 'try again'
  return new PawlError('unavailable', `Nomad answered ${status}: ${oneLine(said, 300)}`, { hint })
}

/** The files are read for each call, so that a renewed token or certificate needs no restart. */
function credentials({ tokenFile, caFile, certFile, keyFile }: NomadSettings): object {
  const read = (file: string | undefined): string | undefined => {
    try {
      return file && readFileSync(file, 'utf8')
    } catch (cause) {
      throw new PawlError('unavailable', `cannot read a file for Nomad: ${(cause as Error).message}`, { cause })
    }
  }
  const token = read(tokenFile)?.trim()
  return {
    headers: token ? { 'x-nomad-token': token } : {},
    ca: read(caFile),
    cert: read(certFile),
    key: read(keyFile),
  }
}
