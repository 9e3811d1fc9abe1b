// Builds the `.claude.json` that a session gets. Claude Code constantly rewrites and backs up that file, so it must
// hold no secret. It also leaves out other projects, whose entries hold their own prompts and MCP servers.

import { endpointsIn } from '../../egress/index.ts'
import { isWithin } from '../../model/paths.ts'
import { findTokens, isStandIn, PLACEHOLDER } from '../../model/tokens.ts'
import { secretsAmong } from '../../policy/environment.ts'
import { formatEndpoint } from '../../policy/hosts.ts'
import { isSecret } from '../../policy/secret-names.ts'
import { INSIDE } from '../../protocol/home.ts'
import type { Keys } from '../keys.ts'

export const MCP_SECRETS_SCRIPT = 'mcp-secrets.cjs'
/** Claude Code remembers an approved API key by this many of its last characters. */
const REMEMBERED = 20
/**
 * The user's answers to Claude Code's onboarding and per-project prompts, which it would otherwise ask every session.
 */
const ANSWERS = ['hasCompletedOnboarding', 'lastOnboardingVersion', 'theme', 'bypassPermissionsModeAccepted']
const PROJECT_ANSWERS = [
  'hasTrustDialogAccepted',
  'hasClaudeMdExternalIncludesApproved',
  'hasClaudeMdExternalIncludesWarningShown',
]
const WITH_SECRETS = 'script=$("$1" "$2" "$3" "$4" "$5") || exit; shift 5; eval "$script"'

interface Server {
  command?: string
  args?: string[]
  env?: Record<string, string>
  url?: string
  headers?: Record<string, string>
}

interface Scope {
  mcpServers?: Record<string, Server> | undefined
  [other: string]: unknown
}

export interface State extends Scope {
  projects?: Record<string, Scope>
  primaryApiKey?: string | undefined
  customApiKeyResponses?: { approved?: string[]; rejected?: string[] }
  env?: Record<string, string> | undefined
}

interface StateContext {
  cwd: string
  project: string
  keys: Keys
  /** Where the agent's own processes can read the host's file. Without it, local MCP servers keep their secrets. */
  original: string | undefined
}

/**
 * Builds a session's state from the host's. `earlier` is the workspace's last version, of which only the user's answers
 * and a Console login are kept.
 */
export function stateForSession(host: State, earlier: State, context: StateContext): State {
  const { cwd, project, keys } = context
  const servers = ({ mcpServers }: Scope, scope: string): Scope['mcpServers'] =>
    mcpServers && mapValues(mcpServers, (server, name) => withoutSecrets(server, scope, name, context))
  const paths = Object.keys({ ...host.projects, ...earlier.projects })
  const projects = paths
    .filter((path) => isWithin(cwd, path) || isWithin(path, project))
    .map((path) => {
      const own = host.projects?.[path] ?? {}
      const answers = answersIn(own, earlier.projects?.[path] ?? {}, PROJECT_ANSWERS)
      return [path, { ...own, ...answers, mcpServers: servers(own, path) }]
    })
  const primaryApiKey = host.primaryApiKey && keys.protect('ANTHROPIC_API_KEY', host.primaryApiKey)
  const env = host.env && keys.screen(host.env)
  const answered = (answer: 'approved' | 'rejected'): string[] => {
    const [onHost = [], inside = []] = [host, earlier].map((state) => state.customApiKeyResponses?.[answer])
    const ends = keys.given.flatMap(({ value, placeholder }) =>
      onHost.includes(value.slice(-REMEMBERED)) ? placeholder.slice(-REMEMBERED) : [],
    )
    const isPlain = keys.plain.has('ANTHROPIC_API_KEY') || !keys.given.some(({ name }) => name === 'ANTHROPIC_API_KEY')
    return [...new Set([...ends, ...inside, ...(isPlain && keys.has('ANTHROPIC_API_KEY') ? onHost : [])])]
  }
  return {
    ...host,
    primaryApiKey,
    env,
    githubRepoPaths: undefined,
    mcpServers: servers(host, ''),
    ...answersIn(host, earlier, ANSWERS),
    ...(!primaryApiKey && consoleLogin(earlier, keys)),
    projects: Object.fromEntries(projects),
    customApiKeyResponses: { approved: answered('approved'), rejected: answered('rejected') },
  }
}

function answersIn(host: Scope, earlier: Scope, names: string[]): Scope {
  return Object.fromEntries(names.map((name) => [name, host[name] || (earlier[name] ?? host[name])]))
}

/**
 * Keeps the key that a Console login wrote in the workspace. Any command could have written it, so it never goes to the
 * host.
 */
function consoleLogin({ primaryApiKey, oauthAccount }: State, keys: Keys): State {
  if (typeof primaryApiKey !== 'string' || isStandIn(primaryApiKey)) return {}
  keys.plain.add('the key of a Console login that was made in this workspace')
  return { primaryApiKey, oauthAccount }
}

/**
 * Takes the secrets out of an MCP server's entry. A remote server gets placeholders. A local one is started through a
 * script that fetches its secrets.
 */
function withoutSecrets(server: Server, scope: string, name: string, { keys, original }: StateContext): Server {
  const { command, args = [], env = {}, url, headers = {} } = server
  if (url) {
    const hosts = endpointsIn(url).map(formatEndpoint)
    const protect = (text: string, field: string): string =>
      (hosts.length > 0 ? secretsAmong([[field, text]]) : []).reduce(
        (rest, secret) => rest.replaceAll(secret, keys.protect(`the MCP server ${name}`, secret, hosts)),
        text,
      )
    return { ...server, url: protect(url, 'url'), headers: mapValues(headers, protect) }
  }
  const isSecretWord = (word: string, at: number): boolean =>
    findTokens(word).length > 0 ||
    isSecret(args[at - 1] ?? '', word) ||
    isSecret(word.split('=')[0] ?? '', word.split(/=(.*)/s)[1] ?? '')
  // Claude Code itself fills in a reference to a variable.
  const hide = (text: string): string => (text.includes('${') ? text : PLACEHOLDER)
  const words = args.map((word, at) => (isSecretWord(word, at) ? hide(word) : word))
  if (!command || !original || (Object.keys(env).length === 0 && !words.includes(PLACEHOLDER))) return server
  const script = `${INSIDE.directory}/${MCP_SECRETS_SCRIPT}`
  return {
    ...server,
    command: '/bin/sh',
    args: ['-c', WITH_SECRETS, 'pawl', INSIDE.node, script, original, scope, name, command, ...words],
    env: Object.fromEntries(Object.entries(env).filter(([, value]) => hide(String(value)) !== PLACEHOLDER)),
  }
}

function mapValues<T>(record: Record<string, T>, change: (value: T, name: string) => T): Record<string, T> {
  return Object.fromEntries(Object.entries(record).map(([name, value]) => [name, change(value, name)]))
}
