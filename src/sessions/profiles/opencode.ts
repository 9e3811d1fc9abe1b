import { PawlError } from '../../model/errors.ts'
import type { Env } from '../../model/programs.ts'
import { PLACEHOLDER } from '../../model/tokens.ts'
import { chatsOf, holdsLogin } from './opencode-database.ts'
import { opencodeHosts } from './opencode-providers.ts'
import { flagAmong, mapServers, namesIn, type Places, type Profile, variableAmong, within } from './profile.ts'

const PROVIDERS = 'ANTHROPIC OPENAI GEMINI GOOGLE_GENERATIVE_AI OPENROUTER OPENCODE GROQ MISTRAL DEEPSEEK XAI AZURE'

export const opencode: Profile = {
  keys: () => [...PROVIDERS.split(' ').map((name) => `${name}_API_KEY`), 'OPENCODE_*'],
  hosts: [
    'opencode.ai',
    'models.opencode.ai',
    'models.dev',
    'api.anthropic.com',
    'api.openai.com',
    'auth.openai.com',
    'generativelanguage.googleapis.com',
    'openrouter.ai',
  ],
  chosenHosts: (configuration) => opencodeHosts(configuration, `${directoriesOf(configuration.env).cache}/models.json`),
  loginPage: /^https:\/\/(opencode\.ai\/auth|auth\.openai\.com\/oauth\/authorize\?|github\.com\/login\/device)/,

  places({ home, project, env, seesHost }) {
    const { data, config, cache, state } = directoriesOf(env, home)
    const settings = [
      ...within(config, 'opencode.json opencode.jsonc config.json'),
      ...(env.OPENCODE_CONFIG ? [env.OPENCODE_CONFIG] : []),
    ]
    const database = `${data}/opencode.db`
    const places: Places = {
      shown: [
        ...namesIn(config).flatMap((name) => (/^(opencode|config)\.json/.test(name) ? [] : `${config}/${name}`)),
        ...[cache, `${data}/bin`, ...within(state, 'model.json kv.json')],
        ...within(home, '.opencode .agents .claude/CLAUDE.md .claude/skills'),
      ],
      settings,
      projectSettings: within(project, 'opencode.json opencode.jsonc'),
      logins: { [`${data}/auth.json`]: 'opencode', [`${data}/mcp-auth.json`]: 'opencode-mcp' },
      providerLogins: `${data}/auth.json`,
      renewal: { urls: ['https://auth.openai.com/oauth/token'] },
      history: [],
      earlier: [],
      database,
      rebuilt: ['', '-wal', '-shm'].map((suffix) => database + suffix),
      copies: () => [[database, chatsOf(database, project)]],
      own: [data, config, cache, state].map((path) => `${path}/`),
      idle: [],
      scratch: [database, ...within(data, 'snapshot/ log/')],
    }
    if (!seesHost || !holdsLogin(database)) return places
    // The database is never shared, because its rows name commands to run and servers to load settings from.
    return {
      ...places,
      notice: `the login in ${database} is not used in a workspace, so opencode needs an API key or a login in auth.json`,
    }
  },

  hooksOffBy: ({ command, env }) =>
    flagAmong(command, ['--pure', '--pure=true']) ?? variableAmong(env, ['OPENCODE_PURE']),

  async prepare({ command, env, mcp, provideOwn }) {
    // opencode offers every provider whose variable is set, and might prefer one with a placeholder to the user's own.
    for (const [name, value] of Object.entries(env)) if (value === PLACEHOLDER) delete env[name]
    const config = parseConfig(env.OPENCODE_CONFIG_CONTENT || '{}')
    const plugin = [...(config.plugin ?? []), `file://${await provideOwn('opencode-plugin.mjs')}`]
    env.OPENCODE_CONFIG_CONTENT = JSON.stringify({ ...config, plugin })
    env.OPENCODE_DISABLE_AUTOUPDATE = '1'
    if (mcp)
      env.PAWL_MCP_SERVERS = JSON.stringify(
        mapServers<object>(
          mcp,
          (program, args) => ({ type: 'local', command: [program, ...args] }),
          (url) => ({ type: 'remote', url }),
        ),
      )
    return command
  },
}

function directoriesOf(env: Env, home = env.HOME): Record<'data' | 'config' | 'cache' | 'state', string> {
  const moved = (variable: string, usual: string): string => `${env[variable] || `${home}/${usual}`}/opencode`
  return {
    data: moved('XDG_DATA_HOME', '.local/share'),
    config: moved('XDG_CONFIG_HOME', '.config'),
    cache: moved('XDG_CACHE_HOME', '.cache'),
    state: moved('XDG_STATE_HOME', '.local/state'),
  }
}

function parseConfig(text: string): { plugin?: unknown[] } {
  try {
    return JSON.parse(text) as { plugin?: unknown[] }
  } catch {
    throw new PawlError('invalid', 'OPENCODE_CONFIG_CONTENT is not plain JSON, so pawl cannot add its plugin to it')
  }
}
