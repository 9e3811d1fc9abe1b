// Warns about hard links to closed files. Links in the project are closed along with the file, but those elsewhere
// cannot be found without a search.
import { lstatSync, readdirSync, type Stats } from 'node:fs'
import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, child, native, readable } from '../model/paths.ts'
import { type Gate, isClosed } from '../model/rules.ts'
import { abridge } from '../model/units.ts'
import type { Notice } from '../protocol/api.ts'
import { type Layout, shownPath } from '../tree/layout.ts'

const MOST_IN_DIRECTORY = 100

/** Returns a notice about the closed files that have more links than the gates close. Gates in `told` are skipped. */
export function hardLinkNotices(layout: Layout, gates: Gate[], told: Set<BytePath>): Notice[] {
  const closed = gates.filter(({ rule, isFolder }) => isClosed(rule) && !isFolder).map(({ path }) => path)
  const fresh = closed.filter((path) => !told.has(path)).flatMap(withOtherNames)
  const all = fresh.length > 0 ? closed.flatMap(withOtherNames) : []
  const open = fresh.filter(
    ({ stats }) =>
      all.filter((other) => other.stats.ino === stats.ino && other.stats.dev === stats.dev).length < stats.nlink,
  )
  if (open.length === 0) return []
  const names = abridge(open.map(({ path }) => readable(shownPath(layout, path))))
  return [
    {
      code: 'rule-not-enforced',
      message: `${names} has hard links outside the project, which a rule for it does not close`,
      hint: 'find them with `find ~ -samefile PATH`, and give them a rule too',
    },
  ]
}

/** Returns the file at `path`, or the files directly in that directory, that have several hard links. */
function withOtherNames(path: BytePath): { path: BytePath; stats: Stats }[] {
  const statIfThere = (each: BytePath): Stats | undefined =>
    tolerate([...VANISHED, 'EACCES'], () => lstatSync(native(each)))
  const names = statIfThere(path)?.isDirectory()
    ? (tolerate(['EACCES'], () => readdirSync(native(path), 'latin1')) ?? [])
    : ['']
  return names.slice(0, MOST_IN_DIRECTORY).flatMap((name) => {
    const stats = statIfThere(child(path, name))
    return stats?.isFile() && stats.nlink > 1 ? { path: child(path, name), stats } : []
  })
}
