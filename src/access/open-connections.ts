// Closes the connections that a changed policy no longer allows.
import type { Duplex } from 'node:stream'
import type { Verdict } from '../model/rules.ts'
import { isLooserVerdict } from '../policy/hosts.ts'
import type { WorkingCopy } from '../workspace/index.ts'

const checks = new WeakMap<WorkingCopy, Set<() => void>>()

/** `judge` gives the verdict of the latest rules on the connection. */
export function noteConnection(workingCopy: WorkingCopy, tunnel: Duplex, judge: () => Verdict): void {
  const [all, first] = [checks.get(workingCopy) ?? new Set<() => void>(), judge()]
  const check = (): void => void (isLooserVerdict(first, judge()) && tunnel.destroy())
  checks.set(workingCopy, all.add(check))
  tunnel.once('close', () => all.delete(check))
}

export function cutDeniedConnections(workingCopy: WorkingCopy): void {
  for (const check of checks.get(workingCopy) ?? []) check()
}
