// Narrows what a workspace's network rules allow, by lists in the style of a firewall. The lists can open nothing.
import { bitsOf, inRanges, parseHost } from './hosts.ts'

/** Denies every destination, IPv6 and names included. */
export const ALL_TRAFFIC = '0.0.0.0/0'

/** Both lists take addresses and CIDR ranges, and `allow` also `NAME`, `*.NAME` and `*`. `allow` wins over `deny`. */
export interface Egress {
  allow: string[]
  deny: string[]
}

const compiled = new WeakMap<string[], (address: string) => boolean>()

export function isRange(text: string): boolean {
  const [, address = '', bits = '0'] = /^([^/%]+)(?:\/(\d{1,3}))?$/.exec(text) ?? []
  return Number(bits) <= (bitsOf(address) ?? -1)
}

export function isNamePattern(text: string): boolean {
  const parsed = parseHost(text)
  return parsed !== undefined && parsed.port === undefined && !bitsOf(parsed.host) && !/^[\d.]+$/.test(text)
}

/** Whether the lists leave a host open. A host whose address is not known might be in any range that they deny. */
export function leavesOpen(egress: Egress | undefined, host: string, address: string | undefined): boolean {
  if (!egress?.deny.length || allowsName(egress, host)) return true
  const known = [address ?? '', host].find((each) => bitsOf(each))
  if (!known) return false
  return covers(egress.allow, known) || !(egress.deny.includes(ALL_TRAFFIC) || covers(egress.deny, known))
}

/** Whether the lists may leave a host open, depending on its address. If not, its name need not be looked up. */
export function mayLeaveOpen(egress: Egress | undefined, host: string): boolean {
  if (!egress?.deny.includes(ALL_TRAFFIC) || leavesOpen(egress, host, undefined)) return true
  return !bitsOf(host) && egress.allow.some(isRange)
}

function allowsName({ allow }: Egress, host: string): boolean {
  const matches = (pattern = ''): boolean =>
    pattern.startsWith('*') ? host.endsWith(pattern.slice(1)) : host === pattern
  return !bitsOf(host) && allow.some((each) => !isRange(each) && matches(parseHost(each)?.host))
}

function covers(entries: string[], address: string): boolean {
  const includes = compiled.get(entries) ?? inRanges(entries.filter(isRange))
  compiled.set(entries, includes)
  return includes(address)
}
