// Garbage collection runs beside other work, which may hold things in memory that the catalog does not refer to: what it
// has just written, and what the catalog referred to until a moment ago. Pins keep those from being deleted.
import type { Content } from '../../tree/content.ts'

/** Things that must be kept, with everything that they refer to. */
export interface Roots {
  trees?: string[]
  contents?: Content[]
  layers?: number[]
}

/** What one piece of work needs, when that is known exactly. */
export interface Needs extends Roots {
  objects: ReadonlySet<string>
}

export function joinRoots(all: Roots[]): Required<Roots> {
  return {
    trees: [...new Set(all.flatMap(({ trees = [] }) => trees))],
    contents: all.flatMap(({ contents = [] }) => contents),
    layers: [...new Set(all.flatMap(({ layers = [] }) => layers))],
  }
}

/** A pin lasts until all the work that was under way when it was added has ended, and no collection is running. */
export class Pins {
  /** Counts the pieces of work that have begun. Each pin has the count at which it was last added. */
  private clock = 0
  /** The count at which each piece of work that is under way began, oldest first. */
  private readonly underWay = new Set<number>()
  private readonly ids = new Map<string, number>()
  private readonly replaced: { roots: Roots; at: number }[] = []
  private readonly needs = new Set<Needs>()
  private collections = 0

  get isIdle(): boolean {
    return this.underWay.size + this.needs.size === 0
  }

  /** Runs `work`, and keeps whatever is pinned meanwhile until it has ended. */
  async during<T>(work: () => Promise<T> | T): Promise<T> {
    const began = ++this.clock
    this.underWay.add(began)
    try {
      return await work()
    } finally {
      this.underWay.delete(began)
      this.dropExpired()
    }
  }

  /**
   * Runs the mark and the sweep of a collection. No pin expires meanwhile: earlier work may end by storing a reference
   * to something that the mark has already listed as garbage.
   */
  collecting<T>(work: () => Promise<T>): Promise<T> {
    this.collections++
    return this.during(() => work().finally(() => this.collections--))
  }

  /**
   * Keeps `needs` until the returned function is called. Unlike `during`, it keeps nothing that others write, so it
   * suits work that can stall, such as sending an export. Call it inside the `during` that found out what is needed.
   */
  keep(needs: Needs): () => void {
    this.needs.add(needs)
    return () => void this.needs.delete(needs)
  }

  /** Pins one object or content, but not what it refers to. */
  add(id: string): void {
    if (this.underWay.size === 0 || this.ids.get(id) === this.clock) return
    // Deleting first moves the id to the end, which keeps the map in the order of age.
    this.ids.delete(id)
    this.ids.set(id, this.clock)
  }

  /** Pins roots. Call it for those that the catalog ceases to refer to, and for a layer that it does not refer to yet. */
  addRoots(roots: Roots): void {
    if (this.underWay.size > 0) this.replaced.push({ roots, at: this.clock })
  }

  has(id: string): boolean {
    if (this.ids.has(id)) return true
    for (const { objects } of this.needs) if (objects.has(id)) return true
    return false
  }

  hasLayer(id: number): boolean {
    return this.replaced.some(({ roots }) => roots.layers?.includes(id))
  }

  roots(): Roots {
    return joinRoots([...this.replaced.map(({ roots }) => roots), ...this.needs])
  }

  private dropExpired(): void {
    if (this.collections > 0) return
    const [oldest = Number.POSITIVE_INFINITY] = this.underWay
    for (const [id, at] of this.ids) {
      if (at >= oldest) break
      this.ids.delete(id)
    }
    const first = this.replaced.findIndex(({ at }) => at >= oldest)
    this.replaced.splice(0, first < 0 ? this.replaced.length : first)
  }
}
