import { randomBytes } from 'node:crypto'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import type { Env } from '../model/programs.ts'
import { worded } from '../model/wording.ts'
import { type Endpoint, hostMatch } from '../policy/hosts.ts'
import type { Policy, Secret, SecretReference } from '../policy/policy.ts'
import type { Notice } from '../protocol/api.ts'
import { logged } from '../store/index.ts'
import type { Authority } from '../system/index.ts'
import { runOnHost } from './host-command.ts'

/** A secret whose value and placeholder the caller chooses. It works only for the step that holds its lease. */
export interface GivenSecret {
  /** The name that an error shows for the secret. */
  name: string
  value: string
  placeholder: string
  hosts: string[]
  /** Asked before the value goes into a request that carries the placeholder. `url` is absolute. */
  admits?: ((request: { method: string; url: string }) => boolean | Promise<boolean>) | undefined
  /** Whether the value may go into a WebSocket's handshake, although later messages cannot be scrubbed. */
  upgrades?: boolean | undefined
}

export interface Issued extends GivenSecret, Pick<Secret, 'revoke'> {
  /** Why the value cannot be sent. A request that carries the placeholder is refused with this. */
  problem?: string | undefined
}

interface Extras {
  given?: GivenSecret[]
  references?: SecretReference[] | undefined
  /** Secrets that an earlier daemon obtained. */
  recovered?: Issued[]
  /** Placeholders that processes hold already, by the names of their secrets. */
  known?: Record<string, string>
}

/** The placeholders that one step holds. */
export interface Lease {
  /** The placeholders of the policy's secrets, by variable name. */
  variables: Record<string, string>
  /** The secrets whose values were obtained for this step. */
  issued: Issued[]
  /** The secrets that the caller gave. Empty once the lease has ended. */
  given: GivenSecret[]
  /** The certificate authority that the step trusts. */
  authority: Authority
  notices: Notice[]
  /** Whether a text is one of the real values, or holds one that is too long to be there by chance. */
  isIn(text: string): boolean
  /** Called when the lease ends. */
  onEnd?(): void
  /** Disables the placeholders, and then revokes the values. Idempotent. */
  end(): Promise<Notice[]>
}

/** What a workspace's secrets come from. */
export interface SecretSource {
  /** The daemon's certificate authority for intercepted connections. */
  authority(): Authority
  policy(): Pick<Policy, 'secrets' | 'storedSecrets'>
  /** The tenant's stored secret as it is now, if there is one of that name. */
  stored(name: string): Promise<Pick<GivenSecret, 'value' | 'hosts'> | undefined>
  /** A stored secret's placeholder, which stays the same when its value changes. */
  placeholderOf(name: string): string
  /** Called with each value before the workspace can use it. */
  onValue(value: string): void
}

const NOT_FOR_HEADERS = /[^ -~]/
const NOT_ONE_LINE = 'it is not one line of ASCII, which a header must be'

export function placeholderFrom(bytes: Buffer): string {
  return `pawl_placeholder_${bytes.toString('hex', 0, 16)}`
}

export function isPlaceholderOfSecret(text: string): boolean {
  return /^pawl_placeholder_[0-9a-f]{32}$/.test(text)
}

/** The secrets that one workspace can use: those that its steps have leased, and the stored ones that its policy names. */
export class Secrets {
  private readonly live = new Set<Issued>()
  private readonly leases = new Set<Lease>()
  private readonly source: SecretSource

  constructor(source: SecretSource) {
    this.source = source
  }

  get authority(): Authority {
    return this.source.authority()
  }

  /** The secrets that may be sent to an endpoint now. `lease` is that of the step that connects. */
  async forHost(endpoint: Endpoint, lease?: Lease): Promise<Issued[]> {
    const isForHost = ({ hosts }: Pick<Secret, 'hosts'>): boolean =>
      hosts.some((host) => hostMatch(host, endpoint) >= 0)
    const allowed = this.source.policy().secrets.filter(isForHost)
    const leased = [...this.live].filter(({ name }) => allowed.some((secret) => secret.name === name))
    return [...leased, ...(await this.readable()), ...(lease?.given ?? [])].filter(isForHost)
  }

  /** Looks up the stored secrets. One that cannot be read must not cut running processes off from the network. */
  async readable(): Promise<Issued[]> {
    const { storedSecrets = [] } = this.source.policy()
    const found = storedSecrets.map(({ stored }) =>
      this.find(stored).catch(logged(`could not read the secret ${stored}`)),
    )
    return (await Promise.all(found)).flatMap((secret) => secret ?? [])
  }

  private async find(name: string): Promise<Issued | undefined> {
    const { value, hosts = [] } = (await this.source.stored(name)) ?? {}
    if (!value) return undefined
    this.source.onValue(value)
    const problem = NOT_FOR_HEADERS.test(value) ? NOT_ONE_LINE : undefined
    return { name, value, hosts, placeholder: this.source.placeholderOf(name), problem }
  }

  /** Obtains the values of `secrets`, and makes their placeholders work until the lease ends. */
  async lease(secrets: Secret[], cwd: string, env: Env, extras: Extras = {}): Promise<Lease> {
    const { given = [], references = [], recovered = [], known = {} } = extras
    const issued = [...recovered]
    const found: Issued[] = []
    let ending: Promise<Notice[]> | undefined
    const revoke = async (secret: Issued): Promise<Notice[]> => {
      this.live.delete(secret)
      const failure =
        secret.value &&
        secret.revoke &&
        (await runOnHost(secret.revoke, cwd, { ...env, [secret.name]: secret.value }).then(
          () => '',
          (error: Error) => error.message,
        ))
      return failure
        ? [
            {
              code: 'secret-not-revoked',
              message: `${secret.name} may still be valid: \`${secret.revoke}\` ${failure}`,
              hint: 'revoke it yourself',
            },
          ]
        : []
    }
    const lease: Lease = {
      variables: {},
      issued,
      given,
      authority: this.authority,
      notices: [],
      isIn: (text) =>
        [...issued, ...found, ...given].some(
          ({ value }) => (value !== '' && text.trim() === value.trim()) || (value.length >= 8 && text.includes(value)),
        ),
      end: () => {
        if (!ending) lease.onEnd?.()
        lease.given = []
        ending ??= Promise.all(issued.map(revoke))
          .then((all) => all.flat())
          .finally(() => this.leases.delete(lease))
        return ending
      },
    }
    try {
      for (const { name, stored } of references) {
        const secret = await this.find(stored)
        if (secret) found.push(secret)
        else lease.notices.push(notStored(stored))
        lease.variables[name] = this.source.placeholderOf(stored)
      }
      for (const secret of secrets) {
        const held = known[secret.name]
        const obtained = await obtain(secret, cwd, env).then(
          (value) => (value ? { value } : { value: '', problem: `$${secret.env} is not set` }),
          // Processes that hold the placeholder already run, and they are told why it fails when they use it.
          (error: Error) => (held ? { value: '', problem: error.message } : Promise.reject(error)),
        )
        if ('problem' in obtained)
          lease.notices.push({
            code: 'secret-missing',
            message: `the secret ${secret.name} is left out, because ${obtained.problem}`,
          })
        if (obtained.value || held)
          issued.push({ ...secret, ...obtained, placeholder: held ?? placeholderFrom(randomBytes(16)) })
      }
    } catch (error) {
      await lease.end()
      throw error
    }
    for (const secret of issued) {
      this.supply(secret)
      this.live.add(secret)
      lease.variables[secret.name] = secret.placeholder
    }
    for (const { value } of [...issued, ...given]) if (value) this.source.onValue(value)
    this.leases.add(lease)
    return lease
  }

  /** Gives a value to the running steps that have lost theirs, unless it is revoked when its own step ends. */
  private supply({ name, value, revoke }: Issued): void {
    for (const lost of this.live)
      if (value && !revoke && lost.name === name && !lost.value) Object.assign(lost, { value, problem: undefined })
  }

  get hasLeases(): boolean {
    return this.leases.size > 0
  }

  async endAll(): Promise<void> {
    await Promise.all([...this.leases].map((lease) => lease.end()))
  }
}

async function obtain(
  { name, env: variable = '', command }: Secret,
  cwd: string,
  env: Env,
): Promise<string | undefined> {
  const refuse = (why: string): never => {
    throw new PawlError('refused', `cannot get the secret ${name}: ${why}`, {
      hint: command ? 'run that command yourself to see why, or correct it in pawl.yaml' : `correct $${variable}`,
    })
  }
  const printed =
    command && (await runOnHost(command, cwd, env).catch((error: Error) => refuse(`\`${command}\` ${error.message}`)))
  const value = (command ? printed : env[variable])?.trim()
  if (command && !value) refuse(`\`${command}\` printed nothing`)
  if (value && NOT_FOR_HEADERS.test(value)) refuse(NOT_ONE_LINE)
  return value
}

function notStored(name: string): Notice {
  return worded({
    code: 'secret-missing',
    message: `there is no secret named ${name}, so its placeholder does not work yet`,
    hint: prose`store it with ${cli`secret set ${name} --host HOST`}`,
  })
}
