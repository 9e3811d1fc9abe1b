// Calls the daemon's API from the page. The token is kept in `sessionStorage`, so it stays in this tab.

import { type ErrorJson, errorFromJson, PawlError } from '../model/errors.ts'
import type { FilePair } from '../protocol/api.ts'
import type { StreamEvent } from '../protocol/live.ts'
import { ATTACH_PROTOCOL, TOKEN_PROTOCOL } from '../protocol/live.ts'
import { type JsonCall, type Known, type RawCall, toWire } from '../protocol/requests.ts'
import { decode } from './code/decode.ts'

const TOKEN = 'pawl token'
const RETRY_MS = 1000

export type StreamUpdate = StreamEvent | { type: 'offline'; error: unknown }

export type StepPath = `/workspaces/${number}/steps/${number}`

export function keepToken(token: string): void {
  sessionStorage.setItem(TOKEN, token)
}

export function hasToken(): boolean {
  return Boolean(sessionStorage.getItem(TOKEN))
}

async function send(at: string, input?: unknown, signal?: AbortSignal): Promise<Response> {
  const { method, path, body } = toWire(at, input)
  const token = sessionStorage.getItem(TOKEN)
  const headers = { 'pawl-client': 'ui', ...(token && { authorization: `Bearer ${token}` }) }
  const request = { method, headers, body: body && JSON.stringify(body), signal }
  const response = await fetch(`v1${path}`, request).catch((cause) => {
    throw new PawlError('unavailable', 'cannot reach pawl', { hint: 'is `pawl ui` still running?', cause })
  })
  if (response.ok) return response
  const { error } = (await response.json().catch(() => ({}))) as { error?: ErrorJson }
  throw error ? errorFromJson(error) : new PawlError('unavailable', `the server answered ${response.status}`)
}

export const json: JsonCall<''> = async (at, ...[input]) => (await send(at, input)).json()

export const text: RawCall<'', 'bytes', string> = async (at, ...[input]) => (await send(at, input)).text()

const bytes: RawCall<'', 'bytes', Response> = send
const eventStream: RawCall<'', 'events', Response> = send

/** Fetches a patch, along with the id of the workspace state that it was made from. */
export async function patchOf(
  workspace: number,
  paths: string[],
  step: string | undefined,
  from?: string,
): Promise<{ text: string; state: string; versions(): Promise<FilePair[]> }> {
  const query = { paths, step, from, brief: true }
  const response = await bytes(`POST /workspaces/${workspace}/diff`, query)
  return {
    text: decode(new Uint8Array(await response.arrayBuffer())),
    state: response.headers.get('pawl-state') ?? '',
    versions: async () =>
      (await json(`POST /workspaces/${workspace}/diff`, { ...query, format: 'files' })) as FilePair[],
  }
}

export function socketTo<Path extends string>(path: Known<'GET ', Path, 'upgrade'>): WebSocket {
  const url = new URL(`v1${path}`, location.href).href.replace(/^http/, 'ws')
  const socket = new WebSocket(url, [ATTACH_PROTOCOL, TOKEN_PROTOCOL + sessionStorage.getItem(TOKEN)])
  socket.binaryType = 'arraybuffer'
  return socket
}

/**
 * Passes the daemon's events to `hear`, and reconnects by itself. One stream carries all events, because a browser
 * allows only six connections to a server.
 */
export async function listen(attend: boolean, hear: (news: StreamUpdate) => void, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      const { body } = await eventStream('GET /events', { attend }, signal)
      const reader = body?.pipeThrough(new TextDecoderStream()).getReader()
      for (let rest = '', part = await reader?.read(); part && !part.done; part = await reader?.read()) {
        const lines = (rest + part.value).split('\n')
        rest = lines.pop() ?? ''
        for (const line of lines) if (line.startsWith('data: ')) hear(JSON.parse(line.slice('data: '.length)))
      }
      hear({ type: 'offline', error: undefined })
    } catch (error) {
      if (!signal.aborted) hear({ type: 'offline', error })
    }
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS))
  }
}
