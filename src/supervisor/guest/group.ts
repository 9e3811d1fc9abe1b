// The control group of a guest's commands. Its freezer, unlike a signal, goes unnoticed by shells and debuggers.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { mountFilesystem } from '../../linux/mounts/mounts.ts'
import { KiB, MiB } from '../../model/units.ts'
import { GUEST } from '../../protocol/guest.ts'
import type { FreezeMethod } from '../freezer.ts'
import type { ProcessTable } from '../process-table.ts'

const GROUP = `${GUEST.groups}/commands`
/** Memory that commands may not use, out of what is free at the start, so that the supervisor can always report. */
const SPARED_BYTES = 64 * MiB

export const MEMBERS = `${GROUP}/cgroup.procs`

export function makeGroup(): void {
  mkdirSync(GUEST.groups)
  mountFilesystem('cgroup2', GUEST.groups, '')
  writeFileSync(`${GUEST.groups}/cgroup.subtree_control`, '+memory +cpu')
  mkdirSync(GROUP)
  const available = KiB * numberIn('/proc/meminfo', /^MemAvailable: +(\d+)/m)
  writeFileSync(`${GROUP}/memory.max`, String(available - SPARED_BYTES))
}

export function freezeByGroup(processTable: ProcessTable): FreezeMethod {
  return {
    stop() {
      writeFileSync(`${GROUP}/cgroup.freeze`, '1')
      return processTable.untilAtRest()
    },
    resume: () => writeFileSync(`${GROUP}/cgroup.freeze`, '0'),
  }
}

/** How many processes the kernel has ended for want of memory. */
export function killedForMemory(): number {
  return numberIn(`${GROUP}/memory.events`, /^oom_kill (\d+)/m)
}

function numberIn(file: string, pattern: RegExp): number {
  return Number(pattern.exec(readFileSync(file, 'latin1'))?.[1])
}
