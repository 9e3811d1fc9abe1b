import type { Found } from '../../linux/lookup.ts'
import type { BytePath } from '../../model/paths.ts'

/** The host can change a live directory unseen, so nothing is remembered for long. */
const REMEMBER_MS = 1000

/** Each compiler in a build opens the same headers. Only the record of reads depends on this. */
export class ReadCache {
  private readonly found = new Map<BytePath, Found>()
  private readonly written = new Set<BytePath>()
  private since = 0

  get(path: BytePath, lookUp: () => Found): Found {
    if (performance.now() - this.since > REMEMBER_MS) this.clear()
    const known = this.found.get(path)
    if (known && !this.written.has(known.path)) return known
    const fresh = lookUp()
    this.found.set(path, fresh)
    return fresh
  }

  /** A plain file is about to be made, changed or deleted. */
  forget(path: BytePath): void {
    this.written.add(path)
  }

  /** Call for anything that can change where other paths lead. */
  clear(): void {
    this.found.clear()
    this.written.clear()
    this.since = performance.now()
  }
}
