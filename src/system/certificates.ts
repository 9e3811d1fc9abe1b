// Certificates: those that the caller trusts, and pawl's own authorities, for secrets and for previews.
import {
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  sign,
} from 'node:crypto'
import { readFileSync } from 'node:fs'
import { isIPv4 } from 'node:net'
import { createSecureContext, rootCertificates, type SecureContext } from 'node:tls'
import { DAY_MS } from '../model/units.ts'

/** Environment variables that name a file of certificates which some tool trusts. */
export const BUNDLE_VARIABLES = [
  ...['SSL_CERT_FILE', 'CURL_CA_BUNDLE', 'GIT_SSL_CAINFO', 'REQUESTS_CA_BUNDLE', 'PIP_CERT', 'NODE_EXTRA_CA_CERTS'],
  ...['AWS_CA_BUNDLE', 'CARGO_HTTP_CAINFO', 'DENO_CERT', 'NIX_SSL_CERT_FILE', 'npm_config_cafile'],
]
const SYSTEM_BUNDLES = ['/etc/ssl/certs/ca-certificates.crt', '/etc/pki/tls/certs/ca-bundle.crt', '/etc/ssl/cert.pem']
const USUAL_DAYS = 730
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g

/** The certificates that the system trusts, plus those in the files that the caller's variables name. */
export function trustedCertificates(env: Record<string, string | undefined>): string[] {
  const read = (file: string | undefined): string[] => {
    try {
      return (file && readFileSync(file, 'latin1').match(CERTIFICATE)) || []
    } catch {
      // A bundle that cannot be read adds no trust, as in the tools themselves. Most system bundles are absent.
      return []
    }
  }
  const system = SYSTEM_BUNDLES.flatMap(read)
  const own = [...new Set(BUNDLE_VARIABLES.map((name) => env[name]))].flatMap(read)
  return [...new Set([...(system.length > 0 ? system : rootCertificates), ...own])]
}

interface KeyOwner {
  name: string
  publicKey: KeyObject
  privateKey: KeyObject
}

export interface SavedAuthority {
  name: string
  key: string
  certificate: string
}

/**
 * Makes a certificate authority. With `only`, it is valid just for that name and its subdomains, so trusting it risks
 * little. Authorities that are made from the same `seed` have the same name and key, and so can stand in for each other.
 */
export function makeAuthority(purpose: string, only?: string, days = USUAL_DAYS, seed?: Buffer): SavedAuthority {
  const name = `pawl ${purpose} ${(seed ? createHash('sha256').update(seed).digest() : randomBytes(4)).toString('hex', 0, 4)}`
  const own = seed ? partyFrom(name, seed) : party(name)
  const extensions = [
    extension('551d13', sequence(TRUE, der(INTEGER, Buffer.of(0))), true),
    extension('551d0f', der(BITS, Buffer.of(2, 4)), true),
  ]
  const noAddresses = [8, 32].map((bytes) => sequence(der(0x87, Buffer.alloc(bytes))))
  if (only)
    extensions.push(
      extension('551d1e', sequence(der(0xa0, sequence(der(0x82, Buffer.from(only)))), der(0xa1, ...noAddresses)), true),
    )
  const key = own.privateKey.export({ type: 'pkcs8', format: 'pem' }).toString()
  return { name: own.name, key, certificate: issue(own, own, extensions, days) }
}

export class Authority {
  readonly certificate: string
  readonly saved: SavedAuthority
  private readonly own: KeyOwner
  private readonly contexts = new Map<string, SecureContext>()

  constructor({ name, key, certificate }: SavedAuthority) {
    this.certificate = certificate
    this.saved = { name, key, certificate }
    this.own = { name, privateKey: createPrivateKey(key), publicKey: createPublicKey(key) }
  }

  contextFor(host: string): SecureContext {
    const known = this.contexts.get(host)
    if (known) return known
    const leaf = party('pawl relay')
    const address = (dotted: string): Buffer => der(0x87, Buffer.from(dotted.split('.').map(Number)))
    const names = [
      isIPv4(host) ? address(host) : der(0x82, Buffer.from(host)),
      ...(host === 'localhost' ? [address('127.0.0.1')] : []),
    ]
    const forServers = extension('551d25', sequence(oid('2b06010505070301')))
    const cert = issue(leaf, this.own, [extension('551d11', sequence(...names)), forServers])
    const context = createSecureContext({ cert, key: leaf.privateKey.export({ type: 'pkcs8', format: 'pem' }) })
    this.contexts.set(host, context)
    return context
  }
}

// Just enough DER encoding for pawl's two kinds of certificate (RFC 5280).
const [INTEGER, BITS, OCTETS] = [2, 3, 4]
const TRUE = Buffer.of(1, 1, 0xff)

function der(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts)
  const { length } = body
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff]
  return Buffer.concat([Buffer.of(tag, ...size), body])
}

const sequence = (...parts: Buffer[]): Buffer => der(0x30, ...parts)
const oid = (hex: string): Buffer => der(6, Buffer.from(hex, 'hex'))

function extension(id: string, value: Buffer, critical = false): Buffer {
  return sequence(oid(id), ...(critical ? [TRUE] : []), der(OCTETS, value))
}

function party(name: string): KeyOwner {
  return { name, ...generateKeyPairSync('ec', { namedCurve: 'P-256' }) }
}

/** The 32 bytes of `seed` are the private key, which this wraps as in RFC 5915. */
function partyFrom(name: string, seed: Buffer): KeyOwner {
  const key = sequence(der(INTEGER, Buffer.of(1)), der(OCTETS, seed), der(0xa0, oid('2a8648ce3d030107')))
  const privateKey = createPrivateKey({ key, format: 'der', type: 'sec1' })
  return { name, privateKey, publicKey: createPublicKey(privateKey) }
}

function issue(subject: KeyOwner, issuer: KeyOwner, extensions: Buffer[], days = USUAL_DAYS): string {
  const ecdsaWithSha256 = sequence(oid('2a8648ce3d040302'))
  const commonName = ({ name }: KeyOwner): Buffer =>
    sequence(der(0x31, sequence(oid('550403'), der(0x0c, Buffer.from(name)))))
  const day = (offset: number): Buffer =>
    der(0x17, Buffer.from(`${new Date(Date.now() + offset * DAY_MS).toISOString().replace(/\D/g, '').slice(2, 14)}Z`))
  const keyOf = ({ publicKey }: KeyOwner): Buffer => publicKey.export({ type: 'spki', format: 'der' })
  const keyId = (of: KeyOwner): Buffer => createHash('sha1').update(keyOf(of)).digest()
  const keyIds = [
    extension('551d0e', der(OCTETS, keyId(subject))),
    extension('551d23', sequence(der(0x80, keyId(issuer)))),
  ]
  const body = sequence(
    der(0xa0, der(INTEGER, Buffer.of(2))),
    der(INTEGER, Buffer.of(1), randomBytes(12)),
    ecdsaWithSha256,
    commonName(issuer),
    sequence(day(-1), day(days)),
    commonName(subject),
    keyOf(subject),
    der(0xa3, sequence(...keyIds, ...extensions)),
  )
  const whole = sequence(body, ecdsaWithSha256, der(BITS, Buffer.of(0), sign('sha256', body, issuer.privateKey)))
  return `-----BEGIN CERTIFICATE-----\n${whole.toString('base64').replace(/.{1,64}/g, '$&\n')}-----END CERTIFICATE-----`
}
