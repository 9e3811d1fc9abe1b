// Connects a workspace's secrets to its tenant's stored ones, and to the daemon's certificate authority.
import type { Vault } from '../control/index.ts'
import { Authority, makeAuthority, placeholderFrom, type SecretSource } from '../egress/index.ts'
import { DAY_MS } from '../model/units.ts'
import { type Catalog, logError } from '../store/index.ts'
import type { Workspace } from './workspace.ts'

const FACT = 'authority for secrets'
const AUTHORITY_DAYS = 3650
/** A daemon that starts this close to the authority's end makes a new one. */
const RENEWAL_DAYS = 730

const authorities = new WeakMap<Vault, Authority>()

export function secretSourceOf(workspace: Workspace, vault: Vault): SecretSource {
  return {
    authority() {
      const authority = authorities.get(vault) ?? loadAuthority(workspace.store.catalog, vault)
      authorities.set(vault, authority)
      return authority
    },
    policy: () => workspace.policy,
    stored: (name) => vault.find(workspace.tenant, name),
    placeholderOf: (name) => placeholderFrom(vault.key.derive(['placeholder', workspace.tenant, name])),
    onValue: (value) => workspace.redactor.learn([value]),
  }
}

/** Processes load the authority once, and may outlive the daemon, so it is stored. Its key is stored encrypted. */
function loadAuthority(catalog: Catalog, { key }: Vault): Authority {
  const fresh = new Authority(makeAuthority('workspace', undefined, AUTHORITY_DAYS))
  try {
    const { encrypted, renewAt = 0 } = catalog.fact<{ encrypted: string; renewAt: number }>(FACT) ?? {}
    const saved = encrypted && Date.now() < renewAt && key.decrypt(encrypted, [FACT])
    if (saved) return new Authority(JSON.parse(saved))
    catalog.keepFact(FACT, {
      encrypted: key.encrypt(JSON.stringify(fresh.saved), [FACT]),
      renewAt: Date.now() + (AUTHORITY_DAYS - RENEWAL_DAYS) * DAY_MS,
    })
  } catch (error) {
    // Secrets that are not stored, such as an agent's API key, must work without the key.
    logError('the certificate authority lasts only as long as this daemon', error)
  }
  return fresh
}
