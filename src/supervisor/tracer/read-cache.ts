import type { Found } from '../../linux/lookup.ts'
import type { BytePath } from '../../model/paths.ts'

/** Each compiler in a build opens the same headers. Only the record of reads depends on this. */
export class ReadCache {
  private readonly found = new Map<BytePath, Found>()
  private readonly written = new Set<BytePath>()

  get(path: BytePath): Found | undefined {
    const known = this.found.get(path)
    return known && !this.written.has(known.path) ? known : undefined
  }

  set(path: BytePath, found: Found): Found {
    this.found.set(path, found)
    return found
  }

  /** A plain file is about to be made, changed or deleted. */
  forget(path: BytePath): void {
    this.written.add(path)
  }

  /** Call for anything that can change where other paths lead. */
  clear(): void {
    this.found.clear()
    this.written.clear()
  }
}
