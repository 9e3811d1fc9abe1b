import { count } from './units.ts'

/** The group of a project's installed packages. Kept apart, they cannot swallow the source beside them in a monorepo. */
const PACKAGES = '**/node_modules'
const isInstalled = (path: string): boolean => /^(?!~?\/)(.*\/)?node_modules(\/|$)/.test(path)

/**
 * Summarizes `paths` in at most `limit` labels, by folding a directory's files into one label such as
 * `src/ (12 files)`. The directories with the most files are folded first.
 */
export function foldPaths(paths: string[], limit: number): string[] {
  const groups = new Map<string, string[]>()
  for (const path of paths) {
    // Outside the project the first name says little, so group by two names, as in `~/.npm` and `/tmp/build`.
    const top = path.split('/', path.startsWith('/') ? 3 : path.startsWith('~/') ? 2 : 1).join('/')
    const name = isInstalled(path) ? PACKAGES : top
    if (!groups.get(name)?.push(path)) groups.set(name, [path])
  }
  const folded = new Set<string[]>()
  let labels = paths.length
  for (const group of [...groups.values()].sort((a, b) => b.length - a.length)) {
    if (labels <= limit || group.length === 1) break
    folded.add(group)
    labels -= group.length - 1
  }
  const directoryOf = (name: string, group: string[]): string => {
    const common = commonDirectory(group)
    return name === PACKAGES && !isInstalled(common) ? PACKAGES : common
  }
  const items = [...groups].flatMap(([name, group]) =>
    folded.has(group)
      ? { label: `${directoryOf(name, group)}/ (${count(group.length, 'file')})`, files: group.length }
      : group.map((label) => ({ label, files: 1 })),
  )
  if (items.length <= limit) return items.map(({ label }) => label)
  items.sort((a, b) => b.files - a.files)
  const rest = items.splice(limit - 1).reduce((sum, { files }) => sum + files, 0)
  return [...items.map(({ label }) => label), `and ${count(rest, 'more', 'more')}`]
}

function commonDirectory([first = '', ...others]: string[]): string {
  let directory = first
  for (const path of others) {
    while (directory !== '' && !`${path}/`.startsWith(`${directory}/`))
      directory = directory.slice(0, Math.max(0, directory.lastIndexOf('/')))
  }
  return directory
}
