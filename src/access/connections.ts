// Decides whether a workspace may open a connection.

import { isIP } from 'node:net'
import { connectTunnel, ownEndpoints, resolveHost } from '../egress/index.ts'
import { hasTcpListener } from '../linux/socket-table.ts'
import { child, readable, toText } from '../model/paths.ts'
import {
  canonicalHost,
  decideHost,
  type Endpoint,
  formatEndpoint,
  type HostDecision,
  hostMatch,
  hostRuleAt,
  LOCALHOST,
  parseHost,
  WEB_PORTS,
} from '../policy/hosts.ts'
import type { Policy } from '../policy/policy.ts'
import type { Asker, Destination, Refusal, SupervisorEvents } from '../protocol/supervisor.ts'
import type { Project } from '../sources/index.ts'
import { commonDirOf } from '../tree/git/directory.ts'
import { pathOf } from '../tree/layout.ts'
import type { Origin, Questions, WorkingCopy, Workspace } from '../workspace/index.ts'
import { renewalOf } from './agents/private-files.ts'
import { reopen } from './agents/sealed.ts'

export const SSH_AGENT = 'ssh-agent'

type Dial = SupervisorEvents['dial']

/** Returns the host environment that a step came from. A step from an earlier daemon gets this daemon's instead. */
export function originOf({ log, agentState }: Workspace, workingCopy: WorkingCopy | undefined, tag: number): Origin {
  const known = workingCopy?.steps.origins.get(tag)
  if (known) return known
  const session = agentState.sessions?.[log.started(tag)?.session ?? '']
  return { env: { ...process.env, SSH_AUTH_SOCK: undefined }, provider: session?.isOwners && session.provider }
}

/** The servers that the user's own settings name: mirrors, proxies and Git remotes. */
export function ownEndpointsOf({ layout, rulebook }: Project, origin: Origin): Endpoint[] {
  origin.own ??= ownEndpoints(
    origin.env,
    toText(rulebook.places.home),
    toText(pathOf(layout, child(commonDirOf(layout.gitDir), 'config'))),
  )
  return origin.own
}

interface HostJudge {
  /** Whether the name is denied, or must be asked about, before it is looked up. */
  beforeLookup: 'deny' | 'ask' | undefined
  /** Judges the connection by the latest rules. */
  decide(address: string | undefined): HostDecision
}

export function judgeOf(
  project: Project,
  workspace: number | undefined,
  endpoint: Endpoint,
  origin: Origin,
): HostJudge {
  const { rulebook } = project
  const needed = (origin.provider ?? []).map((subject) => ({
    subject,
    rule: 'allow' as const,
    source: "the agent's provider",
  }))
  const inForce = (): Policy => {
    const written = rulebook.policyFor(workspace)
    return needed.length > 0 ? { ...written, hosts: [...needed, ...written.hosts] } : written
  }
  const policy = inForce()
  const named = [...policy.secrets.flatMap(({ hosts }) => hosts), ...(origin.provider ?? [])].flatMap(
    (each) => parseHost(each) ?? [],
  )
  const own = [
    ...ownEndpointsOf(project, origin),
    ...named.flatMap(({ host: name, port }) => (port ? { host: name, port } : [])),
  ]
  const opensAddress = policy.hosts.some(({ rule, subject }) => {
    const { host = '', port = endpoint.port } = parseHost(subject) ?? {}
    return rule !== 'deny' && (isIP(host) || host === LOCALHOST) && port === endpoint.port
  })
  const { verdict } = decideHost(policy, endpoint, undefined, own)
  const isDenied = verdict === 'deny' && (!opensAddress || hostRuleAt(policy.hosts, endpoint)?.rule === 'deny')
  // While the web is open, any name may be looked up, so nothing is gained by asking first.
  const asksFirst = policy.networkDefault?.rule === 'ask' && !isIP(endpoint.host) && endpoint.host !== LOCALHOST
  return {
    beforeLookup: isDenied ? 'deny' : verdict === 'ask' && asksFirst ? 'ask' : undefined,
    decide: (address) => decideHost(inForce(), endpoint, address, own),
  }
}

type Admission = { endpoint: Endpoint; judged: Endpoint; addresses: string[] } | { endpoint: string; refusal: Refusal }

/** Judges a connection to `request.host`, and asks if the rules say so. */
async function admit(
  workspace: Workspace,
  origin: Origin,
  questions: Questions,
  request: Asker & Destination,
  signal: AbortSignal,
): Promise<Admission> {
  const { tag, exe, port } = request
  const endpoint = { host: canonicalHost(request.host), port }
  const { beforeLookup, decide } = judgeOf(workspace.project, workspace.id, endpoint, origin)
  const ask = (about: Endpoint, address: string | undefined): Promise<boolean> => {
    const [host, name] = [formatEndpoint(about), about.host === endpoint.host ? undefined : endpoint.host]
    const accessRequest = { step: tag, op: 'connect' as const, paths: [], host, name, exe: readable(exe) }
    return questions.ask(workspace, { accessRequest, burst: host, verdict: () => decide(address).verdict, signal })
  }
  // A DNS lookup can carry data to whoever serves the name, so a name that is denied is not looked up.
  if (beforeLookup === 'ask' && !(await ask(endpoint, undefined)))
    return { endpoint: formatEndpoint(endpoint), refusal: 'denied' }
  const addresses = beforeLookup === 'deny' ? [] : await resolveHost(request.host, request.address)
  const { verdict, judged } = decide(addresses[0])
  // A command that polls for its own server on localhost is not trying to reach the host, so nothing is asked or
  // denied.
  const isOwnForward = workspace.forwards.list().some(({ hostPort }) => hostPort === port)
  if (verdict !== 'allow' && judged.host === LOCALHOST && (isOwnForward || !hasTcpListener(port)))
    return { endpoint: formatEndpoint(endpoint), refusal: 'refused' }

  // An answer about the name does not cover a private address that the name turns out to have.
  const isAnswered = beforeLookup === 'ask' && judged.host === endpoint.host
  if (verdict === 'deny' || (verdict === 'ask' && !isAnswered && !(await ask(judged, addresses[0]))))
    return { endpoint: formatEndpoint(judged), refusal: 'denied' }
  return { endpoint, judged, addresses }
}

/** The hosts that a program may mean, with the likeliest first. */
function hostsMeant({ policy }: Workspace, { host, port, address, aliases = [], isSecondHand }: Destination): string[] {
  // A rule for an address is for programs that use the address, whatever names others have looked up.
  const rule = address && isSecondHand && hostRuleAt(policy.hosts, { host: canonicalHost(address), port })
  return rule && !rule.subject.startsWith('*') ? [address] : [host, ...aliases]
}

export async function dial(
  workspace: Workspace,
  workingCopy: WorkingCopy,
  questions: Questions,
  request: Parameters<Dial>[0],
  signal: AbortSignal,
): Promise<ReturnType<Dial>> {
  const { id, tag } = request
  const origin = originOf(workspace, workingCopy, tag)
  const [likeliest = request.host, ...others] = hostsMeant(workspace, request)
  const admitted = await admit(workspace, origin, questions, { ...request, host: likeliest }, signal)
  if ('refusal' in admitted) return admitted
  const { endpoint, judged, addresses } = admitted
  // Names on one address must not lend each other their rules. A private address is judged as itself, whatever its name.
  for (const host of others) {
    const { decide } = judgeOf(workspace.project, workspace.id, { ...endpoint, host }, origin)
    const own = decide(addresses[0])
    if (own.verdict === 'allow' || (own.verdict === 'ask' && own.judged.host === judged.host)) continue
    const other = await admit(workspace, origin, questions, { ...request, host }, signal)
    if ('refusal' in other) return other
  }
  const session = workspace.agentState.sessions?.[workspace.log.started(tag)?.session ?? '']
  const lease = origin.lease ?? (session && (await reopen(workspace, workingCopy, session)))
  const run = workingCopy.steps.runOf(tag)
  const isWorthANotice = isSpeciallyAllowed(origin, endpoint, judged)
  const tunnel = workingCopy.tunnels.open(id, undefined, () => {
    workingCopy.steps.noteDataSent(tag)
    if (isWorthANotice) run?.noteSentTo(formatEndpoint(endpoint))
  })
  const refusal = await connectTunnel(tunnel, {
    endpoint,
    addresses,
    env: origin.env,
    secrets: workspace.secrets,
    lease,
    renewal: lease && session && renewalOf(session),
    onProxyFailure: (why) => {
      run?.noteTrouble(`the host's proxy did not connect: ${why}`)
    },
  })
  return { endpoint: formatEndpoint(endpoint), refusal }
}

/** Whether an endpoint is open only by a rule or an answer, as a database is, and is not part of routine work. */
function isSpeciallyAllowed({ own = [], provider = [] }: Origin, endpoint: Endpoint, judged: Endpoint): boolean {
  const isRoutine =
    own.some(({ host, port }) => host === endpoint.host && port === endpoint.port) ||
    provider.some((pattern) => hostMatch(pattern, endpoint) >= 0)
  return !isRoutine && (judged.host === LOCALHOST || !WEB_PORTS.includes(endpoint.port))
}
