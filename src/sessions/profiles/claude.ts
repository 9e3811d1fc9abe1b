import { basename } from 'node:path'
import { AGENT_DIRECTORY, AGENT_FILES } from '../../model/agent-files.ts'
import { PawlError } from '../../model/errors.ts'
import { isWithin } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { INSIDE } from '../../protocol/home.ts'
import { MCP_SECRETS_SCRIPT, stateForSession } from './claude-state.ts'
import {
  awsHosts,
  awsLoginHosts,
  awsRegionOf,
  azureHosts,
  bedrockHosts,
  googleLoginHosts,
  vertexHosts,
} from './clouds.ts'
import {
  type AgentSetup,
  flagAmong,
  HOOK_PROGRAM,
  HOOK_SECONDS,
  HOOK_URL,
  hooksFor,
  type Invocation,
  likeliestFirst,
  linesOf,
  looseFilesIn,
  mapServers,
  namesIn,
  type Profile,
  parseObject,
  readSettings,
  variableAmong,
  within,
} from './profile.ts'

/** For a longer name, Claude Code shortens a project's directory name and adds a hash of its own. */
const LONGEST_SLUG = 200
/** How many chats have their tasks and file backups shown. Each one costs a mount. */
const MOST_RECENT = 10
/** An organization's settings, which outrank `--settings`. */
const MANAGED = '/etc/claude-code/managed-settings'
/** The directory of the editor extension that a program belongs to. The extension has its own copy of Claude Code. */
const EXTENSION = /^\/.*\/extensions\/anthropic\.claude-code-[^/]+(?=\/)/

type Settings = { hooks?: Record<string, object[]>; env?: Record<string, string> }

export const claude: Profile = {
  keys: (env) => [
    ...['ANTHROPIC_*', 'CLAUDE_CODE_*', 'AWS_BEARER_TOKEN_BEDROCK'],
    ...(uses(env, 'BEDROCK', 'MANTLE', 'ANTHROPIC_AWS')
      ? ['AWS_ACCESS_KEY_ID', 'AWS_SECRET_ACCESS_KEY', 'AWS_SESSION_TOKEN']
      : []),
  ],
  hosts: ['api.anthropic.com', 'platform.claude.com', 'console.anthropic.com', 'claude.ai', 'claude.com'],
  chosenHosts: ({ env }) => cloudHosts(env),
  loginPage:
    /^https:\/\/(claude\.ai|claude\.com(\/cai)?|platform\.claude\.com|console\.anthropic\.com)\/oauth\/authorize\?/,

  resuming: (conversation) => ['--resume', conversation],

  places({ home, cwd, project: root, env, command, seesHost, tracesReads, keys }) {
    const directory = env.CLAUDE_CONFIG_DIR || `${home}/.claude`
    const account = `${env.CLAUDE_CONFIG_DIR || home}/.claude.json`
    const original = `${directory}/.pawl-mcp.json`
    const slug = cwd.replace(/[^A-Za-z0-9]/g, '-')
    const project = `${directory}/projects/${slug.slice(0, LONGEST_SLUG)}${slug.length > LONGEST_SLUG ? '-' : '/'}`
    const chats = (seesHost ? namesIn(`${directory}/projects`) : [])
      .map((name) => `${directory}/projects/${name}`)
      .filter((path) => `${path}/`.startsWith(project))
    const transcripts = chats.flatMap((path) => namesIn(path).map((name) => `${path}/${name}`))
    const recent = likeliestFirst(
      transcripts.filter((path) => path.endsWith('.jsonl')),
      command,
    )
      .slice(0, MOST_RECENT)
      .map((path) => basename(path, '.jsonl'))
    const settings = `${directory}/settings.json`
    const variables = Object.entries((seesHost && parseObject(readSettings(settings))?.env) || {})
    const isHere = (path: unknown): boolean => typeof path === 'string' && isWithin(path, root)
    return {
      shown: [
        ...within(directory, 'agents commands hooks skills plugins rules output-styles themes keybindings.json local'),
        ...within(home, '.local/share/claude .agents/skills'),
        ...looseFilesIn(directory),
        ...(EXTENSION.exec(command[0] ?? '') ?? []),
      ],
      settings: [settings],
      projectSettings: within(`${cwd}/.claude`, 'settings.json settings.local.json'),
      variables: Object.fromEntries(variables.map(([name, value]) => [name, String(value)])),
      logins: { [`${directory}/.credentials.json`]: 'claude' },
      aliases: { [original]: account },
      account: { path: account, fields: ['oauthAccount', 'hasCompletedOnboarding'] },
      renewal: {
        urls: ['platform.claude.com', 'console.anthropic.com'].map((host) => `https://${host}/v1/oauth/token`),
        lock: { path: `${directory}/.oauth_refresh.lock` },
      },
      history: [project, ...within(directory, 'tasks/ file-history/ history.jsonl')],
      guarded: [project.replace(/\/$/, ''), ...chats].map((path) => `${path}/memory/`),
      earlier: [...chats, ...recent.flatMap((id) => within(directory, `tasks/${id} file-history/${id}`))],
      copies(read) {
        const [host = {}, earlier = {}] = [readSettings(account), read(account)?.toString()].map(parseObject)
        const paths = { cwd, project: root, keys: keys(), original: tracesReads ? original : undefined }
        return [
          [account, Buffer.from(JSON.stringify(stateForSession(host, earlier, paths), undefined, 2))],
          [`${directory}/history.jsonl`, linesOf(`${directory}/history.jsonl`, (entry) => isHere(entry.project))],
        ]
      },
      state: account,
      own: [`${directory}/`, account, `${home}/.cache/claude`, `${home}/.local/state/claude/`],
      idle: [`${root}/${AGENT_DIRECTORY}/${AGENT_FILES.claudeMemory}`, ...within(directory, 'debug plans projects')],
      scratch: [
        account,
        `${env.CLAUDE_CODE_TMPDIR || env.TMPDIR || '/tmp'}/claude-`,
        '/tmp/cc-socks-',
        ...['shell-snapshots', 'session-env', 'rm-guard', 'backups', 'sessions', 'telemetry', 'plugins/store/'].map(
          (name) => `${directory}/${name}`,
        ),
      ],
    }
  },

  hooksOffBy,

  async prepare(agentSetup) {
    const { env, mcp, memory, provide, variables } = agentSetup
    await agentSetup.provideOwn(MCP_SECRETS_SCRIPT)
    const [program = 'claude', ...args] = agentSetup.command
    const users = takeSettings(args, agentSetup)
    const hooks = {
      ...hooksFor(
        'UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure PostToolBatch SubagentStart PreCompact Stop TaskCreated TaskCompleted',
        {
          type: 'http',
          url: HOOK_URL,
          timeout: HOOK_SECONDS,
        },
      ),
      // Claude Code accepts no HTTP hook for SessionStart.
      ...hooksFor('SessionStart', {
        type: 'command',
        command: HOOK_PROGRAM,
        timeout: HOOK_SECONDS,
      }),
    }
    for (const [event, theirs] of Object.entries(users.hooks ?? {})) hooks[event] = [...(hooks[event] ?? []), ...theirs]
    // Override `disableAllHooks`, with which a project's settings would turn pawl's hooks off too.
    const settings = { ...users, hooks, disableAllHooks: false, ...(memory && { autoMemoryDirectory: memory }) }
    // These placeholders outrank the variables in the user's settings, which have the real values.
    if (Object.keys(variables).length > 0) settings.env = { ...variables, ...users.env }
    if (!memory) env.CLAUDE_CODE_DISABLE_AUTO_MEMORY = '1'
    // Each new workspace would otherwise download updates and the plugin marketplace again.
    Object.assign(env, { DISABLE_AUTOUPDATER: '1', CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: '1' })
    // The editor's server on that port has a tool that runs code on the host.
    delete env.CLAUDE_CODE_SSE_PORT
    const mcpServers =
      mcp &&
      mapServers<object>(
        mcp,
        (command, rest) => ({ command, args: rest }),
        (url) => ({ type: 'http', url }),
      )
    const limits = mcpServers
      ? [`--mcp-config=${await provide('mcp.json', { mcpServers })}`, '--strict-mcp-config']
      : []
    return [program, ...limits, '--settings', await provide('settings.json', settings), ...args]
  },
}

/** Whether Claude Code is switched to one of these clouds. */
function uses(env: Env, ...clouds: string[]): boolean {
  return (
    variableAmong(
      env,
      clouds.map((cloud) => `CLAUDE_CODE_USE_${cloud}`),
    ) !== undefined
  )
}

function cloudHosts(env: Env): string[] {
  const hosts: string[] = []
  const regions = [awsRegionOf(env), env.ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION]
  const ofModels = Object.keys(env).flatMap((name) => (name.startsWith('VERTEX_REGION_') ? env[name] : []))
  if (uses(env, 'BEDROCK', 'MANTLE')) hosts.push(...bedrockHosts(regions), ...awsLoginHosts(env))
  if (uses(env, 'ANTHROPIC_AWS'))
    hosts.push(...awsHosts('aws-external-anthropic.REGION.api.aws', regions), ...awsLoginHosts(env))
  if (uses(env, 'VERTEX'))
    hosts.push(...vertexHosts([env.CLOUD_ML_REGION || 'us-east5', ...ofModels]), ...googleLoginHosts(env))
  if (uses(env, 'ANTHROPIC_GOOGLE_CLOUD')) hosts.push('claude.googleapis.com', ...googleLoginHosts(env))
  if (uses(env, 'FOUNDRY')) {
    hosts.push(...azureHosts('services.ai.azure.com', [env.ANTHROPIC_FOUNDRY_RESOURCE]))
    if (!env.ANTHROPIC_FOUNDRY_API_KEY) hosts.push('login.microsoftonline.com')
  }
  return hosts
}

function hooksOffBy({ command, env, settings, read, list }: Invocation): string | undefined {
  const given = takeSettings(command.slice(1), { read })
  const mode =
    flagAmong(command, ['--bare', '--safe-mode']) ??
    variableAmong({ ...env, ...given?.env }, ['CLAUDE_CODE_SIMPLE', 'CLAUDE_CODE_SAFE_MODE'])
  if (mode) return mode
  const dropIns = list(`${MANAGED}.d`).filter((name) => /^[^.].*\.json$/.test(name))
  const managed = [`${MANAGED}.json`, ...dropIns.sort().map((name) => `${MANAGED}.d/${name}`)].map((path) =>
    parseObject(read(path)),
  )
  const policy: Record<string, unknown> = Object.assign({}, ...managed)
  const lock = ['disableAllHooks', 'allowManagedHooksOnly'].find((name) => policy[name] === true)
  if (lock) return `${lock} in its managed settings`
  // Claude Code joins the lists from all its settings. If there is no list, it allows every URL.
  const lists = [...managed, ...settings.map(parseObject), given as Record<string, unknown>]
    .map((each) => each?.allowedHttpHookUrls)
    .filter(Array.isArray)
  return lists.length > 0 && !lists.flat().some(allowsHookUrl)
    ? `allowedHttpHookUrls in its settings, which lacks ${HOOK_URL}`
    : undefined
}

function allowsHookUrl(pattern: unknown): boolean {
  let at = 0
  const parts = `^${pattern}$`.split('*')
  return parts.every((part) => {
    const found = `^${HOOK_URL}$`.indexOf(part, at)
    at = found + part.length
    return found >= 0
  })
}

/** Claude Code reads only the last `--settings`, so the user's are taken out of `args` to be merged. */
function takeSettings(args: string[], { read }: Pick<AgentSetup, 'read'>): Settings {
  const at = args.findIndex((word) => word === '--' || /^--settings(=|$)/.test(word))
  if (at < 0 || args[at] === '--') return {}
  const value = args
    .splice(at, args[at] === '--settings' ? 2 : 1)
    .join('=')
    .slice('--settings='.length)
  if (value.startsWith(`${INSIDE.directory}/sessions/`)) return {}
  try {
    return JSON.parse(value.trim().startsWith('{') ? value : (read(value) ?? '')) as Settings
  } catch {
    throw new PawlError('invalid', `--settings is neither JSON nor a file with JSON that pawl can read: ${value}`)
  }
}
