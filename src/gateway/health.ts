// Finds out whether the gateway can do its work, for which it needs only PostgreSQL.
import type { TenantStore } from '../control/index.ts'

/** Anyone may ask, so a verdict is used for this long. */
const VERDICT_MS = 1000

export class Health {
  private readonly tenants: TenantStore
  private verdict: Promise<string | undefined> | undefined

  constructor(tenants: TenantStore) {
    this.tenants = tenants
  }

  /** What is wrong, in words that a stranger may read. Undefined if all is well. */
  problem(): Promise<string | undefined> {
    this.verdict ??= this.tenants
      .defaults()
      .then(
        () => undefined,
        () => 'PostgreSQL cannot be reached',
      )
      .finally(() => setTimeout(() => (this.verdict = undefined), VERDICT_MS).unref())
    return this.verdict
  }
}
