// Reads the cluster file, which every gateway and every machine has. Each error names the line at fault.
import { readFileSync } from 'node:fs'
import { dirname, isAbsolute, resolve } from 'node:path'
import { decodeText } from '../model/encoding.ts'
import { PawlError } from '../model/errors.ts'
import { definedOnly, type Env, packagePath } from '../model/programs.ts'
import { s3Place } from '../model/s3.ts'
import { GiB, MiB, parseSize } from '../model/units.ts'
import { PolicyDocument, type Readers, word } from '../policy/document.ts'

export interface S3Settings {
  bucket: string
  /** Empty, or ending in a slash. */
  prefix: string
  endpoint?: string
  region?: string
  accessKeyId?: string
  secretAccessKey?: string
}

export interface NomadSettings {
  address: string
  /** Holds an ACL token. Only gateways read it, so the machines need not have it. */
  tokenFile?: string
  /** The authority, and the client's certificate and key, for a Nomad that uses TLS. */
  caFile?: string
  certFile?: string
  keyFile?: string
  namespace: string
  nodePool: string
  datacenters: string[]
  /** The user that runs workers. Without one, it is the user of Nomad's agent. */
  user?: string
}

export interface WorkerSettings {
  /** How many workers wait for a home, so that waking one need not wait for the scheduler. */
  spares: number
  /** How long a home may go unused before its worker gives the machine back. */
  idleSeconds: number
  /** How long a worker keeps its home without reaching PostgreSQL. */
  leaseSeconds: number
  /** How long a worker that is told to stop has to push its home, before it is killed. */
  drainSeconds: number
  /** What the scheduler reserves for each worker, in bytes and in MHz. */
  memory: number
  cpu: number
  /** Where a machine keeps its workers' files. Each worker has a directory of its own in it. */
  directory: string
  /** Where the machines have Node, the pawl package and the cluster file. By default, where the gateway has them. */
  node: string
  package: string
  clusterFile: string
}

export interface PreviewSettings {
  /** Previews and webhooks get host names below it. */
  domain: string
  /** A certificate for all those names, and its key. Only gateways read them. */
  certFile?: string
  keyFile?: string
}

export interface ClusterFile {
  /** The absolute path of the file itself. */
  path: string
  /** A connection URL, which may hold a password. */
  postgres: string
  keyFile: string
  s3: S3Settings
  /** Absent with `scheduler: processes`, where a gateway runs the workers on its own machine. */
  nomad: NomadSettings | undefined
  workers: WorkerSettings
  previews: PreviewSettings
}

const LEAST_MEMORY = 128 * MiB
const MOST = 1_000_000

/** Adds the kinds of value that the cluster file has. No message repeats a value, because it may hold a password. */
class ClusterDocument extends PolicyDocument {
  readonly path: string

  constructor(path: string, text: string) {
    super(path, text)
    this.path = path
  }

  /** A setting with no value is refused. Taking the default could, for one, run workers as root. */
  override read<Settings>(node: unknown, example: string, readers: NoInfer<Readers<Settings>>): void {
    const joined = this.entries(node, example).find(({ name }) => name.includes(':'))
    if (joined) this.refuse(joined.key, "put a space after the colon that ends a setting's name")
    super.read<Settings>(node, example, readers, Object.keys(readers))
  }

  url(node: unknown, schemes: RegExp, example: string): string {
    const text = this.text(node)
    if (/\/\/[^@=]*[#/?][^@=]*@/.test(text)) this.refuse(node, 'in a password, write # as %23, / as %2F and ? as %3F')
    return schemes.test(text) && URL.canParse(text) ? text : this.refuse(node, `expected a URL such as ${example}`)
  }

  /** A file that the reader of the cluster file opens. A relative path starts at the cluster file. */
  nearby(node: unknown): string {
    const text = this.text(node)
    return text.startsWith('~') ? this.refuse(node, 'write the path in full') : resolve(dirname(this.path), text)
  }

  /** A path on the machines. */
  absolute(node: unknown): string {
    const text = this.text(node)
    return isAbsolute(text) ? resolve(text) : this.refuse(node, 'expected a path that starts with /')
  }

  whole(node: unknown, least: number): number {
    const value = /^\d+$/.test(word(node)) ? Number(word(node)) : Number.NaN
    return value >= least && value <= MOST
      ? value
      : this.refuse(node, `expected a whole number from ${least} to ${MOST}`)
  }

  required<T>(value: T | undefined, at: unknown, example: string): T {
    return value ?? this.refuse(at, `a setting is missing; add one such as \`${example}\``)
  }
}

export function readClusterFile(file: string): ClusterFile {
  const path = resolve(file)
  try {
    return parse(new ClusterDocument(path, decodeText(readFileSync(path), path)))
  } catch (cause) {
    if (!(cause instanceof PawlError))
      throw new PawlError('invalid', `cannot read the cluster file ${path}: ${(cause as Error).message}`, { cause })
    if (cause.code !== 'invalid-policy') throw cause
    throw new PawlError('invalid', cause.message, { hint: 'docs/cluster.md lists the settings of a cluster file' })
  }
}

function parse(document: ClusterDocument): ClusterFile {
  const found: Partial<ClusterFile> = {}
  let scheduler = 'nomad'
  let nomadKey: unknown
  type Keys = Record<'postgres' | 'keyFile' | 's3' | 'scheduler' | 'nomad' | 'workers' | 'previews', unknown>
  document.read<Keys>(document.document.contents, 'keyFile: cluster.key', {
    postgres: (node) =>
      (found.postgres = document.url(node, /^postgres(ql)?:\/\//, 'postgres://pawl@db.internal/pawl')),
    keyFile: (node) => (found.keyFile = document.nearby(node)),
    s3: (node, key) => (found.s3 = parseS3(document, node, key)),
    scheduler: (node) => (scheduler = document.choice(node, ['nomad', 'processes'])),
    nomad: (node, key) => {
      nomadKey = key
      found.nomad = parseNomad(document, node, key)
    },
    workers: (node) => (found.workers = parseWorkers(document, node)),
    previews: (node, key) => (found.previews = parsePreviews(document, node, key)),
  })
  if (scheduler === 'processes' && found.nomad) document.refuse(nomadKey, '`scheduler: processes` does not use Nomad')
  return {
    path: document.path,
    postgres: document.required(found.postgres, 0, 'postgres: postgres://pawl@db.internal/pawl'),
    keyFile: document.required(found.keyFile, 0, 'keyFile: cluster.key'),
    s3: document.required(found.s3, 0, 's3: { url: s3://BUCKET/pawl }'),
    nomad:
      scheduler === 'nomad'
        ? document.required(found.nomad, 0, 'nomad: { address: http://127.0.0.1:4646 }')
        : undefined,
    workers: found.workers ?? parseWorkers(document, null),
    previews: found.previews ?? parsePreviews(document, null, 0),
  }
}

function parseS3(document: ClusterDocument, section: unknown, at: unknown): S3Settings {
  const found: Partial<S3Settings> = {}
  document.read<Omit<S3Settings, 'bucket' | 'prefix'> & { url: string }>(section, 'url: s3://BUCKET/pawl', {
    url: (node) => {
      const { bucket, key } = s3Place(word(node)) ?? document.refuse(node, 'expected a URL such as s3://BUCKET/pawl')
      Object.assign(found, { bucket, prefix: key.replace(/[^/]$/, '$&/') })
    },
    endpoint: (node) => (found.endpoint = document.url(node, /^https?:\/\//, 'https://s3.internal:9000')),
    region: (node) => (found.region = document.text(node)),
    accessKeyId: (node) => (found.accessKeyId = document.text(node)),
    secretAccessKey: (node) => (found.secretAccessKey = document.text(node)),
  })
  if (!found.accessKeyId !== !found.secretAccessKey)
    document.refuse(at, '`accessKeyId` and `secretAccessKey` go together')
  return { prefix: '', ...found, bucket: document.required(found.bucket, at, 'url: s3://BUCKET/pawl') }
}

function parseNomad(document: ClusterDocument, section: unknown, at: unknown): NomadSettings {
  const found: Partial<NomadSettings> = {}
  document.read<NomadSettings>(section, 'address: http://127.0.0.1:4646', {
    address: (node) => (found.address = new URL(document.url(node, /^https?:\/\//, 'http://127.0.0.1:4646')).origin),
    tokenFile: (node) => (found.tokenFile = document.nearby(node)),
    caFile: (node) => (found.caFile = document.nearby(node)),
    certFile: (node) => (found.certFile = document.nearby(node)),
    keyFile: (node) => (found.keyFile = document.nearby(node)),
    namespace: (node) => (found.namespace = document.text(node)),
    nodePool: (node) => (found.nodePool = document.text(node)),
    datacenters: (node) => (found.datacenters = document.list(node).map((item) => document.text(item))),
    user: (node) => (found.user = document.text(node)),
  })
  if (!found.certFile !== !found.keyFile) document.refuse(at, '`certFile` and `keyFile` go together')
  const address = document.required(found.address, at, 'address: http://127.0.0.1:4646')
  return { namespace: 'default', nodePool: 'default', datacenters: ['*'], ...found, address }
}

function parsePreviews(document: ClusterDocument, section: unknown, at: unknown): PreviewSettings {
  const found: PreviewSettings = { domain: 'localhost' }
  document.read<PreviewSettings>(section, 'domain: preview.example.com', {
    domain: (node) => {
      found.domain = document.text(node)
      if (!/^(?=.{1,190}$)([a-z\d]([a-z\d-]*[a-z\d])?\.)*[a-z]([a-z\d-]*[a-z\d])?$/.test(found.domain))
        document.refuse(node, 'expected a name in lower case, such as preview.example.com')
    },
    certFile: (node) => (found.certFile = document.nearby(node)),
    keyFile: (node) => (found.keyFile = document.nearby(node)),
  })
  if (!found.certFile !== !found.keyFile) document.refuse(at, '`certFile` and `keyFile` go together')
  return found
}

function parseWorkers(document: ClusterDocument, section: unknown): WorkerSettings {
  const found: WorkerSettings = {
    spares: 2,
    idleSeconds: 300,
    leaseSeconds: 15,
    drainSeconds: 120,
    memory: 2 * GiB,
    cpu: 500,
    directory: '/var/lib/pawl',
    node: process.execPath,
    package: resolve(packagePath('')),
    clusterFile: document.path,
  }
  document.read<WorkerSettings>(section, 'spares: 2', {
    spares: (node) => (found.spares = document.whole(node, 0)),
    idleSeconds: (node) => (found.idleSeconds = document.whole(node, 1)),
    leaseSeconds: (node) => (found.leaseSeconds = document.whole(node, 1)),
    drainSeconds: (node) => (found.drainSeconds = document.whole(node, 1)),
    memory: (node) => {
      found.memory = parseSize(word(node)) ?? 0
      if (found.memory < LEAST_MEMORY) document.refuse(node, 'expected a size of at least 128MiB, such as 2GiB')
    },
    cpu: (node) => (found.cpu = document.whole(node, 1)),
    directory: (node) => (found.directory = document.absolute(node)),
    node: (node) => (found.node = document.absolute(node)),
    package: (node) => (found.package = document.absolute(node)),
    clusterFile: (node) => (found.clusterFile = document.absolute(node)),
  })
  return found
}

/**
 * The AWS variables that lead to the cluster's S3. What the file leaves out comes from `env`, as for the AWS CLI. The
 * result holds credentials, so it is for the S3 client alone and never for a process.
 */
export function s3Environment({ s3 }: Pick<ClusterFile, 's3'>, env: Env = process.env): Env {
  const { AWS_SESSION_TOKEN: _token, AWS_PROFILE: _profile, ...withoutLogin } = env
  const given = definedOnly({
    AWS_ENDPOINT_URL: s3.endpoint,
    AWS_ENDPOINT_URL_S3: s3.endpoint,
    AWS_REGION: s3.region,
    AWS_ACCESS_KEY_ID: s3.accessKeyId,
    AWS_SECRET_ACCESS_KEY: s3.secretAccessKey,
  })
  return { ...(s3.accessKeyId ? withoutLogin : env), ...given }
}
