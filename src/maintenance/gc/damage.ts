// Lets a collection go on around a damaged row of the catalog, which may be just one tenant's.
import { cli, prose } from '../../model/hints.ts'
import { worded } from '../../model/wording.ts'
import type { Collected } from '../../protocol/upkeep.ts'
import { isDamage, logError } from '../../store/index.ts'

/** A row that is not JSON is reported by the parser itself. */
export function isIllegible(error: unknown): boolean {
  return isDamage(error) || error instanceof SyntaxError
}

/** Runs one part of a collection. If that meets damage, it adds a notice and returns undefined. */
export async function skippingDamage<T>({ notices }: Collected, part: () => Promise<T> | T): Promise<T | undefined> {
  try {
    return await part()
  } catch (error) {
    if (!isIllegible(error)) throw error
    const message = `skipped part of the collection: ${isDamage(error) ? error.message : 'a row of the catalog is damaged'}`
    if (notices.some((notice) => notice.message === message)) return undefined
    // Nobody reads the notices of a scheduled collection.
    logError('skipped part of a collection', error)
    notices.push(
      worded({ code: 'damaged', message, hint: prose`run ${cli`daemon stop`}, and then ${cli`fsck --repair`}` }),
    )
    return undefined
  }
}
