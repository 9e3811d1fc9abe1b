// Decides what a workspace is told about a name. A query can carry data to whoever serves the name, so only a name that
// the rules allow is looked up.
import { isIP } from 'node:net'
import { setTimeout } from 'node:timers/promises'
import { fakeAmong, lookUpOnHost, proxyFor } from '../egress/index.ts'
import { canonicalHost, classOf, hostRuleAt, WEB_PORTS } from '../policy/hosts.ts'
import { PIPED } from '../protocol/effects.ts'
import type { Lookup, SupervisorEvents } from '../protocol/supervisor.ts'
import type { Origin, WorkingCopy, Workspace } from '../workspace/index.ts'
import { originOf } from './environment/origin.ts'
import { isAllowedOnAnyPort, isHiddenName, portsToTry } from './host-judge.ts'

const WITHHELD: Lookup = { outcome: 'withheld' }
/** Behind a proxy the host's DNS may never answer, and the program's resolver gives up after a few seconds. */
const PROXY_PATIENCE_MS = 3000
/** The workspace's own stand-ins lie here. */
const RESERVED = /^198\.1[89]\./

export async function lookUpName(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  { name, type, ...asker }: Parameters<SupervisorEvents['lookUp']>[0],
): Promise<Lookup> {
  const host = canonicalHost(name)
  if (isIP(host) || !/^[\w-]+(\.[\w-]+)*$/.test(host)) return WITHHELD
  const origin = originOf(workspace, workingCopy, asker.tag)
  const isAllowed = (address?: string): boolean => isAllowedOnAnyPort(workspace, origin, host, address)
  if (!isAllowed()) return WITHHELD

  const wantsAddress = type === 'A' || type === 'AAAA'
  if (!wantsAddress && !mayReadRecords(workspace, origin, host)) return WITHHELD
  const mayBeProxied = wantsAddress && hasProxy(origin, host)
  const lookup = lookUpOnHost(host, type)
  const onHost = await (mayBeProxied ? Promise.race([lookup, setTimeout(PROXY_PATIENCE_MS, WITHHELD)]) : lookup)
  const { captures } = workingCopy
  // A proxy's fake address may equal one of the workspace's stand-ins, so the name gets a stand-in of its own.
  if (onHost.outcome === 'addresses' && (await fakeAmong(onHost.addresses))) {
    captures.noteEffect(asker, 'resolve', host, 'ok')
    return WITHHELD
  }
  // An empty answer, unlike "no such name", tells that the name has records of another type.
  const isHidden =
    onHost.outcome === 'addresses'
      ? isHiddenName(workspace, origin, host, onHost.addresses[0])
      : onHost.outcome === 'records' && !mayReadRecords(workspace, origin, host)
  const found: Lookup = isHidden ? { outcome: 'missing' } : onHost
  const hasRecords = found.outcome === 'records' && found.records.length > 0
  captures.noteEffect(asker, 'resolve', host, hasRecords || found.outcome === 'addresses' ? 'ok' : 'missing')
  if (hasRecords) {
    captures.noteEffect(asker, 'records', host, 'ok')
    // The tracer does not see where this program prints, so any other program of the step may get the text.
    captures.noteEffect(asker, 'output', PIPED, 'ok')
  }
  if (found.outcome === 'addresses') {
    // An address that the rules keep closed is not told. Nor is one that would mean the workspace itself in there.
    const told = found.addresses.filter(
      (address) => classOf(address) !== 'loopback' && !RESERVED.test(canonicalHost(address)) && isAllowed(address),
    )
    // A name counts as its first address, so that one decides.
    return told[0] === found.addresses[0] ? { outcome: 'addresses', addresses: told } : WITHHELD
  }
  // The proxy may know a name that the host does not.
  return mayBeProxied ? WITHHELD : found
}

/**
 * The host's DNS servers may also describe its private network, and nothing tells such a record from a public one. So
 * the open web is not enough for a workspace that is kept apart from the host: a rule must allow the name.
 */
function mayReadRecords(workspace: Workspace, origin: Origin, host: string): boolean {
  const { project, policy } = workspace
  if (project.source.hostAccess || policy.networkDefault?.rule === 'allow') return true
  return portsToTry(workspace, origin).some((port) => hostRuleAt(policy.hosts, { host, port })?.rule === 'allow')
}

function hasProxy({ env }: Origin, host: string): boolean {
  try {
    return WEB_PORTS.some((port) => proxyFor(env, { host, port }))
  } catch {
    // The proxy's URL is malformed, so no connection can go through it.
    return false
  }
}
