// The certificates with which a gateway serves the host names of previews and webhooks.
import type { SecureContext } from 'node:tls'
import { CertificateFiles, isPreviewName } from '../../api/index.ts'
import type { ClusterKeys, PreviewSettings } from '../../cluster/index.ts'
import { PawlError } from '../../model/errors.ts'
import { Authority, makeAuthority, type SavedAuthority } from '../../system/index.ts'

const AUTHORITY_DAYS = 3650
/** Anybody can ask for any name, so the certificates that were issued are forgotten after so many handshakes. */
const MOST_HANDSHAKES = 1000

export class PreviewCertificates {
  /** It is valid only for the previews' domain. Its name and key are the same on every gateway, so trusting one trusts all. */
  readonly authority: SavedAuthority
  private readonly settings: PreviewSettings
  private readonly files = new CertificateFiles()
  private issuer: Authority
  private handshakes = 0

  constructor(settings: PreviewSettings, keys: ClusterKeys) {
    const { domain, certFile } = settings
    this.settings = settings
    this.authority = makeAuthority('previews', domain, AUTHORITY_DAYS, keys.derive(`preview authority ${domain}`))
    this.issuer = new Authority(this.authority)
    if (this.given()?.certificate.checkHost(`x.${domain}`) === undefined && certFile)
      throw new PawlError('invalid', `the certificate in ${certFile} is not for *.${domain}`)
  }

  /** Undefined if the name is not that of a preview or a webhook. */
  contextFor(name: string): SecureContext | undefined {
    if (!isPreviewName(name, this.settings.domain)) return undefined
    if (++this.handshakes % MOST_HANDSHAKES === 0) this.issuer = new Authority(this.authority)
    return this.given()?.context ?? this.issuer.contextFor(name)
  }

  private given(): ReturnType<CertificateFiles['load']> {
    return this.files.load({ cert: this.settings.certFile, key: this.settings.keyFile })
  }
}
