import { child } from '../../model/paths.ts'
import { each, type Merging, type Side, type Three } from '../merge-types.ts'
import type { Key, Tree } from '../tree.ts'
import { sameData, sameFiles } from './pages.ts'
import { databasesIn, isDatabase, partsOf, type Unit, unitAt } from './unit.ts'

/**
 * Picks the side to take each file of each database in the directory `at` from. All the files of one database get the
 * same side.
 */
export function chooseDatabases(merging: Merging, at: Key, directories: Three<Tree>): Map<string, Side> {
  const chosen = new Map<string, Side>()
  for (const database of databasesIn(Object.values(directories))) {
    const units = each(directories, (directory) => unitAt(directory, database))
    // Where only one side changed anything, the merge by key takes that side's files anyway.
    if (sameFiles(units.base, units.ours) || sameFiles(units.base, units.theirs)) continue
    if (sameFiles(units.ours, units.theirs) || !isDatabase(merging.blobs, Object.values(units))) continue
    const names = partsOf(database).filter((_, part) => Object.values(units).some((unit) => unit[part]))
    const side = sideThatWrote(merging, units)
    const [key = at, ...others] = names.map((name) => child(at, name))
    if (!side) merging.conflicts.push({ key, with: others })
    for (const name of names) chosen.set(name, side ?? merging.prefer ?? 'ours')
  }
  return chosen
}

/** The side whose data to keep. Undefined if both sides changed the data, and differently. */
function sideThatWrote({ blobs }: Merging, { base, ours, theirs }: Three<Unit>): Side | undefined {
  if (sameData(blobs, base, theirs)) return 'ours'
  if (sameData(blobs, base, ours)) return 'theirs'
  return sameData(blobs, ours, theirs) ? 'ours' : undefined
}
