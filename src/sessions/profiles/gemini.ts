import { posix } from 'node:path'
import { HOOK_PROGRAM, HOOK_SECONDS, hooksFor, mapServers, type Profile } from './profile.ts'

/** No flag adds hooks, but an extension can. The link to it is made in the workspace's own copy of the home. */
const LAUNCH = `extensions=\${GEMINI_CLI_HOME:-$HOME}/.gemini/extensions
mkdir -p "$extensions" && ln -sfn "$1" "$extensions/pawl"; shift; exec "$@"`

export const gemini: Profile = {
  keys: ['GEMINI_*', 'GOOGLE_API_KEY', 'GOOGLE_CLOUD_ACCESS_TOKEN'],
  hosts: ['generativelanguage', 'cloudcode-pa', 'aiplatform', 'oauth2'].map((name) => `${name}.googleapis.com`),
  loginPage: /^https:\/\/accounts\.google\.com\/o\/oauth2\//,

  places({ home, env }) {
    const directory = `${env.GEMINI_CLI_HOME || home}/.gemini`
    return {
      history: [`${directory}/tmp/`],
      guarded: [`${directory}/tmp/bin/`],
      logins: ['oauth_creds.json', 'google_accounts.json'].map((name) => ({ path: `${directory}/${name}` })),
      settings: [],
      own: [`${directory}/`],
      scratch: ['gemini-', 'shell_pgrep_'].map((name) => `${env.TMPDIR || '/tmp'}/${name}`),
    }
  },

  async equip({ command: [program = 'gemini', ...args], mcp, provide, briefing }) {
    const hook = { type: 'command', command: HOOK_PROGRAM, timeout: 1000 * HOOK_SECONDS }
    const mcpServers =
      mcp &&
      mapServers<object>(
        mcp,
        (command, rest) => ({ command, args: rest }),
        (httpUrl) => ({ httpUrl }),
      )
    await provide('hooks/hooks.json', { hooks: hooksFor('BeforeAgent BeforeTool AfterTool AfterAgent', hook) })
    // No hook follows a compaction or starts a subagent. An extension's context outlasts the one and reaches the other.
    await provide('GEMINI.md', (await briefing()).replace(/(^|\s)@/g, '$1\\@'))
    const manifest = await provide('gemini-extension.json', { name: 'pawl', version: '1.0.0', mcpServers })
    // An empty list would allow all.
    const limits = mcp ? [`--allowed-mcp-server-names=${Object.keys(mcp).join() || '-'}`] : []
    return ['sh', '-c', LAUNCH, 'pawl', posix.dirname(manifest), program, ...limits, ...args]
  },
}
