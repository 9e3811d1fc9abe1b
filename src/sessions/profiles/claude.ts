import { AGENT_DIRECTORY, AGENT_FILES } from '../../model/agent-files.ts'
import { PawlError } from '../../model/errors.ts'
import { INSIDE } from '../../protocol/home.ts'
import { HOOK_PROGRAM, HOOK_SECONDS, HOOK_URL, hooksFor, mapServers, type Outfit, type Profile } from './profile.ts'

/** Beyond this, Claude Code names a project's directory with a hash of its own. */
const LONGEST_SLUG = 200

type Settings = { hooks?: Record<string, object[]> }

export const claude: Profile = {
  keys: ['ANTHROPIC_*', 'CLAUDE_CODE_*', 'AWS_BEARER_TOKEN_BEDROCK'],
  hosts: ['api.anthropic.com', 'platform.claude.com', 'console.anthropic.com', 'claude.ai', 'claude.com'],
  loginPage:
    /^https:\/\/(claude\.ai|claude\.com(\/cai)?|platform\.claude\.com|console\.anthropic\.com)\/oauth\/authorize\?/,

  resuming: (conversation) => `--resume ${conversation}`,

  places({ home, cwd, project: root, env }) {
    const directory = env.CLAUDE_CONFIG_DIR || `${home}/.claude`
    const account = `${env.CLAUDE_CONFIG_DIR || home}/.claude.json`
    const slug = cwd.replace(/[^A-Za-z0-9]/g, '-')
    const project = slug.length > LONGEST_SLUG ? undefined : `${directory}/projects/${slug}/`
    return {
      history: [
        project ?? `${directory}/projects/`,
        ...['tasks/', 'file-history/', 'history.jsonl'].map((name) => `${directory}/${name}`),
      ],
      guarded: project ? [`${project}memory/`] : [],
      logins: [
        { path: `${directory}/.credentials.json` },
        { path: account, fields: ['oauthAccount', 'hasCompletedOnboarding'] },
      ],
      settings: [`${directory}/settings.json`],
      own: [`${directory}/`, account, `${home}/.cache/claude`, `${home}/.local/state/claude/`],
      idle: [`${root}/${AGENT_DIRECTORY}/${AGENT_FILES.claudeMemory}`],
      scratch: [
        `${env.CLAUDE_CODE_TMPDIR || env.TMPDIR || '/tmp'}/claude-`,
        ...['shell-snapshots', 'session-env', 'rm-guard', 'backups', 'sessions', 'telemetry'].map(
          (name) => `${directory}/${name}`,
        ),
      ],
    }
  },

  async equip(outfit) {
    const { env, mcp, memory, provide } = outfit
    const [program = 'claude', ...args] = outfit.command
    const users = takeSettings(args, outfit)
    const hooks = {
      ...hooksFor(
        'UserPromptSubmit PreToolUse PostToolUse PostToolUseFailure PostToolBatch SubagentStart PreCompact Stop TaskCreated TaskCompleted',
        {
          ...{ type: 'http', url: HOOK_URL, timeout: HOOK_SECONDS },
        },
      ),
      // This one takes no HTTP hook.
      ...hooksFor('SessionStart', {
        type: 'command',
        command: HOOK_PROGRAM,
        timeout: HOOK_SECONDS,
      }),
    }
    for (const [event, theirs] of Object.entries(users.hooks ?? {})) hooks[event] = [...(hooks[event] ?? []), ...theirs]
    // A project's `disableAllHooks` would silence these too.
    const settings = { ...users, hooks, disableAllHooks: false, ...(memory && { autoMemoryDirectory: memory }) }
    if (!memory) env.CLAUDE_CODE_DISABLE_AUTO_MEMORY = '1'
    // Each new workspace would download these again.
    Object.assign(env, { DISABLE_AUTOUPDATER: '1', CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: '1' })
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

/** Claude Code reads only the last `--settings`, so the user's are taken out of `args` to be merged. */
function takeSettings(args: string[], { read }: Outfit): Settings {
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
