// Shortens a list of paths by folding the files of a directory into one row, such as `src/ (12 files)`.

import { count } from './units.ts'

/** The name of a row that folds several `node_modules` directories, as a monorepo has. */
export const PACKAGES = '**/node_modules/'

/** A row of a list: one item, or the items below a directory. */
export interface Fold<T> {
  members: [T, ...T[]]
  /** The directory, with its final slash. Absent if the row is a single item. */
  directory?: string
}

/** The outermost `node_modules/` that holds a path of the project, or undefined if there is none. */
export function packagesAbove(path: string): string | undefined {
  return path.includes('node_modules/') ? /^(?!~?\/)(?:[^/]*\/)*?node_modules\//.exec(path)?.[0] : undefined
}

/**
 * Arranges `items` in at most `limit` rows. It starts with every directory folded, and unfolds the smallest one for as
 * long as there is room, so that `web/generated/` stays folded and `web/main.js` beside it does not. Single items come
 * first, in their given order, and then the directories. If the top level alone has more than `limit` rows, all of them
 * are returned.
 */
export function fold<T extends { path: string }>(items: T[], limit: number): Fold<T>[] {
  if (items.length <= limit) return items.map((item) => ({ members: [item] }))
  const split = (members: T[], directory: string): Fold<T>['members'][] =>
    groupsOf(members, ({ path }) => nextDirectory(path, directory))
  const singles = new Set<T>()
  const [waiting, folded]: [Required<Fold<T>>[], Required<Fold<T>>[]] = [[], []]
  const place = (groups: Fold<T>['members'][]): void => {
    for (const members of groups) {
      if (members.length === 1) singles.add(members[0])
      else waiting.push({ members, directory: directoryOf(members) })
    }
    waiting.sort((a, b) => b.members.length - a.members.length)
  }

  place(split(items, ''))
  for (let row = waiting.pop(); row; row = waiting.pop()) {
    const room = limit - singles.size - waiting.length - folded.length
    // A list of installed packages tells no more than their directory does, so that opens wholly or not at all.
    const parts = packagesAbove(row.directory)
      ? groupsOf(row.members, () => undefined)
      : split(row.members, row.directory)
    if (parts.length <= room) place(parts)
    else folded.push(row)
  }
  return [
    ...items.filter((item) => singles.has(item)).map((item): Fold<T> => ({ members: [item] })),
    ...folded.sort((a, b) => (a.directory < b.directory ? -1 : 1)),
  ]
}

/** Words `rows` as at most `limit` labels. If that is too few, the largest rows are kept and the rest are counted. */
export function labelsOf<T>(rows: Fold<T>[], limit: number, nameOf: (row: Fold<T>) => string): string[] {
  const { kept, more } = cutRows(rows, limit)
  const labels = kept.map((row) => nameOf(row) + (row.directory ? ` (${count(row.members.length, 'file')})` : ''))
  return more > 0 ? [...labels, `and ${count(more, 'more', 'more')}`] : labels
}

/** Keeps the largest of `rows`, so that they fit in `limit` lines together with one that counts `more` files. */
export function cutRows<T>(rows: Fold<T>[], limit: number): { kept: Fold<T>[]; more: number } {
  if (rows.length <= limit) return { kept: rows, more: 0 }
  const dropped = new Set(rows.toSorted((a, b) => b.members.length - a.members.length).slice(limit - 1))
  const more = [...dropped].reduce((sum, { members }) => sum + members.length, 0)
  return { kept: rows.filter((row) => !dropped.has(row)), more }
}

/** Summarizes `paths` in `limit` labels, or in up to `most` if they cannot be folded that far. */
export function foldPaths(paths: string[], limit: number, most = limit): string[] {
  const rows = fold(
    paths.map((path) => ({ path })),
    limit,
  )
  return labelsOf(rows, most, ({ directory, members }) => directory ?? members[0].path)
}

/** Groups `items` by name, in order of first appearance. An item without a name is a group by itself. */
export function groupsOf<T>(items: T[], nameOf: (item: T) => string | undefined): [T, ...T[]][] {
  const groups = new Map<string | number, [T, ...T[]]>()
  items.forEach((item, at) => {
    const name = nameOf(item) ?? at
    if (!groups.get(name)?.push(item)) groups.set(name, [item])
  })
  return [...groups.values()]
}

/** The directory directly below `above` that holds `path`, or undefined if `path` itself is directly below it. */
function nextDirectory(path: string, above: string): string | undefined {
  // Installed packages are kept apart, so that they cannot swallow the source beside them.
  if (above === '' && packagesAbove(path)) return PACKAGES
  // Outside the project the first name says little, so the top level is `~/.npm/` or `/tmp/build/`.
  const start =
    above === '' && (path.startsWith('/') || path.startsWith('~/')) ? path.indexOf('/', 1) + 1 : above.length
  const end = path.indexOf('/', start)
  return end < 0 ? undefined : path.slice(0, end + 1)
}

function directoryOf(members: Fold<{ path: string }>['members']): string {
  const common = commonDirectory(members.map(({ path }) => path))
  return packagesAbove(members[0].path) && !packagesAbove(common) ? PACKAGES : common
}

/** The deepest directory that holds all of `paths`, with its final slash. Empty if there is none. */
export function commonDirectory(paths: string[]): string {
  const parentOf = (path: string): string => path.slice(0, path.lastIndexOf('/') + 1)
  let directory = parentOf(paths[0] ?? '')
  for (const path of paths) while (!path.startsWith(directory)) directory = parentOf(directory.slice(0, -1))
  return directory
}
