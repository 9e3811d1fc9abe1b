// Applies a workspace's network rules to a name and to the addresses that it has.

import { isIP } from 'node:net'
import { devNull, networkInterfaces } from 'node:os'
import { isCommonRegistry, mirrorEndpoints, ownEndpoints, resolveHost } from '../egress/index.ts'
import { hasTcpListener } from '../linux/socket-table.ts'
import { isCustomer } from '../model/names.ts'
import { child, toText } from '../model/paths.ts'
import { leavesOpen, mayLeaveOpen } from '../policy/egress.ts'
import {
  canonicalHost,
  classOf,
  decideHost,
  type Endpoint,
  type HostDecision,
  hostMatch,
  hostRuleAt,
  LOCALHOST,
  parseHost,
  UNKNOWN_ADDRESS,
  WEB_PORTS,
} from '../policy/hosts.ts'
import type { Policy } from '../policy/policy.ts'
import type { Project } from '../sources/index.ts'
import { commonDirOf } from '../tree/git/directory.ts'
import { pathOf } from '../tree/layout.ts'
import type { Origin, Workspace } from '../workspace/index.ts'

/** No rule can name this port, so it stands for all those that none names. */
const OTHER_PORT = 0
const ASK_FOR_LOGIN = { subject: 'default', rule: 'ask', source: 'a login that was made in a workspace' } as const

/** The servers that the user's own settings name: mirrors, proxies and Git remotes. A customer gets only the mirrors. */
function ownEndpointsOf({ layout, rulebook, source, tenant }: Project, origin: Origin): Endpoint[] {
  if (isCustomer(tenant)) origin.own ??= mirrorEndpoints(origin.env)
  origin.own ??= ownEndpoints(
    origin.env,
    toText(rulebook.places.home),
    source.directory ? toText(pathOf(layout, child(commonDirOf(layout.gitDir), 'config'))) : devNull,
  )
  return origin.own
}

export interface Resolved {
  /** The addresses to connect to. */
  addresses: string[]
  /** The address to judge by. It is absent if the name alone decides. */
  address?: string | undefined
  /** Whether only those addresses may be reached, even through a proxy. */
  isPinned?: boolean
}

interface HostJudge {
  /** Whether the name is denied, or must be asked about, before it is looked up. */
  beforeLookup: 'deny' | 'ask' | undefined
  /** Whether the connection is allowed, unless the name's address rules that out. */
  isAllowedByName: boolean
  /** Looks the name up, as the program spelled it. `chosen` is the address that the program connected to. */
  resolve(name: string, chosen?: string): Promise<Resolved>
  /** Judges the connection by the latest rules. */
  decide(address: string | undefined): HostDecision
}

export function judgeOf(
  project: Project,
  workspace: Pick<Workspace, 'id' | 'config'> | undefined,
  endpoint: Endpoint,
  origin: Origin,
): HostJudge {
  const { rulebook } = project
  const needed = (origin.provider ?? []).map((subject) => ({
    subject,
    rule: 'allow' as const,
    source: "the agent's provider",
  }))
  const isUnconfirmed = origin.unconfirmed?.some((pattern) => hostMatch(pattern, endpoint) >= 0)
  const inForce = (): Policy => {
    const written = rulebook.policyFor(workspace?.id)
    const opened = needed.length > 0 ? { ...written, hosts: [...needed, ...written.hosts] } : written
    return isUnconfirmed && written.networkDefault?.rule === 'deny'
      ? { ...opened, networkDefault: ASK_FOR_LOGIN }
      : opened
  }
  const policy = inForce()
  const named = [...policy.secrets.flatMap(({ hosts }) => hosts), ...(origin.provider ?? [])].flatMap(
    (each) => parseHost(each) ?? [],
  )
  const own = [
    ...ownEndpointsOf(project, origin),
    ...named.flatMap(({ host: name, port }) => (port ? { host: name, port } : [])),
  ]
  // The owner of any other name may point it at a private address.
  const isWellKnown =
    isCommonRegistry(endpoint.host) || own.some(({ host, port }) => host === endpoint.host && port === endpoint.port)
  const opensAddress = policy.hosts.some(({ rule, subject }) => {
    const { host = '', port = endpoint.port } = parseHost(subject) ?? {}
    return rule !== 'deny' && (isIP(host) || host === LOCALHOST) && port === endpoint.port
  })
  const { verdict } = decideHost(policy, endpoint, undefined, own)
  const isDenied = verdict === 'deny' && (!opensAddress || hostRuleAt(policy.hosts, endpoint)?.rule === 'deny')
  // While the web is open, any name may be looked up, so nothing is gained by asking first.
  const asksFirst = policy.networkDefault?.rule === 'ask' && !isIP(endpoint.host) && endpoint.host !== LOCALHOST
  const decide = (address: string | undefined): HostDecision => {
    if (!leavesOpen(workspace?.config.egress, endpoint.host, address))
      return { verdict: 'deny', judged: endpoint, source: "the sandbox's network options" }
    const decision = decideHost(inForce(), endpoint, address, own)
    return isCustomer(project.tenant) && isClosedToCustomers(decision, address ?? endpoint.host)
      ? { ...decision, verdict: 'deny', source: "the server's own network" }
      : decision
  }
  const mayBeOpen = mayLeaveOpen(workspace?.config.egress, endpoint.host)
  /** Whether the connection is allowed wherever the name leads. The host's loopback counts only if it has a server. */
  const opensEveryAddress = (): boolean => {
    const ruled = policy.hosts.flatMap(({ subject }) => parseHost(subject)?.host ?? []).filter((host) => isIP(host))
    const addresses = [...ruled, ...(hasTcpListener(endpoint.port) ? [LOCALHOST] : [])]
    return policy.networkDefault?.rule === 'allow' && addresses.every((each) => decide(each).verdict === 'allow')
  }
  return {
    beforeLookup: isDenied || !mayBeOpen ? 'deny' : verdict === 'ask' && asksFirst ? 'ask' : undefined,
    isAllowedByName: mayBeOpen && verdict === 'allow',
    decide,
    async resolve(name, chosen) {
      const { addresses, isFake } = await resolveHost(name, chosen)
      const [address] = addresses
      const isStrangers = isCustomer(project.tenant) && !isWellKnown
      if (!isFake) return { addresses, address, isPinned: isStrangers }
      const isJudgedByName =
        decide(undefined).verdict === 'allow' && !isStrangers && (isWellKnown || opensEveryAddress())
      return isJudgedByName ? { addresses } : { addresses, address: UNKNOWN_ADDRESS }
    },
  }
}

/**
 * A customer answers its own questions, so none may be about the host or its private network. A public address of the
 * host is open only on the web's ports, because a connection from here does not pass the firewall in front of it.
 */
function isClosedToCustomers({ verdict, judged: { port } }: HostDecision, address: string): boolean {
  if (address === UNKNOWN_ADDRESS) return true
  if (address === LOCALHOST || (isIP(address) && classOf(address) !== 'public')) return verdict === 'ask'
  if (!isIP(address) || WEB_PORTS.includes(port)) return false
  const interfaces = Object.values(networkInterfaces()).flatMap((each) => each ?? [])
  return interfaces.some((each) => canonicalHost(each.address) === canonicalHost(address))
}

/** Whether the rules allow a name on any port. `address` is what it resolves to, once that is known. */
export function isAllowedOnAnyPort(workspace: Workspace, origin: Origin, host: string, address?: string): boolean {
  return portsToTry(workspace, origin).some((port) => {
    const { isAllowedByName, decide } = judgeOf(workspace.project, workspace, { host, port }, origin)
    return address === undefined ? isAllowedByName : decide(address).verdict === 'allow'
  })
}

/**
 * Whether a name must seem not to exist. A workspace that is kept apart from the host must not be able to map the host's
 * network, so this holds for each name with a private address that no rule opens.
 */
export function isHiddenName(workspace: Workspace, origin: Origin, host: string, address: string | undefined): boolean {
  if (workspace.project.source.hostAccess || isIP(host) || host === LOCALHOST || !address || !isIP(address))
    return false
  return classOf(address) !== 'public' && !isAllowedOnAnyPort(workspace, origin, host, address)
}

/** One port for each way in which the rules can treat a name. */
export function portsToTry({ policy, project }: Workspace, origin: Origin): number[] {
  const subjects = [
    ...policy.hosts.map(({ subject }) => subject),
    ...policy.secrets.flatMap(({ hosts }) => hosts),
    ...(origin.provider ?? []),
  ]
  const named = [...subjects.map(parseHost), ...ownEndpointsOf(project, origin)].flatMap((each) => each?.port ?? [])
  return [...new Set([...WEB_PORTS, OTHER_PORT, ...named])]
}
