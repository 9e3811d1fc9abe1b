// Previews and webhooks have HTTPS listeners of their own, so that none shares an origin with the API.

import type { IncomingMessage, ServerResponse } from 'node:http'
import { createServer } from 'node:https'
import type { Socket } from 'node:net'
import type { SecureContext, TLSSocket } from 'node:tls'
import type { Observer, Tokens } from '../../api/index.ts'
import {
  checkPass,
  hostNameOf,
  listenAt,
  noSuchPreview,
  PASS_PARAMETER,
  type Pass,
  refuseVisitor,
  removePass,
  responseOn,
  sendJson,
  signPass,
} from '../../api/index.ts'
import { type Listening, listenOn } from '../../egress/index.ts'
import type { Triggers } from '../../exec/index.ts'
import { PawlError } from '../../model/errors.ts'
import { isCustomer } from '../../model/names.ts'
import { noteRequest, noteWorkspace } from '../../model/request-context.ts'
import { LONGEST_TIMER_MS } from '../../model/units.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Preview } from '../../protocol/live.ts'
import type { Catalog } from '../../store/index.ts'
import { logged } from '../../store/index.ts'
import type { PreviewRow, Registry, Workspace } from '../../workspace/index.ts'
import { deriverOf } from '../signing.ts'
import { deliver } from '../webhooks.ts'
import { type Domain, Domains, LOCALHOST } from './domains.ts'
import { passOn } from './pass-on.ts'

interface Known {
  host: string
  workspace: number
  port: number
  public: boolean
}

export class Previews {
  readonly domains: Domains
  /** The domain of a preview or a webhook that names none. */
  readonly usualDomain: string = LOCALHOST
  private readonly registry: Registry
  protected readonly catalog: Catalog
  private readonly tokens: Tokens
  private readonly triggers: Triggers
  private readonly observer: Observer
  /** Listeners by the address that was asked for. The empty address is the loopback port that pawl chose. */
  private readonly listeners = new Map<string, Promise<Listening>>()
  /** The requests and upgraded connections that are under way, with their hosts. */
  private readonly open = new Map<{ destroy(): void }, string>()

  constructor(registry: Registry, tokens: Tokens, triggers: Triggers, observer: Observer) {
    this.observer = observer
    this.registry = registry
    this.catalog = registry.store.catalog
    this.tokens = tokens
    this.triggers = triggers
    this.domains = new Domains(registry.store)
  }

  /** Starts the listeners for the previews and webhooks that an earlier daemon served. */
  async start(): Promise<void> {
    const hosts = [...this.registry.previewTable.all().map((known) => known.host), ...this.triggers.hosts]
    // The names that pawl made up below one domain share a listener.
    for (const host of new Set(hosts.map((each) => each.replace(/^[^.]*-[\da-f]{16}\./, '*.'))))
      await this.urlOf(host).catch(logged('could not listen for a preview or a webhook'))
  }

  /** Starts a domain's listener, and stores the `given` settings for it. */
  async prepare(name: string, given: Domain, _request: IncomingMessage): Promise<Notice[]> {
    const domain = this.domains.merged(name, given)
    const { port } = await this.listener(domain.listen)
    this.domains.keep(name, domain.listen ? { ...domain, listen: this.pin(domain.listen, port) } : domain)
    if (domain.cert || name === LOCALHOST || name.endsWith(`.${LOCALHOST}`)) return []
    return [
      {
        code: 'untrusted-certificate',
        message: `${name} has no certificate, so it gets one that nothing trusts`,
        hint: 'give one with --cert and --key',
      },
    ]
  }

  /** Creates a preview. A preview with the same port, visibility and domain is reused, so its host name stays. */
  async add(workspace: Workspace, port: number, domain: string, pass: Pass | 'public'): Promise<Preview> {
    const isPublic = pass === 'public'
    const isSame = (known: Known): boolean =>
      known.port === port && known.public === isPublic && this.domains.domainOf(known.host) === domain
    let host = this.of(workspace).find(isSame)?.host
    if (!host) {
      const fresh = this.freeHost(workspace, domain, `${port}-${workspace.name}`)
      const body = JSON.stringify({ port, public: isPublic })
      this.registry.previewTable.insert({ host: fresh, workspace: workspace.id, body })
      host = fresh
    }
    const url = await this.urlOf(host)
    if (isPublic) return { port, public: true, url }
    const link = `${url}?${PASS_PARAMETER}=${signPass(deriverOf(this.catalog), host, pass)}`
    return { port, public: false, url: link, expiresAt: new Date(pass.expires).toISOString() }
  }

  freeHost({ tenant }: Pick<Workspace, 'tenant'>, domain: string, words: string): string {
    const host = this.domains.newHost(domain, words)
    // Tenants would otherwise compete for the one name, and see when another has it.
    if (host === domain && isCustomer(tenant))
      throw new PawlError(
        'refused',
        `the certificate of ${domain} covers no names below it, so a tenant cannot use it`,
        {
          hint: `ask the server's operator for a certificate for *.${domain}`,
        },
      )
    if (!this.isServed(host)) return host
    throw new PawlError('conflict', `${host} is in use, and its certificate covers no names below it`, {
      hint: `use a certificate for *.${host}, or close what has the name`,
    })
  }

  list(workspace: Workspace, chosen = this.of(workspace)): Promise<Preview[]> {
    return Promise.all(
      chosen.map(async (known) => ({ port: known.port, public: known.public, url: await this.urlOf(known.host) })),
    )
  }

  /** Removes a port's previews. Their links stop working, and their open connections are closed. */
  remove(workspace: Workspace, port: number): Promise<Preview[]> {
    const doomed = this.of(workspace).filter((known) => known.port === port)
    this.registry.previewTable.delete(doomed)
    for (const [connection, host] of this.open) if (doomed.some((known) => known.host === host)) connection.destroy()
    return this.list(workspace, doomed)
  }

  async urlOf(host: string): Promise<string> {
    const port = await this.portOf(host)
    return `https://${host}${port === 443 ? '' : `:${port}`}/`
  }

  /** Answers a request that came to the API's server, if it is for a preview or a webhook. Only a gateway sends one there. */
  async answerPassedOn(_request: IncomingMessage, _response: ServerResponse): Promise<boolean> {
    return false
  }

  protected async portOf(host: string): Promise<number> {
    return (await this.listener(this.domains.all[this.domains.domainOf(host)]?.listen)).port
  }

  private of(workspace: Workspace): Known[] {
    return this.registry.previewTable.of(workspace.id).map(fromRow)
  }

  private isServed(host: string): boolean {
    return this.registry.previewTable.at(host) !== undefined || this.triggers.at(host) !== undefined
  }

  /** Replaces the port in `address` with the one that its listener got, so that port 0 keeps the same port later. */
  private pin(address: string, port: number): string {
    const pinned = address.replace(/\d+$/, String(port))
    const listener = this.listeners.get(address)
    this.listeners.delete(address)
    if (listener) this.listeners.set(pinned, listener)
    return pinned
  }

  private listener(address = ''): Promise<Listening> {
    const listener = this.listeners.get(address) ?? this.listen(address)
    this.listeners.set(address, listener)
    // The caller gets the error. Forgetting the listener lets the next caller try again.
    listener.catch(() => this.listeners.delete(address))
    return listener
  }

  private async listen(address: string): Promise<Listening> {
    // A name is served only at the address of its own domain, so one below `localhost` never leaves the loopback.
    const contextFor = async (host: string): Promise<SecureContext> => {
      const own = this.isServed(host) && this.listeners.get(this.domains.all[this.domains.domainOf(host)]?.listen ?? '')
      if (!own || (await own) !== listening) throw new Error('no such name')
      return this.domains.contextFor(host)
    }
    const server = createServer({
      requestTimeout: 0,
      SNICallback: (name, done) => void contextFor(name.toLowerCase()).then((context) => done(null, context), done),
    })
    const answer = (request: IncomingMessage, response: ServerResponse, upgraded?: Socket): void => {
      const host = hostNameOf(request)
      // The Host header must match the TLS server name, which was checked against the listener's address.
      const isMeant = host === String((request.socket as TLSSocket).servername).toLowerCase()
      void this.observer.follow({ request, response, upgraded }, () =>
        this.answer(isMeant ? host : '', request, response, upgraded ?? response),
      )
    }
    server.on('request', answer)
    server.on('upgrade', (request, socket: Socket, early) => {
      const response = responseOn(request, socket, early, () => server.emit('secureConnection', socket))
      if (response) answer(request, response, socket)
    })
    const accept = (socket: Socket): void => void server.emit('connection', socket)
    const listening = await (address ? listenAt(address, accept) : this.listenLocally(accept))
    return listening
  }

  /** Listens on loopback, on the same port as last time if possible, so that links keep working. */
  private async listenLocally(accept: (socket: Socket) => void): Promise<Listening> {
    const usual = this.catalog.fact<number>('preview port') ?? 0
    const listening = await listenOn(undefined, usual, accept).catch(() => listenOn(undefined, 0, accept))
    if (listening.port !== usual) this.catalog.keepFact('preview port', listening.port)
    return listening
  }

  protected async answer(
    host: string,
    request: IncomingMessage,
    response: ServerResponse,
    lifetime: Socket | ServerResponse,
  ): Promise<void> {
    noteRequest({ protocol: 'preview' })
    try {
      const row = this.registry.previewTable.at(host)
      const preview = row && fromRow(row)
      const trigger = !preview && request.method === 'POST' ? this.triggers.at(host) : undefined
      if (trigger) return sendJson(response, 202, await deliver(this.registry, this.triggers, trigger, request))
      if (!preview || !request.url?.startsWith('/')) throw noSuchPreview()
      noteWorkspace(this.registry.get(preview.workspace))
      noteRequest({ port: preview.port })
      const pass = preview.public
        ? undefined
        : await checkPass(deriverOf(this.catalog), host, request, (token) => this.tokens.isValid(token))
      if (pass) removePass(request)
      // Redirect to take the pass out of the address bar, where the page's own scripts could read it.
      if (pass?.cookie && request.headers['sec-fetch-mode'] === 'navigate' && request.method === 'GET')
        return void response
          .writeHead(303, { location: `https://${request.headers.host}${request.url}`, 'set-cookie': pass.cookie })
          .end()
      this.watch(host, pass, lifetime)
      await passOn(this.registry.get(preview.workspace), preview.port, request, response, { cookie: pass?.cookie })
    } catch (failure) {
      refuseVisitor(request, response, failure)
    }
  }

  /** Tracks a request or connection, and cuts it off when its pass expires or the pass's token ends. */
  private watch(host: string, pass: Pass | undefined, lifetime: Socket | ServerResponse): void {
    const cut = (): void => void lifetime.destroy()
    const timer = pass && setTimeout(cut, Math.min(pass.expires - Date.now(), LONGEST_TIMER_MS))
    const release = pass?.token === undefined ? undefined : this.tokens.hold(pass.token, cut)
    this.open.set(lifetime, host)
    lifetime.once('close', () => {
      clearTimeout(timer)
      release?.()
      this.open.delete(lifetime)
    })
  }
}

function fromRow({ host, workspace, body }: PreviewRow): Known {
  return { host, workspace, ...JSON.parse(body) }
}
