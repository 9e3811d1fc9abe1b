// Turns a list of changes into rows. A directory with many changes is folded into one row until it is opened.
import type { Change } from '../../protocol/api.ts'

const CROWDED = 100

export interface Entry {
  /** Identifies the entry within the list. */
  key: string
  path: string
  /** Absent for a directory. */
  change?: Change
  files?: number
  isOpen?: boolean
  isNested?: boolean
}

/** Returns the rows for the changes that match `filter`, in their given order, with the folded directories last. */
export function entriesOf(changes: Change[], opened: ReadonlySet<string>, filter: string): Entry[] {
  const entryOf = (change: Change): Entry => ({ key: change.pathBase64 ?? change.path, path: change.path, change })
  const words = filter.toLowerCase()
  if (words) return changes.filter(({ path }) => path.toLowerCase().includes(words)).map(entryOf)
  const groups = new Map<string, Change[]>()
  for (const change of changes) {
    // In a monorepo, installed packages get a row of their own, so that they do not bury the source beside them.
    const [top = ''] =
      /^(?:[^/]+\/)*?node_modules\//.exec(change.path) ?? /^(\/[^/]+\/)?[^/]+\//.exec(change.path) ?? []
    if (!groups.get(top)?.push(change)) groups.set(top, [change])
  }
  const crowds = [...groups].filter(([top, { length }]) => top && length >= CROWDED)
  const folded = new Set(crowds.flatMap(([, members]) => members))
  return changes
    .filter((change) => !folded.has(change))
    .map(entryOf)
    .concat(
      crowds.flatMap(([path, members]) => [
        { key: path, path, files: members.length, isOpen: opened.has(path) },
        ...(opened.has(path) ? members.map((change) => ({ ...entryOf(change), isNested: true })) : []),
      ]),
    )
}

/**
 * Returns an entry's paths in the API's form: both ends of a rename, with any byte that is not UTF-8 as a lone
 * surrogate.
 */
export function pathsOf({ path, change }: Entry): string[] {
  const exact = (text: string, base64: string | undefined): string =>
    base64 ? atob(base64).replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0))) : text
  return [exact(path, change?.pathBase64), ...(change?.from ? [exact(change.from, change.fromBase64)] : [])]
}
