// A tenant's secrets. Each is encrypted for its tenant, name and hosts, so a row that is copied or edited is useless.
import { PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { beyondLimit, SECRET_BYTES, SECRET_HOSTS, TENANT_SECRETS } from '../../model/limits.ts'
import { checkName } from '../../model/names.ts'
import { type Endpoint, formatEndpoint, hostMatch, parseHost } from '../../policy/hosts.ts'
import type { SecretInfo } from '../../protocol/live.ts'
import type { EncryptedSecret, SecretStore } from '../control-plane.ts'
import type { SecretsKey } from './key.ts'

/** A secret with its value, which is only for the daemon's own use. */
export type StoredSecret = SecretInfo & { value: string }

export class Vault {
  readonly key: SecretsKey
  private readonly store: SecretStore

  constructor(store: SecretStore, key: SecretsKey) {
    this.store = store
    this.key = key
  }

  /** Stores a secret, in place of any that has its name. */
  async set(tenant: string, name: string, value: string, given: string[]): Promise<SecretInfo> {
    checkName('secret', name)
    if (!value.trim()) throw new PawlError('invalid', `the value of the secret ${name} is empty`)
    if (Buffer.byteLength(value) > SECRET_BYTES) throw beyondLimit(`a secret can have ${SECRET_BYTES} bytes`)
    if (given.length > SECRET_HOSTS) throw beyondLimit(`a secret can have ${SECRET_HOSTS} hosts`)
    if (given.length === 0) throw new PawlError('invalid', `the secret ${name} needs the hosts that may get it`)
    const info = { name, hosts: [...new Set(given.map(hostPattern))], updatedAt: new Date().toISOString() }
    const encrypted = this.key.encrypt(value, contextOf(tenant, info))
    if (await this.store.put(tenant, { ...info, encrypted }, TENANT_SECRETS)) return info
    throw beyondLimit(`a tenant can have ${TENANT_SECRETS} secrets`)
  }

  async list(tenant: string): Promise<SecretInfo[]> {
    return (await this.store.list(tenant)).map(infoOf)
  }

  async remove(tenant: string, name: string): Promise<SecretInfo> {
    return infoOf((await this.store.remove(tenant, name)) ?? failMissing(name))
  }

  /** Returns undefined if the tenant has no such secret, and fails if it cannot be decrypted. */
  async find(tenant: string, name: string): Promise<StoredSecret | undefined> {
    const row = await this.store.get(tenant, name)
    if (!row) return undefined
    const value = this.key.decrypt(row.encrypted, contextOf(tenant, { name, hosts: row.hosts }))
    if (value !== undefined) return { ...infoOf(row), value }
    throw new PawlError('damaged', `the secret ${name} cannot be decrypted with the server's key`, {
      hint: prose`store it again with ${cli`secret set`}, or have the operator restore the key`,
    })
  }

  /** As `find`, but it fails if there is no such secret, or if `endpoint` is not among its hosts. */
  async get(tenant: string, name: string, endpoint?: Endpoint): Promise<StoredSecret> {
    const secret = (await this.find(tenant, name)) ?? failMissing(name)
    if (!endpoint || secret.hosts.some((host) => hostMatch(host, endpoint) >= 0)) return secret
    throw new PawlError(
      'refused',
      `the secret ${name} is for ${secret.hosts.join(', ')}, and not for ${formatEndpoint(endpoint)}`,
      { hint: prose`to change its hosts, store it again with ${cli`secret set`}` },
    )
  }
}

function contextOf(tenant: string, { name, hosts }: Pick<SecretInfo, 'name' | 'hosts'>): unknown[] {
  return ['secret', tenant, name, hosts]
}

function infoOf({ name, hosts, updatedAt }: EncryptedSecret): SecretInfo {
  return { name, hosts, updatedAt }
}

function hostPattern(text: string): string {
  const parsed = parseHost(text)
  if (parsed && parsed.host !== '*') return formatEndpoint(parsed)
  throw new PawlError('invalid', `${JSON.stringify(text)} cannot be the host of a secret`, {
    hint: 'write NAME, *.NAME or NAME:PORT, without a scheme or a path',
  })
}

function failMissing(name: string): never {
  throw new PawlError('not-found', `there is no secret named ${JSON.stringify(name)}`, {
    hint: prose`list the secrets with ${cli`secret ls`}, and store one with ${cli`secret set`}`,
  })
}
