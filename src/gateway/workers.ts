// Passes requests on to the workers that serve their homes, and wakes the homes that sleep.
import type { IncomingMessage, ServerResponse } from 'node:http'
import { type Forwarded, readBody, servedBy, whenGone } from '../api/index.ts'
import type { ClusterKeys } from '../cluster/index.ts'
import type { HomeStore } from '../control/index.ts'
import { PawlError } from '../model/errors.ts'
import { outsideRequest } from '../model/request-context.ts'
import { KiB } from '../model/units.ts'
import { CLIENT_ID_HEADER } from '../protocol/home.ts'
import { loggedUnlessGone } from '../system/index.ts'
import { type Holding, isUpgrade, Link, NotServed } from './link.ts'
import type { Waker } from './waking/index.ts'

/** A body up to this size is kept in memory, so that it can be sent again if its worker is leaving. */
const KEPT_BODY_BYTES = 256 * KiB
const MOST_TRIES = 4
const CHECK_MS = 2000
const IDLE_LINK_MS = 60_000

export interface PassOptions {
  /** The body, if the caller has read it. */
  body?: Buffer | undefined
  /** The id of the token that the gateway has checked. */
  token?: number | undefined
  /** An answer of success is not sent back, because the caller has more to do. */
  keepsSuccess?: boolean
}

export class Workers {
  private readonly waker: Waker
  private readonly homes: HomeStore
  private readonly keys: ClusterKeys
  /** By the worker's id. */
  private readonly links = new Map<string, Link>()
  /** The link that last served each home. It is only a guess, since a worker refuses what it no longer holds. */
  private readonly latest = new Map<string, Link>()
  /** The requests that are under way, with their clients' ids. */
  private readonly underWay = new Set<{ client: unknown; home: string }>()
  private timer: NodeJS.Timeout | undefined

  constructor(waker: Waker, homes: HomeStore, keys: ClusterKeys) {
    this.waker = waker
    this.homes = homes
    this.keys = keys
  }

  /** Makes an empty home with a worker, and returns its id. A home that gets no workspace is deleted again. */
  async newHome(tenant: string): Promise<string> {
    return this.linkTo(await this.waker.create(tenant).catch(asRetryable)).worker.home
  }

  /** The home of another request of the same client that this gateway is passing on. */
  homeInUseBy({ headers }: IncomingMessage): string | undefined {
    const client = headers[CLIENT_ID_HEADER]
    return client ? [...this.underWay].findLast((each) => each.client === client)?.home : undefined
  }

  /** Passes any request on to its home's worker, and sends the answer back. The caller has checked who is asking. */
  async passOn(
    home: string,
    request: IncomingMessage,
    response: ServerResponse,
    options: PassOptions = {},
  ): Promise<void> {
    const body = options.body ?? (await smallBody(request))
    const passing = {
      keepsSuccess: options.keepsSuccess,
      request,
      response,
      body,
      forwarded: forwardedFor(request, options.token),
    }
    const entry = { client: request.headers[CLIENT_ID_HEADER], home }
    let gone: AbortSignal | undefined
    // A streamed body can be sent only once, so it does not go by a guess.
    let link = body && this.latest.get(home)
    let refusedBy: string | undefined
    for (let tried = 1; ; tried++, link = undefined) {
      if (!link) {
        gone ??= whenGone(request, response)
        link = this.linkTo(await this.waker.wake(home, { signal: gone, not: refusedBy }).catch(asRetryable))
      }
      try {
        this.underWay.add(entry)
        return await link.pass(passing)
      } catch (failure) {
        if (!(failure instanceof NotServed)) throw failure
        if (this.latest.get(home) === link) this.latest.delete(home)
        if (!body || tried === MOST_TRIES)
          throw new PawlError('unavailable', `the request was not served: ${failure.message}. Nothing was done.`, {
            hint: 'try again',
          })
        // The first failure may only be that of a connection that had been idle.
        if (tried > 1) refusedBy = link.worker.id
      } finally {
        this.underWay.delete(entry)
      }
    }
  }

  stop(): void {
    clearTimeout(this.timer)
    for (const link of this.links.values()) link.close()
    this.links.clear()
  }

  private linkTo(worker: Holding): Link {
    const link = this.links.get(worker.id) ?? new Link(worker, this.keys)
    this.links.set(worker.id, link)
    this.latest.set(worker.home, link)
    this.checkSoon()
    return link
  }

  private checkSoon(): void {
    this.timer ??= outsideRequest(() => setTimeout(() => this.check(), CHECK_MS).unref())
  }

  /** Closes idle links, and those to workers that have ended. A machine that is cut off closes no connection itself. */
  private async check(): Promise<void> {
    for (const [id, link] of [...this.links]) {
      const hasEnded = await this.homes
        .worker(id)
        .then((row) => !row || row.state === 'ended', loggedUnlessGone('could not check a worker'))
      // A worker that has ended in good order may still be sending its last answers, so its link gets one more round.
      const isLatest = this.latest.get(link.worker.home) === link
      const isIdle = link.idleMs > IDLE_LINK_MS
      if (isLatest && (hasEnded || isIdle)) this.latest.delete(link.worker.home)
      else if (hasEnded || isIdle) {
        this.links.delete(id)
        link.close()
      }
    }
    this.timer = undefined
    if (this.links.size > 0) this.checkSoon()
  }
}

/**
 * A worker that leaves an empty home deletes it, even if the request that would fill it is on its way. A second try gets
 * a new home or, for a workspace that was just removed, the usual error.
 */
function asRetryable(cause: unknown): never {
  if (!(cause instanceof PawlError) || cause.code !== 'not-found') throw cause
  throw new PawlError('unavailable', 'the request was not served: its worker has just left. Nothing was done.', {
    hint: 'try again',
    cause,
  })
}

async function smallBody(request: IncomingMessage): Promise<Buffer | undefined> {
  const { 'content-length': length = 0, 'transfer-encoding': coding } = request.headers
  if (isUpgrade(request) || (coding === undefined && Number(length) === 0)) return Buffer.alloc(0)
  return coding === undefined && Number(length) <= KEPT_BODY_BYTES ? readBody(request, KEPT_BODY_BYTES) : undefined
}

function forwardedFor(request: IncomingMessage, token: number | undefined): Forwarded {
  const served = servedBy(request)
  if (!served) throw new PawlError('forbidden', 'the gateway does not know where this connection came from')
  const { socket, headers } = request
  const name = (headers.host ?? '').toLowerCase().replace(/:\d+$/, '')
  const ownNames = [name, name.slice(name.indexOf('.') + 1)].filter(served.isOwnName)
  const { engine, limits } = served
  return { token, address: socket.remoteAddress, isSecure: 'encrypted' in socket, ownNames, engine, limits }
}
