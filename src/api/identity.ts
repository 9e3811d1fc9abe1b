// Works out who sent a request, and what they may reach.
import type { IncomingMessage } from 'node:http'
import { userInfo } from 'node:os'
import type { Duplex } from 'node:stream'
import { PawlError } from '../model/errors.ts'
import { cli, prose } from '../model/hints.ts'
import { isOwnTenant, LOCAL_TENANT } from '../model/names.ts'
import type { Env } from '../model/programs.ts'
import { isAtLeast, type Role } from '../model/roles.ts'
import type { EngineName } from '../protocol/api.ts'
import { VARIABLES_HEADER } from '../protocol/handoff.ts'
import { TOKEN_PROTOCOL, type TokenInfo } from '../protocol/live.ts'
import type { About, Caller } from '../workspace/index.ts'
import { forwardedWith } from './forwarded.ts'
import { parse, variables } from './parse.ts'
import { isJwt, type SignIn } from './sign-in/sign-in.ts'
import type { Tokens } from './tokens.ts'

/** How a connection arrived. `own` is the daemon's own socket, which only its user can open. */
export type ConnectionOrigin =
  { own: true } | { inside(request: IncomingMessage, trigger: string): Identity } | { served: Served }

/** Null means no limit. */
export interface TokenLimits {
  /** In bytes. */
  disk: number | null
  /** For each second. */
  requests: number | null
}

/** The settings of one `pawl serve` listener. */
export interface Served {
  env: Env
  /** The engine for a new workspace with no project. */
  engine: EngineName | undefined
  limits: TokenLimits
  isOwnName(name: string): boolean
  /** Refuses a request that a browser was tricked into. */
  check(request: Pick<IncomingMessage, 'headers'>): void
  origins: string[]
  /** Exchanges a one-time code for its token. Undefined if the code is wrong or was used already. */
  redeem(code: string): string | undefined
  signIn: SignIn | undefined
  /** The connection is a gateway's link to a worker, so each request says what it came through. */
  isLink?: true
}

export const entrances = new WeakMap<Duplex, ConnectionOrigin>()

export interface Identity extends Caller {
  tenant: string
  token?: TokenInfo | undefined
  /** The token has an agent's role, or was handed on by one that has. */
  isFromAgent?: boolean | undefined
  /** The ids of the workspaces that the identity was given. Null means all that its tenant has. */
  scope: number[] | null
  /**
   * The owner marks for the workspaces that this identity makes: its own first, then those of the others who may reach
   * them, such as its parent tokens.
   */
  marks: string[]
}

export async function identify(request: IncomingMessage, tokens: Tokens): Promise<Identity> {
  const trigger = ['cli', 'sdk', 'mcp', 'ui'].find((client) => client === request.headers['pawl-client']) ?? 'api'
  const identity = await identityOf(request, tokens, trigger)
  // An MCP client is limited to the agent's role: whoever started the server, a model calls its tools.
  return trigger === 'mcp' && isAtLeast(identity.role, 'reviewer')
    ? { ...identity, actor: 'agent', role: 'agent' }
    : identity
}

async function identityOf(request: IncomingMessage, tokens: Tokens, trigger: string): Promise<Identity> {
  const origin = entrances.get(request.socket)
  if (!origin) throw new PawlError('forbidden', 'the daemon does not know where this connection came from')
  if ('own' in origin) return { ...operator(trigger), variables: variablesOf(request) }
  if ('inside' in origin) return { ...origin.inside(request, trigger), variables: variablesOf(request) }
  const given = presentedToken(request)
  const { signIn, isLink } = origin.served
  // Only the gateway knows the identity provider, so it names the token that stands for a JWT.
  const vouched = isLink && given && isJwt(given) ? forwardedWith(request)?.token : undefined
  const chain = vouched ? tokens.chain(vouched) : given && (signIn && isJwt(given) ? signIn : tokens).chainOf(given)
  const identity = chain && holderOf(await chain, servedBy(request) ?? origin.served, trigger)
  if (identity) return identity
  throw new PawlError('unauthorized', given ? 'the token is unknown, revoked or expired' : 'this needs a token', {
    hint: prose`make one on the host with ${cli`token create`}, and give it in PAWL_TOKEN or as a bearer token`,
  })
}

/** The user whom this process runs as, who needs no token. */
export function operator(trigger: string): Identity {
  return { actor: ownName(), tenant: LOCAL_TENANT, trigger, role: 'admin', scope: null, marks: [] }
}

/** The identity of a token's holder. Undefined for the empty chain of a token that has ended. */
export function holderOf(chain: TokenInfo[], { env, engine }: Served, trigger: string): Identity | undefined {
  const [token] = chain
  if (!token) return undefined
  const { id, name, tenant, role, workspaces: scope } = token
  const marks = chain.map((each) => `token ${each.id}`)
  // Whoever creates a token chooses its name, so the actor includes the id to be unambiguous.
  return {
    actor: `${name}#${id}`,
    tenant,
    trigger,
    role,
    isScoped: scope !== null || tenant !== LOCAL_TENANT,
    scope,
    marks,
    token,
    isFromAgent: chain.some((each) => each.role === 'agent'),
    host: env,
    needsVm: engine === 'vm',
  }
}

/** The id of the token that an actor's name stands for, if it stands for one. */
export function tokenIn(actor = ''): number | undefined {
  return Number(/#(\d+)$/.exec(actor)?.[1]) || undefined
}

export function reaches(
  { tenant, scope, marks: [mark = ''] }: Pick<Identity, 'tenant' | 'scope' | 'marks'>,
  about: About,
): boolean {
  if (about.tenant !== tenant && !(tenant === LOCAL_TENANT && isOwnTenant(about.tenant))) return false
  return scope === null || scope.includes(about.id) || about.ownership.owners?.includes(mark) === true
}

/**
 * Whether the identity is the operator: an admin of the local tenant, with no scope. Only the operator may name a path
 * on the host, or do anything that affects every workspace.
 */
export function ownsHost(identity: Pick<Identity, 'tenant' | 'role' | 'scope'>): boolean {
  return isLocalTenant(identity) && administersTenant(identity)
}

/** Whether the identity is an admin with no scope, who manages all that its tenant has. */
export function administersTenant({ role, scope }: Pick<Identity, 'role' | 'scope'>): boolean {
  return role === 'admin' && scope === null
}

/** Whether the identity's tenant can have projects on the host. Any other tenant can name no path there. */
export function isLocalTenant({ tenant }: Pick<Identity, 'tenant'>): boolean {
  return tenant === LOCAL_TENANT
}

/** Whether the identity stands for the whole of a tenant other than the local one, as far as its role goes. */
export function actsForTenant(identity: Pick<Identity, 'tenant' | 'scope'>): boolean {
  return !isLocalTenant(identity) && identity.scope === null
}

export function servedBy(request: IncomingMessage): Served | undefined {
  const origin = entrances.get(request.socket)
  if (!origin || !('served' in origin)) return undefined
  const forwarded = origin.served.isLink && forwardedWith(request)
  if (!forwarded) return origin.served
  const { engine, limits, ownNames } = forwarded
  return { ...origin.served, engine, limits, isOwnName: (name) => ownNames.includes(name) }
}

/** The address of the client that sent a request on TCP, also if a gateway has passed it on. */
export function clientAddress(request: IncomingMessage): string | undefined {
  return servedBy(request)?.isLink ? forwardedWith(request)?.address : request.socket.remoteAddress
}

/**
 * Whether the identity may remove the workspace or set its expiry: it is an admin, it acts for the tenant, or it made
 * the workspace.
 */
export function owns(identity: Identity, { ownership }: About): boolean {
  const [mark = ''] = identity.marks
  return identity.role === 'admin' || actsForTenant(identity) || ownership.owners?.includes(mark) === true
}

/** Whether the identity may erase a workspace's evidence along with its files. */
export function mayErase(identity: Identity): boolean {
  return identity.role === 'admin' || actsForTenant(identity)
}

export function checkOwns(identity: Identity, workspace: About): void {
  if (!owns(identity, workspace)) throw forbidden(identity, 'admin')
}

export function forbidden(identity: Identity, needed?: Role | 'host' | 'tenant'): PawlError {
  const { inside, tenant, role, scope } = identity
  if (inside) {
    const message =
      'inside a workspace, pawl can look, run, checkpoint, fork, undo, tighten rules and hand over, and only there and in its forks'
    return new PawlError('forbidden', message, { hint: 'ask the user to run this, outside the workspace' })
  }
  if (needed === 'host' && !isLocalTenant(identity))
    return new PawlError(
      'forbidden',
      `only the server's operator can do this, and the token belongs to the tenant ${tenant}`,
    )
  const lacks =
    needed === 'host' || needed === 'tenant' ? 'an admin token that is not tied to workspaces' : `the role ${needed}`
  const message = needed
    ? `this needs ${lacks}, and the token is ${role}${scope ? ', tied to workspaces' : ''}`
    : 'the token does not reach that workspace'
  return new PawlError('forbidden', message, { hint: 'ask whoever gave you the token' })
}

function variablesOf({ headers }: IncomingMessage): Record<string, string> | undefined {
  const header = headers[VARIABLES_HEADER]
  return header ? parse(variables, Object.fromEntries(new URLSearchParams(String(header)))) : undefined
}

function presentedToken({ headers }: IncomingMessage): string | undefined {
  const offered = headers['sec-websocket-protocol']?.split(/\s*,\s*/).find((each) => each.startsWith(TOKEN_PROTOCOL))
  return /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? offered?.slice(TOKEN_PROTOCOL.length)
}

let knownName: string | undefined

function ownName(): string {
  try {
    knownName ??= userInfo().username
  } catch {
    // A container may run as a user who has no entry in /etc/passwd.
    knownName = `uid ${process.getuid?.()}`
  }
  return knownName
}
