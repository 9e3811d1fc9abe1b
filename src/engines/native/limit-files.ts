// Writes a limit into a control group, in either version.
import { existsSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { errnoOf, PawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import type { Controller } from './cgroup-parents.ts'

const PERIOD_US = 100_000

/** Where a group for some controller is made. */
export interface Place {
  parent: string
  version: 1 | 2
}

export type Places = Partial<Record<Controller, Place>>

/**
 * The control files to write for a limit, with their values. The first holds the limit. The second, for memory, keeps
 * the excess from merely moving to swap.
 */
export function limitFiles(controller: Controller, version: 1 | 2, amount: number | undefined): [string, string][] {
  const value = amount && (controller === 'cpu' ? Math.round(amount * PERIOD_US) : amount)
  if (controller === 'pids') return [['pids.max', `${value ?? 'max'}`]]
  if (controller === 'cpu')
    return [version === 1 ? ['cpu.cfs_quota_us', `${value ?? -1}`] : ['cpu.max', `${value ?? 'max'} ${PERIOD_US}`]]
  if (version === 1)
    return [
      ['memory.limit_in_bytes', `${value ?? -1}`],
      ['memory.swappiness', value ? '0' : '60'],
    ]
  return [
    ['memory.max', `${value ?? 'max'}`],
    ['memory.swap.max', value ? '0' : 'max'],
  ]
}

/** Returns false if the group lacks the controller. */
export function setLimit(group: string, files: [string, string][], whose = 'the workspace'): boolean {
  const present = files.filter(([name]) => existsSync(join(group, name)))
  if (present[0] !== files[0]) return false
  try {
    for (const [name, value] of present) writeFileSync(join(group, name), value)
    return true
  } catch (cause) {
    const why = errnoOf(cause) === 'EBUSY' ? 'its processes use more than that already' : (cause as Error).message
    throw new PawlError('refused', `cannot limit ${whose}: ${why}`, {
      hint: prose`choose another limit, or end its processes with ${cli`stop`}`,
      cause,
    })
  }
}
