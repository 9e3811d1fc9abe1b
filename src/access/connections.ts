// Decides whether a workspace may open a connection.

import { connectTunnel, isClosedService } from '../egress/index.ts'
import { hasTcpListener } from '../linux/socket-table.ts'
import { isCustomer } from '../model/names.ts'
import { readable } from '../model/paths.ts'
import {
  canonicalHost,
  type Endpoint,
  formatEndpoint,
  hostMatch,
  hostRuleAt,
  LOCALHOST,
  UNKNOWN_ADDRESS,
  WEB_PORTS,
} from '../policy/hosts.ts'
import type { Asker, Destination, Refusal, SupervisorEvents } from '../protocol/supervisor.ts'
import type { Origin, Questions, WorkingCopy, Workspace } from '../workspace/index.ts'
import { renewalOf } from './agents/private-files.ts'
import { reopen } from './agents/sealed.ts'
import { recoverLeases } from './environment/kept-leases.ts'
import { originOf } from './environment/origin.ts'
import { isHiddenName, judgeOf, type Resolved } from './host-judge.ts'
import { noteConnection } from './open-connections.ts'

export const SSH_AGENT = 'ssh-agent'
const FAKE_ADDRESSES =
  "the server's proxy hides the true addresses of names, so a tenant reaches only mirrors and package registries, whatever the rules"

type Dial = SupervisorEvents['dial']

type Admission = ({ endpoint: Endpoint; judged: Endpoint } & Resolved) | { endpoint: string; refusal: Refusal }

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
  const { beforeLookup, resolve, decide } = judgeOf(workspace.project, workspace, endpoint, origin)
  const ask = (about: Endpoint, address: string | undefined): Promise<boolean> => {
    const [host, name] = [formatEndpoint(about), about.host === endpoint.host ? undefined : endpoint.host]
    const accessRequest = { step: tag, op: 'connect' as const, paths: [], host, name, exe: readable(exe) }
    return questions.ask(workspace, { accessRequest, burst: host, verdict: () => decide(address).verdict, signal })
  }
  // A DNS lookup can carry data to whoever serves the name, so a name that is denied is not looked up.
  if (beforeLookup === 'ask' && !(await ask(endpoint, undefined)))
    return { endpoint: formatEndpoint(endpoint), refusal: 'denied' }
  const found: Resolved = beforeLookup === 'deny' ? { addresses: [] } : await resolve(request.host, request.address)
  // A customer must not learn where the cluster's services are, so it is told what it would be of any other such address.
  if (await isClosedService(endpoint, found.addresses))
    return {
      endpoint: formatEndpoint(endpoint),
      refusal: isCustomer(workspace.tenant) && endpoint.host === LOCALHOST ? 'refused' : 'denied',
    }
  const isHidden = isHiddenName(workspace, origin, endpoint.host, found.address)
  const address = isHidden ? undefined : found.address
  const { verdict, judged } = decide(address)
  if (address === UNKNOWN_ADDRESS && isCustomer(workspace.tenant))
    workspace.workingCopy?.steps.runOf(tag)?.noteTrouble('proxy-failed', FAKE_ADDRESSES)
  // A command that polls for its own server on localhost is not trying to reach the host, so nothing is asked or
  // denied. A customer must not learn which of the host's ports are in use.
  const seemsUnused =
    isCustomer(workspace.tenant) || workspace.forwards.list().some(({ hostPort }) => hostPort === port)
  if (verdict !== 'allow' && judged.host === LOCALHOST && (seemsUnused || !hasTcpListener(port)))
    return { endpoint: formatEndpoint(endpoint), refusal: 'refused' }

  // An answer about the name does not cover a private address that the name turns out to have.
  const isAnswered = beforeLookup === 'ask' && judged.host === endpoint.host
  if (verdict === 'deny' || (verdict === 'ask' && !isAnswered && !(await ask(judged, address))))
    return { endpoint: formatEndpoint(judged), refusal: 'denied' }
  if (!isHidden) return { endpoint, judged, ...found }
  // Unless it is pinned, a name with no addresses would go to the host's proxy, which may well reach the private one.
  return found.isPinned
    ? { endpoint, judged, addresses: [], isPinned: true }
    : { endpoint: formatEndpoint(endpoint), refusal: 'unreachable' }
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
  await recoverLeases(workspace, workingCopy)
  const origin = originOf(workspace, workingCopy, tag)
  const [likeliest = request.host, ...others] = hostsMeant(workspace, request)
  const admitted = await admit(workspace, origin, questions, { ...request, host: likeliest }, signal)
  if ('refusal' in admitted) return admitted
  const { endpoint, judged, addresses, address, isPinned } = admitted
  // Names on one address must not lend each other their rules. A private address is judged as itself, whatever its name.
  for (const host of others) {
    const { decide } = judgeOf(workspace.project, workspace, { ...endpoint, host }, origin)
    const own = decide(address)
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
  noteConnection(
    workingCopy,
    tunnel,
    () => judgeOf(workspace.project, workspace, endpoint, origin).decide(address).verdict,
  )
  const refusal = await connectTunnel(tunnel, {
    endpoint,
    addresses,
    isPinned,
    env: origin.env,
    secrets: workspace.secrets,
    lease,
    predatesSecrets: origin.predatesSecrets,
    renewal: lease && session && renewalOf(session),
    onProxyFailure: (why) => {
      run?.noteTrouble('proxy-failed', `the host's proxy did not connect: ${why}`)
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
