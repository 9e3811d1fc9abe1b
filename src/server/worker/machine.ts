// What workers leave on a machine: the processes of their homes, and their directories.
import { closeSync, openSync, readdirSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { killSupervisor, Qemu, VmFiles } from '../../engines/index.ts'
import { removeTree } from '../../linux/directories.ts'
import { tryLock } from '../../linux/files.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { toBytes } from '../../model/paths.ts'

/** A worker locks its directory right after making it. A lock file that is younger than this may not be locked yet. */
const LOCKING_MS = 60_000

/** The PAWL_HOME in a worker's directory. */
export function pawlHomeIn(directory: string): string {
  return join(directory, 'home')
}

/** Kills every supervisor and virtual machine of a worker. A native workspace's last writes stay in its working files. */
export async function killProcessesIn(directory: string): Promise<void> {
  const workspaces = join(pawlHomeIn(directory), 'workspaces')
  const kill = async (id: string): Promise<void> => {
    const own = toBytes(join(workspaces, id))
    await Promise.all([killSupervisor(own), Qemu.killIn(new VmFiles({ directory: own }).running)])
  }
  await Promise.all((tolerate(VANISHED, () => readdirSync(workspaces)) ?? []).map(kill))
}

export async function clearDirectory(directory: string): Promise<void> {
  await killProcessesIn(directory)
  await removeTree(toBytes(directory))
}

/** Clears the directories beside `own` whose workers died together with their watchdogs, as in a power cut. */
export async function clearAbandoned(own: string): Promise<void> {
  for (const name of readdirSync(dirname(own))) {
    const directory = join(dirname(own), name)
    const file = join(pawlHomeIn(directory), 'run/daemon.lock')
    const stats = tolerate([...VANISHED, 'EACCES'], () => statSync(file))
    if (directory === own || !stats || Date.now() - stats.mtimeMs < LOCKING_MS) continue
    const lock = tolerate(VANISHED, () => openSync(file, 'r+'))
    if (lock === undefined) continue
    try {
      if (tryLock(lock)) await clearDirectory(directory)
    } finally {
      closeSync(lock)
    }
  }
}
