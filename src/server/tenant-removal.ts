// Removes tenants. A tenant is first closed in the control plane, which ends its tokens and keeps its name taken. Its row
// goes last, so the next daemon finishes a removal that a crash cut off, and a new tenant of that name inherits nothing.

import type { Tokens } from '../api/index.ts'
import { eraseTenant, eraseWorkspacesOf } from '../maintenance/index.ts'
import { PawlError } from '../model/errors.ts'
import { Mutex } from '../model/locks.ts'
import { outsideRequest } from '../model/request-context.ts'
import { logged } from '../store/index.ts'
import type { Registry } from '../workspace/index.ts'
import type { Quotas } from './quotas/quotas.ts'

export class TenantRemoval {
  private readonly registry: Registry
  private readonly tokens: Tokens
  private readonly quotas: Quotas
  /** The requests that are under way, with their tenants. */
  private readonly requests = new Map<Promise<unknown>, string>()
  private readonly mutex = new Mutex()
  /** The tenant that is being erased. */
  private leaving: string | undefined

  constructor(registry: Registry, tokens: Tokens, quotas: Quotas) {
    this.registry = registry
    this.tokens = tokens
    this.quotas = quotas
  }

  /** Finishes the removals that an earlier daemon began. */
  async resume(): Promise<void> {
    for (const name of await this.registry.control.tenants.closed())
      outsideRequest(() => this.remove(name)).catch(logged(`could not remove the tenant ${name}`))
  }

  /** Does the work of a tenant's request. A removal waits for it, and so also erases what it stores. */
  async during<T>(tenant: string, work: () => Promise<T>): Promise<T> {
    if (tenant === this.leaving) throw new PawlError('unauthorized', 'the tenant is being removed')
    const request = work()
    this.requests.set(request, tenant)
    return request.finally(() => this.requests.delete(request))
  }

  /** Returns false if there is no such tenant. */
  async remove(name: string): Promise<boolean> {
    const { tenants } = this.registry.control
    if (!(await tenants.close(name))) return false
    this.tokens.enforce()
    await this.mutex.run(async () => {
      // Another removal may have ended meanwhile, and the name may belong to a new tenant by now.
      if (!(await tenants.get(name))?.isClosed) return
      this.leaving = name
      await this.erase(name).finally(() => {
        this.leaving = undefined
      })
    })
    return true
  }

  private async erase(name: string): Promise<void> {
    const { registry } = this
    await eraseWorkspacesOf(registry, name)
    await Promise.allSettled([...this.requests].flatMap(([request, tenant]) => (tenant === name ? request : [])))
    await eraseTenant(registry, name)
    await this.quotas.close(name)
    await registry.control.tenants.remove(name)
  }
}
