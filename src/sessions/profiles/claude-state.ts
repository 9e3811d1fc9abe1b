// Claude Code rewrites and backs up `.claude.json` all the time, so no secret may be in the version that it gets.
// That version also leaves out the other projects, whose entries hold prompts and MCP servers of their own.

import { endpointsIn } from '../../egress/index.ts'
import { isWithin } from '../../model/paths.ts'
import { findTokens, isStandIn, PLACEHOLDER } from '../../model/tokens.ts'
import { secretsAmong } from '../../policy/environment.ts'
import { formatEndpoint } from '../../policy/hosts.ts'
import { isSecret } from '../../policy/secret-names.ts'
import { INSIDE } from '../../protocol/home.ts'
import type { Keys } from '../keys.ts'

export const MCP_SECRETS_SCRIPT = 'mcp-secrets.cjs'
/** Claude Code remembers an approved key by so much of its end. */
const REMEMBERED = 20
/** What the user has answered on its first screens, and for a project. It would otherwise ask in every session. */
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

interface Ground {
  cwd: string
  project: string
  keys: Keys
  /** Where the agent's own processes can read the host's version. Without it, local servers keep their secrets. */
  original: string | undefined
}

/** `earlier` is the workspace's last version, of which only the user's answers and a Console login are kept. */
export function stateForSession(host: State, earlier: State, ground: Ground): State {
  const { cwd, project, keys } = ground
  const servers = ({ mcpServers }: Scope, scope: string): Scope['mcpServers'] =>
    mcpServers && mapValues(mcpServers, (server, name) => withoutSecrets(server, scope, name, ground))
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
    ...{ primaryApiKey, env, githubRepoPaths: undefined, mcpServers: servers(host, '') },
    ...answersIn(host, earlier, ANSWERS),
    ...(!primaryApiKey && consoleLogin(earlier, keys)),
    projects: Object.fromEntries(projects),
    customApiKeyResponses: { approved: answered('approved'), rejected: answered('rejected') },
  }
}

function answersIn(host: Scope, earlier: Scope, names: string[]): Scope {
  return Object.fromEntries(names.map((name) => [name, host[name] || (earlier[name] ?? host[name])]))
}

/** A login with a Console account writes its key here. Any command could have too, so it never goes to the host. */
function consoleLogin({ primaryApiKey, oauthAccount }: State, keys: Keys): State {
  if (typeof primaryApiKey !== 'string' || isStandIn(primaryApiKey)) return {}
  keys.plain.add('the key of a Console login that was made in this workspace')
  return { primaryApiKey, oauthAccount }
}

/** A remote server's secrets get placeholders. A local one is started by a script that fetches them. */
function withoutSecrets(server: Server, scope: string, name: string, { keys, original }: Ground): Server {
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
