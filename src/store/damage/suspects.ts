// Tracks contents that a command made from a damaged file of the snapshot. They match their own hashes, so only this
// list tells them apart.
import type { BytePath } from '../../model/paths.ts'
import type { ContentId } from '../../tree/content.ts'
import type { Catalog } from '../catalog.ts'

/** Maps each such content to the path of the damaged file, as users see it. The map is nearly always empty. */
export class Suspects {
  private readonly catalog: Catalog
  private readonly causes: Map<ContentId, BytePath>
  private isChanged = false

  constructor(catalog: Catalog) {
    this.catalog = catalog
    this.causes = new Map(catalog.fact<[ContentId, BytePath][]>('suspects'))
  }

  get isEmpty(): boolean {
    return this.causes.size === 0
  }

  causeOf(content: ContentId): BytePath | undefined {
    return this.causes.get(content)
  }

  add(content: ContentId, cause: BytePath): void {
    this.causes.set(content, cause)
    this.isChanged = true
  }

  delete(content: ContentId): void {
    if (this.causes.delete(content)) this.isChanged = true
  }

  list(): ContentId[] {
    return [...this.causes.keys()]
  }

  /** Call in the transaction that stores the contents, and `saved` once that is committed. */
  save(): void {
    if (this.isChanged) this.catalog.keepFact('suspects', [...this.causes])
  }

  saved(): void {
    this.isChanged = false
  }
}
