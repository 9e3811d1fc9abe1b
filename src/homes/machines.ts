// Hibernated virtual machines, whose memory and disk are files beside the store.
import { readdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { VmFiles } from '../engines/index.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { toBytes } from '../model/paths.ts'

/** The rest of a machine's directory is links to images, and to a disk that is made again from the store. */
const PUSHED = ['saved', 'needs.json', 'rest.json']

export function isOfMachine(path: string): boolean {
  return path.startsWith('workspaces/')
}

/** Lists paths with their versions. A machine's files stay as they are for as long as its `rest.json` does. */
export function listMachines(home: string): [path: string, version: string][] {
  return machinesIn(home).flatMap(([directory, files]) => {
    const record = statSync(join(files.home, 'rest.json'), { bigint: true, throwIfNoEntry: false })
    if (!record || files.rest?.state !== 'hibernated') return []
    return PUSHED.map((name): [string, string] => [`${directory}/${name}`, `${directory}/${name} ${record.mtimeNs}`])
  })
}

export async function takeOverMachines(home: string): Promise<void> {
  for (const [, files] of machinesIn(home)) await files.takeOver()
}

function machinesIn(home: string): [directory: string, files: VmFiles][] {
  const ids = tolerate(VANISHED, () => readdirSync(join(home, 'workspaces'))) ?? []
  return ids.map((id) => [`workspaces/${id}/vm`, new VmFiles({ directory: toBytes(join(home, 'workspaces', id)) })])
}
