// Records the files that an apply had to leave among the user's own, until the user has been told. The record survives
// a crash.
import { type BytePath, readable } from '../../model/paths.ts'
import type { Notice } from '../../protocol/api.ts'
import type { Catalog } from '../../store/index.ts'

const FACT = 'leftovers'

/** A path that a program changed while an apply was replacing it. */
export interface Leftover {
  path: BytePath
  /** The version that pawl moved away and could not put back or delete. */
  kept?: BytePath | undefined
  /** The apply was rolled back, except at this path. */
  isStuck: boolean
}

type UnreportedLeftover = Leftover & { project?: number | undefined }

export function rememberLeftovers(catalog: Catalog, project: number | undefined, leftovers: Leftover[]): void {
  if (leftovers.length === 0) return
  const earlier = catalog.fact<UnreportedLeftover[]>(FACT) ?? []
  catalog.keepFact(FACT, [...earlier, ...leftovers.map((leftover) => ({ ...leftover, project }))])
}

/** Returns a notice for each of the project's leftovers, and forgets them. */
export function takeLeftovers(catalog: Catalog, project: number): Notice[] {
  const all = catalog.fact<UnreportedLeftover[]>(FACT) ?? []
  const own = all.filter((leftover) => (leftover.project ?? project) === project)
  if (own.length === 0) return []
  const others = all.filter((leftover) => !own.includes(leftover))
  catalog.keepFact(FACT, others)
  return own.map(noticeOf)
}

function noticeOf({ path, kept, isStuck }: Leftover): Notice {
  const name = readable(path)
  const what = isStuck
    ? `${name} could not be rolled back, because a program used it after pawl had changed it`
    : `a program wrote to ${name} while pawl was replacing it`
  if (!kept) return { code: 'leftover-file', message: what, hint: 'it is a new file; delete it if you do not want it' }
  return {
    code: 'leftover-file',
    message: `${what}; ${isStuck ? 'the earlier version' : 'the version that it wrote to'} is kept as ${readable(kept)}`,
    hint: 'compare the two, take what you need, and delete the kept one',
  }
}
