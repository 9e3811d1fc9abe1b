// Removes tenants from a cluster. Closing a tenant ends its tokens. Then each of its homes is woken, and the worker, which
// finds the tenant closed, erases the home. The tenant's row goes last, so any gateway can finish what another began.
import { randomUUID } from 'node:crypto'
import { setTimeout as sleep } from 'node:timers/promises'
import type { HomeStore, TenantStore } from '../control/index.ts'
import { PawlError, toPawlError } from '../model/errors.ts'
import { logged } from '../system/index.ts'
import type { Waker } from './waking/index.ts'

const HOMES_AT_ONCE = 8
const POLL_MS = 100
/** How long a home may take to be erased, before the caller is told to try again. */
const PATIENCE_MS = 120_000
const RESUME_MS = 30_000

export class TenantRemoval {
  private readonly tenants: TenantStore
  private readonly homes: HomeStore
  private readonly waker: Waker
  private readonly erasing = new Map<string, Promise<void>>()
  private readonly stopping = new AbortController()

  constructor(tenants: TenantStore, homes: HomeStore, waker: Waker) {
    this.tenants = tenants
    this.homes = homes
    this.waker = waker
  }

  /** Finishes the removals that were cut off, now and every little while. */
  start(): void {
    const resume = async (): Promise<void> => {
      for (const name of await this.tenants.closed())
        this.erase(name).catch(logged(`could not remove the tenant ${name}`))
    }
    const { signal } = this.stopping
    void (async () => {
      while (!signal.aborted) {
        await resume().catch(logged('could not look for tenants to remove'))
        await sleep(RESUME_MS, undefined, { signal }).catch(() => undefined)
      }
    })()
  }

  stop(): void {
    this.stopping.abort()
  }

  /** Returns false if there is no such tenant. */
  async remove(name: string): Promise<boolean> {
    if (!(await this.tenants.close(name))) return false
    await this.erase(name)
    return true
  }

  private erase(name: string): Promise<void> {
    const erasing = this.erasing.get(name) ?? this.eraseHomes(name).finally(() => this.erasing.delete(name))
    this.erasing.set(name, erasing)
    return erasing
  }

  private async eraseHomes(name: string): Promise<void> {
    // Another gateway may have finished meanwhile, and the name may belong to a new tenant by now.
    while ((await this.tenants.get(name))?.isClosed) {
      const left = await this.homes.ofTenant(name)
      // Its artifacts outlast its homes, and only a worker can delete them.
      if (left.length === 0) {
        const home = randomUUID()
        await this.homes.add(home, name)
        left.push(home)
      }
      const failures: unknown[] = []
      const eraseInTurn = async (): Promise<void> => {
        // One home that cannot be opened must not keep the others.
        for (let home = left.pop(); home && !this.stopping.signal.aborted; home = left.pop())
          await this.eraseHome(name, home).catch((error) => failures.push(error))
      }
      await Promise.all(Array.from({ length: HOMES_AT_ONCE }, eraseInTurn))
      if (failures.length > 0) throw failures[0]
      if (this.stopping.signal.aborted) throw unfinished(name)
      await this.tenants.remove(name)
    }
  }

  private async eraseHome(name: string, home: string): Promise<void> {
    const deadline = performance.now() + PATIENCE_MS
    const { signal } = this.stopping
    for (let row = await this.homes.get(home); row; row = await this.homes.get(home)) {
      if (!(await this.tenants.get(name))?.isClosed) return
      if (signal.aborted || performance.now() > deadline) throw unfinished(name)
      if (row.worker !== null) await sleep(POLL_MS)
      else
        await this.waker
          .wake(home, { signal })
          .catch((error) => toPawlError(error).code === 'not-found' || Promise.reject(error))
    }
  }
}

function unfinished(name: string): PawlError {
  return new PawlError(
    'unavailable',
    `the tenant ${name} has lost its tokens, but its workspaces are not all erased yet`,
    {
      hint: 'the gateways go on erasing them; ask again to wait for that',
    },
  )
}
