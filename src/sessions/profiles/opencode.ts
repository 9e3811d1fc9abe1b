import { PawlError } from '../../model/errors.ts'
import { mapServers, type Profile } from './profile.ts'

const PROVIDERS = 'ANTHROPIC OPENAI GEMINI GOOGLE_GENERATIVE_AI OPENROUTER OPENCODE GROQ MISTRAL DEEPSEEK XAI AZURE'

export const opencode: Profile = {
  keys: [...PROVIDERS.split(' ').map((name) => `${name}_API_KEY`), 'OPENCODE_*'],
  hosts: [
    'opencode.ai',
    'models.dev',
    'api.anthropic.com',
    'api.openai.com',
    'generativelanguage.googleapis.com',
    'openrouter.ai',
  ],
  loginPage: /^https:\/\/(opencode\.ai\/auth|auth\.openai\.com\/oauth\/authorize\?|github\.com\/login\/device)/,

  places({ home, env }) {
    const within = (variable: string, usual: string): string => `${env[variable] || `${home}/${usual}`}/opencode/`
    const [data, config] = [within('XDG_DATA_HOME', '.local/share'), within('XDG_CONFIG_HOME', '.config')]
    const own = [data, config, within('XDG_CACHE_HOME', '.cache'), within('XDG_STATE_HOME', '.local/state')]
    return {
      // Its database and its login lie side by side, so the whole directory is shared.
      history: [data],
      guarded: ['bin/', 'snapshot/', 'repos/', 'worktree/'].map((name) => data + name),
      logins: [],
      settings: ['opencode.json', 'opencode.jsonc', 'config.json'].map((name) => config + name),
      own,
      sharedLogin: `${data}auth.json`,
      idle: [],
      scratch: [`${data}snapshot/`],
    }
  },

  async equip({ command, env, mcp, provideOwn }) {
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

function parseConfig(text: string): { plugin?: unknown[] } {
  try {
    return JSON.parse(text) as { plugin?: unknown[] }
  } catch {
    throw new PawlError('invalid', 'OPENCODE_CONFIG_CONTENT is not plain JSON, so pawl cannot add its plugin to it')
  }
}
