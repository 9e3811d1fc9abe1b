// Reads what a workspace's processes use: from its control groups where it has them, and otherwise from /proc.
import { statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { bootId } from '../../linux/boot-id.ts'
import { cpuMsOf, descendantsOf, readText } from '../../linux/processes/processes.ts'
import type { BytePath } from '../../model/paths.ts'
import { KiB } from '../../model/units.ts'
import type { Reading, Strain } from '../engine.ts'
import { groupsOf } from './cgroups.ts'

export type Groups = ReturnType<typeof groupsOf>

/** Reads those parts that the groups count. */
export function measureGroups(groups: Groups): Partial<Reading> {
  const timed = groups.cpuacct ?? Object.values(groups).find(({ version }) => version === 2)
  const reading: Partial<Reading> = {}
  if (groups.memory)
    reading.memory = sumOf(
      join(groups.memory.path, 'memory.stat'),
      groups.memory.version === 1 ? 'rss|shmem' : 'anon|shmem',
    )
  if (timed) {
    reading.counter = `${bootId()} group ${statSync(timed.path).ino}`
    reading.cpuMs =
      timed.version === 1
        ? Number(readText(join(timed.path, 'cpuacct.usage')) ?? 0) / 1e6
        : sumOf(join(timed.path, 'cpu.stat'), 'usage_usec') / 1e3
  }
  return reading
}

export function measureProcesses(directory: BytePath, supervisor: number): Reading {
  const counted = measureGroups(groupsOf(directory))
  const isComplete = counted.counter && counted.memory !== undefined
  const processes = isComplete ? [] : descendantsOf(supervisor).map((pid) => `/proc/${pid}`)
  const memory =
    counted.memory ?? processes.reduce((sum, each) => sum + sumOf(`${each}/status`, 'RssAnon:|RssShmem:') * KiB, 0)
  if (counted.counter) return { counter: counted.counter, cpuMs: counted.cpuMs ?? 0, memory }
  // Parents are read before their children, so a child that is reaped meanwhile is never counted twice.
  const cpuMs = processes.reduce((sum, each) => sum + cpuMsOf(each), cpuMsOf(`/proc/${supervisor}`, 'children'))
  return { counter: `${bootId()} process ${supervisor}`, cpuMs, memory }
}

export function strainOn(directory: BytePath): Strain {
  return strainIn(groupsOf(directory))
}

export function strainIn({ memory, pids }: Groups): Strain {
  const events = memory && join(memory.path, memory.version === 1 ? 'memory.oom_control' : 'memory.events')
  const tenant = pids && dirname(pids.path)
  // Since Linux 6.11, version 2 counts a refused fork in the group whose limit refused it.
  const forks = pids && tenant ? [join(pids.path, 'pids.events'), join(tenant, 'pids.events.local')] : []
  return {
    memoryKills: events ? sumOf(events, 'oom_kill') : 0,
    refusedForks: forks.reduce((sum, file) => sum + sumOf(file, 'max'), 0),
    tenantProcesses: Number((tenant && readText(join(tenant, 'pids.current'))) ?? 0),
  }
}

/** Adds up some values in a file with a name and a number on each line. `names` is a regular expression. */
function sumOf(file: string, names: string): number {
  const lines = readText(file)?.matchAll(new RegExp(`^(?:${names})\\s+(\\d+)`, 'gm')) ?? []
  return [...lines].reduce((sum, [, value]) => sum + Number(value), 0)
}
