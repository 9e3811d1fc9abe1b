// Finds the 9p mounts that hide edits made on their other side. With `cache=loose` or `cache=fscache`, Linux answers from
// its cache even when it is asked for fresh attributes.
import { readFileSync } from 'node:fs'
import { cli, type Prose, prose } from '../../model/hints.ts'
import { type BytePath, innermost, readable } from '../../model/paths.ts'
import { type Mount, readMounts } from './table.ts'

/** The kernel's `CACHE_META` and `CACHE_LOOSE`. */
const CACHES_ATTRIBUTES = 0b1010

/** What is wrong with a mount, and what to do about it. */
export interface LooseCache {
  detail: string
  remedy: Prose
}

/** Describes a writable mount that hides edits: one that holds any of `paths`, or without them any at all. */
export function findLooseCache(paths?: BytePath[]): LooseCache | undefined {
  // Every command asks, and few machines have 9p.
  if (!readFileSync('/proc/self/mountinfo', 'latin1').includes(' - 9p ')) return undefined
  const mounts = readMounts()
  const isUsed = (mount: Mount): boolean =>
    paths?.some((path) => innermost(mounts, (each) => each.path, path) === mount) ?? true
  const found = mounts.find(
    (mount) => mount.type === '9p' && !mount.readOnly && mount.options.some(isLoose) && isUsed(mount),
  )
  if (!found) return undefined
  return {
    detail: `${readable(found.path)} is a 9p mount with \`cache=loose\` or \`cache=fscache\`, which hides edits made outside this machine`,
    remedy: prose`run ${cli`daemon stop`}, unmount it, and mount it with \`cache=mmap\` (in Lima, set the mount's \`9p.cache\` to \`mmap\`)`,
  }
}

/** Older kernels show the cache's mode by its name, with or without `cache=`, and newer ones as bits in hexadecimal. */
function isLoose(option: string): boolean {
  const bits = /^cache=((?:0x)?[\da-f]+)$/.exec(option)?.[1]
  return bits ? (Number.parseInt(bits, 16) & CACHES_ATTRIBUTES) !== 0 : /^(cache=)?(loose|fscache)$/.test(option)
}
