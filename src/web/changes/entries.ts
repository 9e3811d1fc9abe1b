// Turns a list of changes into the rows of the file list, in the order and with the folding that the CLI has.
import { foldGroup, type Group, nameOf, sourceOf } from '../../model/change-order.ts'
import { PACKAGES, packagesAbove } from '../../model/fold.ts'
import type { Change } from '../../protocol/api.ts'

export interface Entry {
  /** Identifies the entry within the list. */
  key: string
  path: string
  /** Absent for a folded directory. */
  change?: Change
  /** Present for a folded directory. */
  folder?: Folder
  isOpen?: boolean
  isNested?: boolean
}

/** The changes of one kind below a directory. */
export interface Folder extends Group<Change> {
  /** The directory, or both ends of a directory that was renamed. */
  name: string
  /** The directory that renamed files came from, if they have one in common. */
  source: string | undefined
  /** All groups of the list, which may have changes of other kinds in the same directory. */
  among: Group<Change>[]
}

export function entryOf(change: Change): Entry {
  return { key: change.pathBase64 ?? change.path, path: change.path, change }
}

/** Returns a row for each change or folded directory. */
export function entriesOf(groups: Group<Change>[]): Entry[] {
  return groups.flatMap((group) =>
    foldGroup(group).map((row): Entry => {
      const { directory: path, members } = row
      if (path === undefined) return entryOf(members[0])
      const folder = { ...group, changes: members, name: nameOf(row), source: sourceOf(row), among: groups }
      return { key: `${path}/${group.place} ${group.kind}`, path, folder }
    }),
  )
}

/** Adds the files of each folded directory whose key is in `opened`. */
export function unfolded(entries: Entry[], opened: ReadonlySet<string>): Entry[] {
  return entries.flatMap((entry) =>
    entry.folder && opened.has(entry.key)
      ? [{ ...entry, isOpen: true }, ...entry.folder.changes.map((change) => ({ ...entryOf(change), isNested: true }))]
      : entry,
  )
}

/** Returns a row for each change whose path, or path before a rename, contains `filter`. Nothing is folded. */
export function matching(groups: Group<Change>[], filter: string): Entry[] {
  const words = filter.toLowerCase()
  const matches = ({ path, from }: Change): boolean =>
    path.toLowerCase().includes(words) || (from?.toLowerCase().includes(words) ?? false)
  return groups.flatMap(({ changes }) => changes.filter(matches).map(entryOf))
}

/**
 * Returns an entry's paths in the API's form: both ends of a rename, with any byte that is not UTF-8 as a lone
 * surrogate. A folded row gives its directory and not the files in it, because naming a held-back file releases it.
 */
export function pathsOf({ path, change, folder }: Entry): string[] {
  if (!folder) return change ? endsOf(change) : []
  const { changes, source, kind } = folder
  const isPlain = path !== PACKAGES && kind !== 'renamed' && !changes.some(({ pathBase64 }) => pathBase64)
  if (isPlain) return [path]
  const paths = changes.flatMap((member) => {
    const [to = '', from] = endsOf(member)
    const directory = (path === PACKAGES && packagesAbove(to)) || above(to, path)
    if (from === undefined || from.startsWith(directory)) return directory
    // Half a rename would lose or double the file, so sources that share no directory are named one by one.
    return [directory, source ? above(from, source) : from]
  })
  return [...new Set(paths)]
}

/**
 * Returns the changes that applying or reverting an entry affects. For a folded row, that is everything in its
 * directory, of whatever kind. A rename with only one end in there counts as a deletion or an addition.
 */
export function affectedBy(entry: Entry): Change[] {
  if (!entry.folder) return entry.change ? [entry.change] : []
  const named = new Set(pathsOf(entry))
  const directories = [...named].filter((path) => path.endsWith('/'))
  const isInside = (path: string): boolean =>
    named.has(path) || directories.some((directory) => path.startsWith(directory))
  const affected: Change[] = []
  for (const { changes } of entry.folder.among) {
    for (const change of changes) {
      const { path, pathBase64, from, fromBase64 } = change
      const hasNew = isInside(exact(path, pathBase64))
      const hasOld = from === undefined ? hasNew : isInside(exact(from, fromBase64))
      if (hasNew && hasOld) affected.push(change)
      else if (hasNew) affected.push({ path, kind: 'added' })
      else if (hasOld && from) affected.push({ path: from, kind: 'deleted' })
    }
  }
  return affected
}

/** Cuts the exact form of a path down to `directory`, which is in the readable form. */
function above(path: string, directory: string): string {
  return `${path.split('/', directory.split('/').length - 1).join('/')}/`
}

function endsOf({ path, pathBase64, from, fromBase64 }: Change): string[] {
  return [exact(path, pathBase64), ...(from ? [exact(from, fromBase64)] : [])]
}

function exact(text: string, base64: string | undefined): string {
  return base64
    ? atob(base64).replace(/[\x80-\xff]/g, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0)))
    : text
}
