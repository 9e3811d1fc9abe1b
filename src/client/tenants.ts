import type { LimitChanges, Limits, TenantInfo, Usage } from '../protocol/live.ts'
import { type Connection, segment } from './connection.ts'

/** The tenants of a server. Only its operator may manage them. */
export class Tenants {
  readonly #connection: Connection

  constructor(connection: Connection) {
    this.#connection = connection
  }

  create(name: string, limits: LimitChanges = {}): Promise<TenantInfo> {
    return this.#connection.json('POST /tenants', { name, limits })
  }

  list(): Promise<TenantInfo[]> {
    return this.#connection.json('GET /tenants')
  }

  /** Stops and erases all that a tenant has. This cannot be undone. */
  async remove(name: string): Promise<void> {
    await this.#connection.json(`DELETE /tenants/${segment('tenant', name)}`)
  }

  /** A tenant's limits. A tenant's admin may read its own, and needs no `name`. */
  limits(name?: string): Promise<Limits> {
    return this.#connection.json('GET /limits', { tenant: name })
  }

  /** Changes some of a tenant's limits, and returns them all. */
  set(name: string, limits: LimitChanges): Promise<Limits> {
    return this.#connection.json('PATCH /limits', { tenant: name, limits })
  }

  /** Lets a tenant reach these private Git servers, or with `remove` no longer. Returns all that it may reach. */
  allowGit(name: string, hosts: string[], options: { remove?: boolean | undefined } = {}): Promise<string[]> {
    return this.#connection.json('PATCH /git-hosts', { tenant: name, hosts, remove: options.remove })
  }

  /**
   * What one tenant or all have used. A tenant's admin gets only its own. Usage is kept by the hour, so `since` and
   * `until` are rounded down.
   */
  usage(
    options: { tenant?: string | undefined; since?: Date | string | undefined; until?: Date | string | undefined } = {},
  ): Promise<Usage[]> {
    const [since, until] = [options.since, options.until].map((time) =>
      time instanceof Date ? time.toISOString() : time,
    )
    return this.#connection.json('GET /usage', { tenant: options.tenant, since, until })
  }

  /** The limits of every tenant that has none of its own. */
  defaults(): Promise<Limits> {
    return this.#connection.json('GET /limits/defaults')
  }

  setDefaults(limits: LimitChanges): Promise<Limits> {
    return this.#connection.json('PATCH /limits/defaults', limits)
  }
}
