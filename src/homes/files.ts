// Lists the files and directories of PAWL_HOME that a home has beside its catalog and its packs.
import { existsSync, lstatSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { tolerate, VANISHED } from '../model/errors.ts'
import { completeLayers, type Store } from '../store/index.ts'
import { listMachines } from './machines.ts'

/** The plain files that are pushed. Keys never are, and the daemon makes the rest of PAWL_HOME again. */
const PLAIN = ['artifacts', 'logins.json', 'previews-ca.pem']

/** Gives each path in PAWL_HOME with a version, which changes whenever its content does. */
export function listFiles({ home, catalog }: Store): Map<string, string> {
  const layers = completeLayers(catalog)
    .map(({ id, tree }): [string, string] => [`layers/${id}`, `layer ${id} ${tree}`])
    .filter(([path]) => existsSync(join(home, path)))
  return new Map([...layers, ...PLAIN.flatMap((name) => plainFiles(home, name)), ...listMachines(home)])
}

/** A file keeps its version when it is fetched, since that restores its time. */
function plainFiles(home: string, path: string): [string, string][] {
  const stats = lstatSync(join(home, path), { bigint: true, throwIfNoEntry: false })
  if (!stats?.isDirectory()) return stats ? [[path, `${path} ${stats.size} ${stats.mtimeNs}`]] : []
  const names = tolerate(VANISHED, () => readdirSync(join(home, path))) ?? []
  // A name that begins with a dot is that of a draft.
  return names.filter((name) => !name.startsWith('.')).flatMap((name) => plainFiles(home, join(path, name)))
}
