import { expect } from 'vitest'
import { isRoot } from './playground.ts'

/** Runs a script with mounts of its own. The daemon that it starts is in there too. */
export function withOwnMounts(box, mounts, script) {
  const enter = isRoot ? ['-m'] : ['-cm', '--keep-caps']
  const drop = isRoot ? '' : 'setpriv --inh-caps=-all --ambient-caps=-all'
  const result = box.exec('unshare', [
    ...enter,
    'sh',
    '-ec',
    `${mounts}; exec ${drop} sh -ec "$0"`,
    `trap 'pawl daemon stop' EXIT; ${script}`,
  ])
  expect(result.status, result.stdout + result.stderr).toBe(0)
  return result
}
