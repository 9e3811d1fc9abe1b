import { randomBytes } from 'node:crypto'
import { PawlError } from '../model/errors.ts'
import type { Env } from '../model/programs.ts'
import { type Endpoint, hostMatch } from '../policy/hosts.ts'
import type { Secret } from '../policy/policy.ts'
import type { Notice } from '../protocol/api.ts'
import { Authority, makeAuthority } from './certificates.ts'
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

export type Issued = GivenSecret & Pick<Secret, 'revoke'>

interface Extras {
  given?: GivenSecret[]
  /** Placeholders that processes hold already, by the names of their secrets. */
  known?: Record<string, string>
}

/** The placeholders that one step holds. */
export interface Lease {
  /** The placeholders of the policy's secrets, by variable name. */
  variables: Record<string, string>
  /** The secrets that the caller gave. Empty once the lease has ended. */
  given: GivenSecret[]
  /** The certificate authority that the step trusts. */
  authority: Authority
  notices: Notice[]
  /** Whether a text is one of the real values, or holds one that is too long to be there by chance. */
  isIn(text: string): boolean
  /** Disables the placeholders, and then revokes the values. Idempotent. */
  end(): Promise<Notice[]>
}

let authority: Authority | undefined

/** The daemon's certificate authority for intercepted connections. Its key is never stored in the clear. */
export function localAuthority(): Authority {
  authority ??= new Authority(makeAuthority('workspace'))
  return authority
}

/** The secrets that are live in one workspace. Their values are only ever in the daemon's memory. */
export class Secrets {
  private readonly live = new Set<Issued>()
  private readonly leases = new Set<Lease>()
  private readonly onValue: (value: string) => void

  constructor(onValue: (value: string) => void) {
    this.onValue = onValue
  }

  /** The secrets that may be sent to an endpoint. `lease` is that of the step that connects. */
  forHost(endpoint: Endpoint, lease?: Lease): Issued[] {
    return [...this.live, ...(lease?.given ?? [])].filter(({ hosts }) =>
      hosts.some((host) => hostMatch(host, endpoint) >= 0),
    )
  }

  async lease(secrets: Secret[], cwd: string, env: Env, { given = [], known = {} }: Extras = {}): Promise<Lease> {
    const issued: Issued[] = []
    let ending: Promise<Notice[]> | undefined
    const revoke = async (secret: Issued): Promise<Notice[]> => {
      this.live.delete(secret)
      const failure =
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
      given,
      authority: localAuthority(),
      notices: [],
      isIn: (text) =>
        [...issued, ...given].some(({ value }) => text.trim() === value || (value.length >= 8 && text.includes(value))),
      end: () => {
        lease.given = []
        ending ??= Promise.all(issued.map(revoke))
          .then((all) => all.flat())
          .finally(() => this.leases.delete(lease))
        return ending
      },
    }
    try {
      for (const secret of secrets) {
        const value = await obtain(secret, cwd, env)
        const placeholder = known[secret.name] ?? `pawl_placeholder_${randomBytes(16).toString('hex')}`
        if (value) issued.push({ ...secret, value, placeholder })
        else
          lease.notices.push({
            code: 'secret-missing',
            message: `the secret ${secret.name} is left out, because $${secret.env} is not set`,
          })
      }
    } catch (error) {
      await lease.end()
      throw error
    }
    for (const secret of issued) {
      this.live.add(secret)
      this.onValue(secret.value)
      lease.variables[secret.name] = secret.placeholder
    }
    for (const { value } of given) this.onValue(value)
    this.leases.add(lease)
    return lease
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
  if (value && /[^ -~]/.test(value)) refuse('it is not one line of ASCII, which a header must be')
  return value
}
