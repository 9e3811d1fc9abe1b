// The kernel's quotas for each user, as of inotify watches and namespaces. Every user namespace has its own, and what is
// used in one also counts in those around it.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { readText } from './processes/processes.ts'

const QUOTAS = '/proc/sys/user'

/** A fraction of each quota that this process has, by its name. */
export function shareOfQuotas(fraction: number): Record<string, number> {
  const share = (name: string): number => {
    // In a container, the quotas of its own user namespace are usually endless. Those for inotify show the host's too.
    const files = [`${QUOTAS}/${name}`, `/proc/sys/fs/inotify/${name.replace('inotify', 'user')}`]
    return Math.ceil(fraction * Math.min(...files.map((file) => Number(readText(file) ?? Infinity))))
  }
  const names = readdirSync(QUOTAS).filter((name) => /_inotify_|_namespaces$/.test(name))
  return Object.fromEntries(names.map((name) => [name, share(name)]))
}

/** Sets quotas of this process's user namespace. Does nothing in the host's, where they would hold for the whole machine. */
export function lowerQuotas(quotas: Record<string, number>): void {
  if (readFileSync('/proc/self/uid_map', 'latin1').includes('4294967295')) return
  for (const [name, most] of Object.entries(quotas)) writeFileSync(`${QUOTAS}/${name}`, String(most))
}
