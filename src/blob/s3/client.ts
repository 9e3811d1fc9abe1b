// Sends signed requests to one bucket, and retries after errors that may be temporary.
import { hash } from 'node:crypto'
import { type ErrorCode, PawlError } from '../../model/errors.ts'
import { oneLine } from '../../model/text.ts'
import { MiB } from '../../model/units.ts'
import { type AwsSettings, isRegion } from '../../protocol/aws.ts'
import type { Answer, Send } from '../../protocol/http.ts'
import { retrying } from '../../protocol/retry.ts'
import type { RefreshingSettings } from './refreshing.ts'

const LIMITS = { tries: 6, idleMs: 60_000, mostBytes: 256 * MiB }
const PASSING = [
  'RequestTimeout',
  'SlowDown',
  'InternalError',
  'BadDigest',
  'IncompleteBody',
  'XAmzContentSHA256Mismatch',
  // A conditional write met another write to its key, and does not know yet which of them wins.
  'ConditionalRequestConflict',
]
const CODES: Record<number, ErrorCode> = { 401: 'refused', 403: 'refused', 404: 'not-found', 412: 'conflict' }
const CHECK_KEYS = 'check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE'
const HINTS: Record<string, string> = {
  NoSuchBucket: 'make the bucket first, or check AWS_ENDPOINT_URL',
  InvalidAccessKeyId: CHECK_KEYS,
  ExpiredToken: CHECK_KEYS,
  SignatureDoesNotMatch: CHECK_KEYS,
}

/** Parsed XML. Each name maps to the list of child elements with that name, and a text-only element is a string. */
export interface Xml {
  [name: string]: (Xml & string)[] | undefined
}

export interface S3Request {
  query?: Record<string, string>
  headers?: Record<string, string>
  body?: Buffer
  /** S3 error codes that are returned as an answer, and not thrown. */
  expected?: string[]
}

export interface S3Answer extends Answer {
  /** S3's name for the failure. */
  code?: string | undefined
  xml(): Xml
}

export class S3Client {
  /** The bytes sent in request bodies, retries included. */
  sent = 0
  readonly bucket: string
  private readonly openSettings: () => Promise<RefreshingSettings>
  private settings: Promise<RefreshingSettings> | undefined
  private readonly send: Send
  private readonly signal: AbortSignal
  private readonly keys = new Map<string, ArrayBuffer>()
  /** The bucket's region, once S3 has said that it is not the configured one. */
  private region: string | undefined

  constructor(bucket: string, openSettings: () => Promise<RefreshingSettings>, send: Send, signal: AbortSignal) {
    this.bucket = bucket
    this.openSettings = openSettings
    this.send = send
    this.signal = signal
  }

  async request(method: string, key: string, request: S3Request = {}): Promise<S3Answer> {
    const { signal } = this
    this.settings ??= this.openSettings()
    const source = await this.settings
    const leftOr = (error: unknown): unknown => (signal.aborted ? new PawlError('aborted', 'the client left') : error)
    const load = (): Promise<AwsSettings> => source.get(signal).catch((error) => Promise.reject(leftOr(error)))
    // Loaded before the first try, so that wrong settings are not retried.
    let settings = await load()
    let signedFor: string
    const attempt = async (): Promise<S3Answer> => {
      settings = await load()
      signedFor = this.region ?? settings.region
      return this.attempt(settings, method, key, request)
    }
    const isPassing = ({ status, code = '', headers }: S3Answer): boolean => {
      const region = String(headers['x-amz-bucket-region'] ?? '')
      const isElsewhere = status >= 300 && isRegion(region) && region !== signedFor
      if (isElsewhere) this.region = region
      const hasExpired = code === 'ExpiredToken' && settings.expiresAt !== undefined
      if (hasExpired) source.discard(settings)
      return isElsewhere || hasExpired || status === 429 || (status >= 500 && status !== 501) || PASSING.includes(code)
    }
    const answer = await retrying({ ...LIMITS, signal }, attempt, isPassing).catch((cause: NodeJS.ErrnoException) => {
      if (signal.aborted || cause instanceof PawlError) throw leftOr(cause)
      const { origin } = this.urlOf(settings, '')
      throw new PawlError('io', `cannot reach S3 at ${origin}: ${cause.message || cause.code}`, {
        hint: 'try again: what has arrived is not sent again',
        cause,
      })
    })
    if (!answer.code || request.expected?.includes(answer.code)) return answer
    // The keys may have been revoked or replaced, so the next command gets them afresh.
    if ([400, 401, 403].includes(answer.status)) source.discard(settings)
    const said = oneLine(answer.xml().Message?.[0] ?? '', 300)
    const message = `S3 refused ${method} s3://${this.bucket}/${key}: ${answer.code}${said && ` (${said})`}`
    throw new PawlError(CODES[answer.status] ?? 'io', message, { hint: HINTS[answer.code] })
  }

  private async attempt(
    settings: AwsSettings,
    method: string,
    key: string,
    { query = {}, headers, body }: S3Request,
  ): Promise<S3Answer> {
    const [{ AwsV4Signer }, { XMLParser }] = await Promise.all([import('aws4fetch'), import('fast-xml-parser')])
    const region = this.region ?? settings.region
    const url = this.urlOf(settings, key)
    url.search = Object.entries(query)
      .map((pair) => pair.map(encode).join('='))
      .join('&')
    // The server checks the body against both checksums.
    const checksums = {
      'x-amz-content-sha256': hash('sha256', body ?? '', 'hex'),
      ...(body && { 'content-md5': hash('md5', body, 'base64') }),
    }
    const signing = { ...settings, region, service: 's3', method, url: url.href, cache: this.keys }
    const signed = await new AwsV4Signer({ ...signing, headers: { ...headers, ...checksums } }).sign()
    this.sent += body?.length ?? 0
    const outgoing = { ...LIMITS, method, headers: Object.fromEntries(signed.headers), body, signal: this.signal }
    const answer = await this.send(url, outgoing)
    const options = {
      isArray: () => true,
      parseTagValue: false,
      trimValues: false,
      ignoreDeclaration: true,
      htmlEntities: true,
    }
    const xml = (): Xml => {
      try {
        const { '#text': _, ...roots } = new XMLParser(options).parse(answer.body.toString()) as Xml
        return Object.values(roots)[0]?.[0] ?? {}
      } catch {
        return {}
      }
    }
    // Completing an upload can fail after its status was sent.
    const code = answer.status >= 300 || method === 'POST' ? xml().Code?.[0] : undefined
    return {
      ...answer,
      xml,
      code: code ? oneLine(code, 100) : answer.status >= 300 ? `HTTP ${answer.status}` : undefined,
    }
  }

  private urlOf(settings: AwsSettings, key: string): URL {
    const { bucket, region = settings.region } = this
    const path = key.split('/').map(encode).join('/')
    const aws = `s3.${region}.amazonaws.com${region.startsWith('cn-') ? '.cn' : ''}`
    // A bucket name with a dot fits none of AWS's certificates as a host name, so it goes in the path.
    const isHost = !settings.endpoint && /^[a-z0-9-]+$/.test(bucket)
    return new URL(
      isHost ? `https://${bucket}.${aws}/${path}` : `${settings.endpoint ?? `https://${aws}`}/${bucket}/${path}`,
    )
  }
}

function encode(text: string): string {
  return encodeURIComponent(text).replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`)
}
