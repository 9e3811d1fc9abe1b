// Decides which network rule applies to a connection.
import { BlockList, isIP } from 'node:net'
import { domainToASCII } from 'node:url'
import type { Verdict } from '../model/rules.ts'
import type { Policy, Setting } from './policy.ts'

export interface Endpoint {
  /** A name in lower case, or an address. */
  host: string
  port: number
}

export type AddressClass = 'loopback' | 'private' | 'link-local' | 'public'

export const LOCALHOST = 'localhost'
/** Stands for an address that a proxy keeps to itself, and that may be private. */
export const UNKNOWN_ADDRESS = 'unknown'
export const WEB_PORTS = [80, 443]
const STRICTNESS: Verdict[] = ['allow', 'ask', 'deny']
const RANGES: [AddressClass, string][] = [
  ['loopback', '127.0.0.0/8 0.0.0.0/8 ::/127'],
  ['link-local', '169.254.0.0/16 fe80::/10'],
  // Includes shared, reserved and multicast ranges, and the prefixes through which IPv6 reaches private IPv4.
  [
    'private',
    '10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16 198.18.0.0/15 224.0.0.0/3 fc00::/7 fec0::/10 ff00::/8 ::/96 64:ff9b:1::/48',
  ],
]
const classes = RANGES.map(([name, text]) => {
  const ranges = text.split(' ')
  const translated = ranges.flatMap((range) => {
    const [address = '', bits] = range.split('/')
    return isIP(address) === 4 ? `64:ff9b::${address}/${96 + Number(bits)}` : []
  })
  return { name, includes: inRanges([...ranges, ...translated]) }
})

function familyOf(address: string): 'ipv4' | 'ipv6' {
  return isIP(address) === 6 ? 'ipv6' : 'ipv4'
}

/** The length of an IP address in bits. Undefined for any other text. */
export function bitsOf(address: string): number | undefined {
  return { 4: 32, 6: 128 }[isIP(address)]
}

/** Makes a test of whether an address is among these addresses and CIDR ranges. */
export function inRanges(ranges: string[]): (address: string) => boolean {
  const list = new BlockList()
  for (const [first = '', bits] of ranges.map((range) => range.split('/')))
    list.addSubnet(first, Number(bits ?? bitsOf(first)), familyOf(first))
  return (address) => list.check(address, familyOf(address))
}

export function classOf(address: string): AddressClass {
  return classes.find(({ includes }) => includes(address))?.name ?? 'public'
}

export function formatEndpoint({ host, port }: { host: string; port?: number | undefined }): string {
  return port === undefined ? host : `${host.includes(':') ? `[${host}]` : host}:${port}`
}

/** The canonical spelling of a host name or address. Every loopback address becomes `localhost`. */
export function canonicalHost(host: string): string {
  const bare = host.replace(/^\[(.*)\]$/, '$1')
  if (!isIP(bare)) return domainToASCII(bare.replace(/\.$/, ''))
  if (classOf(bare) === 'loopback') return LOCALHOST
  if (isIP(bare) === 4) return bare
  const short = new URL(`http://[${bare.replace(/%.*/, '')}]`).hostname.slice(1, -1)
  const [, high, low] = /^::ffff:(\w+):(\w+)$/.exec(short) ?? []
  return high && low ? [...Buffer.from(high.padStart(4, '0') + low.padStart(4, '0'), 'hex')].join('.') : short
}

/** Parses `NAME`, `*.NAME`, `*` or an address, with or without `:PORT`. Returns undefined for anything else. */
export function parseHost(text: string): { host: string; port?: number | undefined } | undefined {
  const [, name = '', digits] = isIP(text) ? ['', text] : (/^(\[.+\]|[^:]+)(?::(\d{1,5}))?$/.exec(text) ?? [])
  const port = digits === undefined ? undefined : Number(digits)
  if (port !== undefined && (port < 1 || port > 65_535)) return undefined
  if (name === '*') return { host: name, port }
  const wild = name.startsWith('*.') ? '*.' : ''
  const host = /[/@#?\\]/.test(name) ? '' : canonicalHost(name.slice(wild.length))
  return (isIP(host) && !wild) || /^[\w-]+(\.[\w-]+)*$/.test(host) ? { host: wild + host, port } : undefined
}

/**
 * Scores how specifically a rule's subject matches an endpoint, or returns -1 if it does not. A wildcard never matches
 * an address that is not public.
 */
export function hostMatch(subject: string, { host, port }: Endpoint): number {
  const pattern = parseHost(subject)
  if (!pattern || (pattern.port !== undefined && pattern.port !== port)) return -1
  const exact = pattern.host === host
  if (!exact && !(pattern.host.startsWith('*') && host.endsWith(pattern.host.slice(1)) && !isLocal(host))) return -1
  return 2 * (exact ? 1000 : pattern.host.length) + Number(pattern.port !== undefined)
}

function isLocal(host: string): boolean {
  return host === LOCALHOST || (isIP(host) > 0 && classOf(host) !== 'public')
}

export function hostRuleAt(rules: Setting<Verdict>[], endpoint: Endpoint): Setting<Verdict> | undefined {
  let best: { rule: Setting<Verdict>; weight: number } | undefined
  for (const rule of rules) {
    const weight = hostMatch(rule.subject, endpoint)
    if (weight >= (best?.weight ?? 0)) best = { rule, weight }
  }
  return best?.rule
}

export interface HostDecision {
  verdict: Verdict
  /** The endpoint that the verdict is about: the name, or its address. A rule must name it to change the verdict. */
  judged: Endpoint
  source: string
}

type Network = Pick<Policy, 'hosts' | 'networkDefault'>

/**
 * Decides whether a connection is allowed. `address` is what the name resolves to, if it does. `own` lists the user's
 * mirrors, proxies and Git remotes. A name with `UNKNOWN_ADDRESS` is opened by a rule for it, but not by `*` or a
 * default.
 */
export function decideHost(
  policy: Network,
  endpoint: Endpoint,
  address: string | undefined,
  own: Endpoint[],
): HostDecision {
  const isUnknown = address === UNKNOWN_ADDRESS
  const resolved = isUnknown ? endpoint : { host: canonicalHost(address ?? endpoint.host), port: endpoint.port }
  const [byName, byAddress] = [endpoint, resolved].map((each) => hostRuleAt(policy.hosts, each))
  const local = isLocal(resolved.host)
  const ruled = (rule: Setting<Verdict>, judged: Endpoint): HostDecision => ({
    verdict: rule.rule,
    judged,
    source: rule.source,
  })
  if (byName?.rule === 'deny') return ruled(byName, endpoint)
  if (byAddress && (local || (byAddress.rule === 'deny' && !byAddress.subject.startsWith('*'))))
    return ruled(byAddress, resolved)
  const isTooBroad = isUnknown && byName?.rule === 'allow' && parseHost(byName.subject)?.host === '*'
  if (byName && !local && !isTooBroad) return ruled(byName, endpoint)

  const { rule: fallback = 'web', source = 'default' } = policy.networkDefault ?? {}
  const isOwn = own.some(({ host, port }) => host === endpoint.host && port === endpoint.port)
  if (isOwn && byName?.rule !== 'ask' && (byName || fallback === 'web' || fallback === 'allow'))
    return { verdict: 'allow', judged: endpoint, source: 'your mirror, proxy or Git remote' }
  const judged = local ? resolved : endpoint
  if (fallback === 'ask' || fallback === 'deny') return { verdict: fallback, judged, source }
  // Even with the default `allow`, only a rule that names the host's loopback opens it.
  const open = fallback === 'allow' ? resolved.host !== LOCALHOST : !local && WEB_PORTS.includes(endpoint.port)
  return { verdict: open && !isUnknown ? 'allow' : 'ask', judged, source }
}

/** Whether adding a rule could let through a connection that `policy` does not. Returns true when in doubt. */
export function couldLoosenHost(policy: Network, { subject, rule }: Setting<Verdict>): boolean {
  if (rule === 'deny' || policy.hosts.findLast((other) => other.subject === subject)?.rule === rule) return false
  return (
    rule === 'allow' || policy.networkDefault?.rule === 'deny' || policy.hosts.some((other) => other.rule === 'deny')
  )
}

export function isLooserVerdict(verdict: Verdict, than: Verdict): boolean {
  return STRICTNESS.indexOf(verdict) < STRICTNESS.indexOf(than)
}
