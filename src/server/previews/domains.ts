// The domains under which previews and webhooks are served, each with its certificate and listening address.

import { randomBytes, X509Certificate } from 'node:crypto'
import { join } from 'node:path'
import type { SecureContext } from 'node:tls'
import { CertificateFiles, parseAddress } from '../../api/index.ts'
import { Authority, makeAuthority, type SavedAuthority } from '../../egress/index.ts'
import { PREVIEW_AUTHORITY_FILE } from '../../model/certificate-trust.ts'
import { PawlError } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'
import { DAY_MS } from '../../model/units.ts'
import { replaceFile } from '../../sources/index.ts'
import type { Store } from '../../store/index.ts'

export const LOCALHOST = 'localhost'
const RENEWED_BEFORE_MS = 30 * DAY_MS

export interface Domain {
  /**
   * The paths of the certificate and key on the host. They are reread when they change, so renewal needs no restart.
   */
  cert?: string | undefined
  key?: string | undefined
  /** HOST:PORT. By default, the loopback port on which `localhost` is served. */
  listen?: string | undefined
}

export class Domains {
  private readonly store: Store
  private readonly files = new CertificateFiles()
  private local: Authority | undefined
  /** The certificate authority for domains that were given no certificate. Nothing trusts it. */
  private makeshift: Authority | undefined

  constructor(store: Store) {
    this.store = store
  }

  get all(): Record<string, Domain> {
    return this.store.catalog.fact('domains') ?? {}
  }

  /** The CA certificate that a client should trust for names below `localhost`. It is valid for no other names. */
  get localCertificate(): string {
    return `${this.localAuthority().certificate}\n`
  }

  /** Validates `given`, and returns the domain's settings with it merged in. Nothing is stored. */
  merged(name: string, given: Domain): Domain {
    if (!/^(?=.{1,190}$)([a-z\d]([a-z\d-]{0,61}[a-z\d])?\.)*[a-z]([a-z\d-]*[a-z\d])?$/.test(name))
      throw new PawlError('invalid', `${JSON.stringify(name)} is no domain`, {
        hint: 'write a name such as preview.example.com',
      })
    if (!given.cert !== !given.key) throw new PawlError('invalid', 'a certificate and its key go together')
    if (given.listen) parseAddress(given.listen)
    const domain = { ...this.all[name], ...JSON.parse(JSON.stringify(given)) } as Domain
    const certificate = this.files.load(domain)?.certificate
    if (certificate && !certificate.checkHost(`x.${name}`) && !certificate.checkHost(name))
      throw new PawlError('invalid', `the certificate is neither for *.${name} nor for ${name}`)
    return domain
  }

  keep(name: string, domain: Domain): void {
    if (JSON.stringify(this.all[name]) !== JSON.stringify(domain))
      this.store.catalog.keepFact('domains', { ...this.all, [name]: domain })
    if (name === LOCALHOST) this.localAuthority()
  }

  /** Makes an unguessable host name below the domain. Returns the domain itself if its certificate has no wildcard. */
  newHost(name: string, words: string): string {
    const label = `${words
      .toLowerCase()
      .replace(/[^a-z\d]+/g, '-')
      .slice(0, 40)}-${randomBytes(8).toString('hex')}`
    const certificate = this.files.load(this.all[name] ?? {})?.certificate
    return !certificate || certificate.checkHost(`${label}.${name}`) ? `${label}.${name}` : name
  }

  domainOf(host: string): string {
    return Object.hasOwn(this.all, host) ? host : host.slice(host.indexOf('.') + 1)
  }

  contextFor(host: string): SecureContext {
    const name = this.domainOf(host)
    const own = this.files.load(this.all[name] ?? {})
    if (own) return own.context
    if (name === LOCALHOST || name.endsWith(`.${LOCALHOST}`)) return this.localAuthority().contextFor(host)
    this.makeshift ??= new Authority(makeAuthority('makeshift'))
    return this.makeshift.contextFor(host)
  }

  private localAuthority(): Authority {
    if (this.local) return this.local
    const { catalog } = this.store
    let saved = catalog.fact<SavedAuthority>('preview authority')
    if (!saved || Date.parse(new X509Certificate(saved.certificate).validTo) < Date.now() + RENEWED_BEFORE_MS)
      saved = catalog.keepFact('preview authority', makeAuthority('previews', LOCALHOST))
    // This can run during a handshake, just when the client reads the file, so it must never be empty.
    replaceFile(toBytes(join(this.store.home, PREVIEW_AUTHORITY_FILE)), `${saved.certificate}\n`)
    this.local = new Authority(saved)
    return this.local
  }
}
