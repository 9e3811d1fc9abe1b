// Finds out whether the daemon can do its work.
import { rm, writeFile } from 'node:fs/promises'
import { freeBytes } from '../../linux/space.ts'
import { native } from '../../model/paths.ts'
import { MiB } from '../../model/units.ts'
import { logError, type Store } from '../../store/index.ts'

/** Anyone may ask, and a probe flushes the disk, so its verdict is used for this long. */
const VERDICT_MS = 1000
const LEAST_FREE_BYTES = 16 * MiB

export class Health {
  private readonly store: Store
  private readonly isLeaving: () => boolean
  private verdict: Promise<string | undefined> | undefined
  private isFailing = false

  constructor(store: Store, isLeaving: () => boolean) {
    this.store = store
    this.isLeaving = isLeaving
  }

  /** What is wrong, in words that a stranger may read. Undefined if all is well. */
  async problem(): Promise<string | undefined> {
    if (this.isLeaving()) return 'the daemon is stopping'
    this.verdict ??= this.probe().finally(() => setTimeout(() => (this.verdict = undefined), VERDICT_MS).unref())
    return this.verdict
  }

  private async probe(): Promise<string | undefined> {
    const { catalog, home } = this.store
    const file = native(this.store.path('tmp', 'health'))
    try {
      if (catalog.isDisplaced) return 'the catalog was deleted or replaced'
      if (freeBytes(home) < LEAST_FREE_BYTES) return 'the disk is full'
      // Even an empty transaction writes and flushes the catalog's generation.
      catalog.transaction(() => undefined)
      await writeFile(file, 'ok')
      await rm(file, { force: true })
      this.isFailing = false
      return undefined
    } catch (error) {
      if (!this.isFailing) logError('the store cannot be written', error)
      this.isFailing = true
      return 'the store cannot be written'
    }
  }
}
