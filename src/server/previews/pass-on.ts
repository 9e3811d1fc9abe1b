// Proxies a preview's request to a port in the workspace, and wakes the workspace if need be.

import { type IncomingHttpHeaders, type IncomingMessage, type ServerResponse, request as send } from 'node:http'
import { type Duplex, pipeline } from 'node:stream'
import { setTimeout } from 'node:timers/promises'
import { connect } from 'node:tls'
import {
  clientAddress,
  endToEnd,
  forwardedWith,
  joinUpgraded,
  LINK_HEADERS,
  servedBy,
  spelledAsIn,
} from '../../api/index.ts'
import { ensureReady } from '../../exec/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { noteWorkspace } from '../../model/request-context.ts'
import { logError } from '../../store/index.ts'
import type { Caller, Workspace } from '../../workspace/index.ts'

const VISITOR: Caller = { actor: 'pawl', trigger: 'preview', role: 'agent' }
const HOLD = { mostMs: 60_000, retryMs: 50 }

interface PassOptions {
  /** It is added to the response. */
  cookie?: string | undefined
  /** How long to wait for the port to listen. */
  holdMs?: number
  /** Replaces the request's `Host` header. */
  host?: string | undefined
  /** The port speaks TLS. Its certificate is not checked, because the tunnel can lead nowhere else. */
  isTls?: boolean | undefined
  /** Replaces the error for a port on which nothing listens. */
  closed?: PawlError
}

/** Proxies one request. */
export async function passOn(
  workspace: Workspace,
  port: number,
  request: IncomingMessage,
  response: ServerResponse,
  { cookie, holdMs = HOLD.mostMs, host: innerHost, isTls, closed }: PassOptions,
): Promise<void> {
  noteWorkspace(workspace)
  const plain = await whenListening(workspace, port, request, Date.now() + holdMs)
  if (!plain) throw closed ?? nothingListens(workspace, port)
  const tunnel = isTls ? connect({ socket: plain, rejectUnauthorized: false }) : plain
  const { method, url: path, socket } = request
  const { host, upgrade } = request.headers
  const isSecure = servedBy(request)?.isLink ? forwardedWith(request)?.isSecure : 'encrypted' in socket
  const headers = {
    ...passable(request),
    ...(innerHost && { host: innerHost }),
    'x-forwarded-proto': isSecure ? 'https' : 'http',
    'x-forwarded-host': host,
    'x-forwarded-for': clientAddress(request) ?? '',
    ...(upgrade ? { connection: 'Upgrade', upgrade } : { connection: 'close' }),
  }
  const inner = send({ method, path, headers: spelledAsIn(request, headers), createConnection: () => tunnel })
  response.once('close', () => tunnel.destroy())
  await new Promise<void>((done, fail) => {
    const silence = `port ${port} of the workspace gave no ${isTls ? 'HTTPS' : 'HTTP'} answer`
    inner.on('error', () => fail(new PawlError('unavailable', silence)))
    inner.on('response', (answer) => {
      const cookies = [...(answer.headers['set-cookie'] ?? []), ...(cookie ? [cookie] : [])]
      try {
        response.writeHead(answer.statusCode ?? 502, { ...passable(answer), 'set-cookie': cookies }).flushHeaders()
        pipeline(answer, response, () => done())
      } catch (error) {
        inner.destroy(error as Error)
      }
    })
    inner.on('upgrade', (answer, _, early) => {
      joinUpgraded(response, answer, tunnel, early)
      done()
    })
    if (upgrade) inner.end()
    else request.pipe(inner)
  })
}

/** Opens a tunnel to the port. Retries until the deadline, as long as some process runs that may yet listen. */
async function whenListening(
  workspace: Workspace,
  port: number,
  { socket }: IncomingMessage,
  deadline: number,
): Promise<Duplex | undefined> {
  // Stop retrying if someone pauses the workspace meanwhile, since another try would wake it.
  for (let isFirst = true; !socket.destroyed && (isFirst || workspace.condition !== 'paused'); isFirst = false) {
    await ensureReady(workspace, VISITOR).catch((error) => {
      // Log the cause but do not send it: the visitor may be anyone, and it may hold a command's output.
      logError('could not start the workspace for a visitor', error, workspace)
      throw new PawlError('unavailable', 'the workspace could not be started', {
        hint: prose`its owner sees why with ${cli`resume`}`,
      })
    })
    const { workingCopy } = workspace
    const tunnel = await workingCopy?.reach(port)
    if (tunnel) return tunnel
    const isEmpty = workingCopy?.steps.runs.size === 0 && (await workingCopy.channel.call('processes', {})).length === 0
    if (isEmpty || Date.now() > deadline) break
    await setTimeout(HOLD.retryMs)
  }
  return undefined
}

function passable({ headers }: IncomingMessage): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(endToEnd(headers)).filter(([name]) => !LINK_HEADERS.includes(name)))
}

function nothingListens(workspace: Workspace, port: number): PawlError {
  return new PawlError('unavailable', `nothing listens on port ${port} of the workspace`, {
    hint: workspace.project.source.readPolicy
      ? 'start it there; under `services:` in pawl.yaml it starts by itself'
      : undefined,
  })
}
