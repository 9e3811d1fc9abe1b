// Fetches a project's Git URL with its tenant's secret, and within its tenant's network rules and limits.
import { direct, isClosedService, pinned, proxyFor, resolveHost, tunnelThrough } from '../../egress/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cli, cliOption, prose } from '../../model/hints.ts'
import { beyondLimit } from '../../model/limits.ts'
import { fewAtOnce, type Mutex } from '../../model/locks.ts'
import { canonicalHost, classOf, decideHost, type Endpoint, formatEndpoint, hostMatch } from '../../policy/hosts.ts'
import type { Notice } from '../../protocol/api.ts'
import { checkOrigin, endpointOfUrl, type GitOrigin, type Project, type RemoteAccess } from '../../sources/index.ts'
import { snapshotLimits } from '../../store/index.ts'
import type { Place, Registry } from '../../workspace/index.ts'

const MOST_HOST_KEYS = 200
const TIMEOUT_SECONDS = 600
const FINGERPRINT = /^SHA256:[A-Za-z0-9+/]{43}$/

/** Each tenant runs only a few fetches at once. */
const fetching = new Map<string, Mutex['run']>()

/** What the caller says of an SSH server's key. */
export interface HostKey {
  fingerprint: string
  /** Whether it may take the place of another key that the tenant trusts for that server. */
  mayReplace: boolean
}

/** The place of a tenant's workspaces from a Git URL. It refuses an origin that the caller may not name. */
export function gitPlace(tenant: string, { url, ref, secret }: GitOrigin, isOperators: boolean): Place {
  const git = { url, ref, secret, isOperators }
  checkOrigin(git)
  return { tenant, git }
}

/** Brings a project from a Git URL up to date, and does nothing for any other. Call inside `Registry.inProject`. */
export async function fetchSource(registry: Registry, project: Project, hostKey?: HostKey): Promise<Notice[]> {
  const { remote } = project.source
  if (!remote) return []
  if (hostKey && (!FINGERPRINT.test(hostKey.fingerprint) || /^(https?:|file:|\/)/i.test(remote.origin.url)))
    throw new PawlError('invalid', 'a host key is for an SSH URL, and is a fingerprint as `ssh-keygen -l` prints it')
  const notices: Notice[] = []
  const inTurn = fetching.get(project.tenant) ?? fewAtOnce()
  fetching.set(project.tenant, inTurn)
  await inTurn(async () => remote.fetch(await accessFor(registry, project, remote.origin, { hostKey, notices })))
  return notices
}

export async function accessFor(
  registry: Registry,
  project: Project,
  origin: GitOrigin,
  trust: Trust = { notices: [] },
): Promise<RemoteAccess> {
  const { tenant } = project
  const own = endpointOfUrl(origin.url)
  const secret = origin.secret === undefined ? undefined : await registry.vault.get(tenant, origin.secret, own)
  const { gitHosts = [] } = (await registry.control.tenants.get(tenant)) ?? {}
  const allowed = [...gitHosts, ...(origin.isOperators && own ? [formatEndpoint(own)] : [])]
  const { files, bytes } = snapshotLimits()
  const limits = await registry.limits.of(tenant)
  return {
    secret: secret && { ...secret, isFor: (endpoint) => matches(secret.hosts, endpoint) },
    connect: (endpoint) => connect(registry, tenant, allowed, endpoint),
    checkHostKey: (endpoint, seen) => checkHostKey(registry, tenant, formatEndpoint(endpoint), seen, trust),
    limits: {
      files,
      get bytes() {
        return Math.min(bytes, registry.git.room(tenant, limits, project))
      },
      seconds: Number(process.env.PAWL_GIT_TIMEOUT_SECONDS) || TIMEOUT_SECONDS,
    },
  }
}

function matches(patterns: string[], endpoint: Endpoint): boolean {
  return patterns.some((pattern) => hostMatch(pattern, endpoint) >= 0)
}

/** Judges a server by its name and by its addresses, and connects to those very addresses. */
async function connect(
  { projects }: Registry,
  tenant: string,
  allowed: string[],
  endpoint: Endpoint,
): ReturnType<RemoteAccess['connect']> {
  const name = formatEndpoint(endpoint)
  const policy = projects.open({ tenant }).rulebook.policyFor(undefined)
  const checkRules = (address: string | undefined): void => {
    // Nobody is there to answer a question, so a rule that asks refuses too.
    const { verdict, source } = decideHost(policy, endpoint, address, [endpoint])
    if (verdict !== 'allow') throw new PawlError('forbidden', `a network rule does not allow ${name} (${source})`)
  }
  checkRules(undefined)
  const { addresses, isFake } = await resolveHost(endpoint.host)
  const [address] = addresses
  const isPublic = address !== undefined && classOf(address) === 'public'
  const isAllowed =
    matches(allowed, endpoint) || (address && matches(allowed, { ...endpoint, host: canonicalHost(address) }))
  if (isFake && !isAllowed)
    throw new PawlError('forbidden', `the server's proxy hides whether ${name} is a public server`, {
      hint: prose`the operator can allow it with ${cli`tenant allow-git ${tenant} ${name}`}`,
    })
  // One answer for both cases, so that a tenant cannot find out which names the server's network has.
  if (!isPublic && !isAllowed)
    throw new PawlError('forbidden', `${name} is not a public server, or its name does not exist`, {
      hint: prose`the operator can allow a private server with ${cli`tenant allow-git ${tenant} ${name}`}`,
    })
  checkRules(address)
  if (await isClosedService(endpoint, addresses))
    throw new PawlError('forbidden', `${name} is one of the cluster's own services`)
  const proxy = endpoint.port === 443 && (isPublic || !address) ? proxyFor(process.env, endpoint) : undefined
  // The proxy could look the name up with another result, so it gets only a name that the operator has allowed.
  const target = isAllowed ? endpoint : pinned({ endpoint, addresses })
  const opening = proxy ? tunnelThrough(proxy, process.env, target) : direct({ endpoint, addresses })
  const socket = await opening.catch((cause: NodeJS.ErrnoException) => {
    throw new PawlError('refused', `cannot connect to ${name}: ${cause.code ?? cause.message}`)
  })
  // A server that closes its side has ended the exchange.
  socket.allowHalfOpen = false
  return { socket, isPublic }
}

interface Trust {
  hostKey?: HostKey | undefined
  notices: Notice[]
}

/** A tenant trusts the key that it names, or else the first that it sees. Any other key is refused after that. */
async function checkHostKey(
  { control }: Registry,
  tenant: string,
  server: string,
  seen: string,
  { hostKey, notices }: Trust,
): Promise<void> {
  if (hostKey && hostKey.fingerprint !== seen)
    throw new PawlError('refused', `${server} has the host key ${seen}, and not ${hostKey.fingerprint}`)
  const replaces = hostKey?.mayReplace === true
  const outcome = await control.tenants.trustHostKey(tenant, server, seen, { replaces, most: MOST_HOST_KEYS })
  if (outcome === 'full') throw beyondLimit(`a tenant can know the keys of ${MOST_HOST_KEYS} SSH servers`)
  if (outcome === 'differs')
    throw new PawlError('refused', `the host key of ${server} has changed to ${seen}, so nothing was sent or fetched`, {
      hint: prose`if the server's owner confirms that, an admin accepts it by making a workspace with ${cliOption('--host-key FINGERPRINT', '`git: { hostKey }`')}`,
    })
  if (outcome === 'added' && !hostKey)
    notices.push({
      code: 'host-key-trusted',
      message: `${server} is new, and its host key ${seen} is trusted from now on`,
    })
}
