import { posix } from 'node:path'
import type { Env } from '../../model/programs.ts'
import { INSIDE } from '../../protocol/home.ts'
import { googleLoginHosts, vertexHosts } from './clouds.ts'
import {
  flagAmong,
  HOOK_PROGRAM,
  HOOK_SECONDS,
  hooksFor,
  looseFilesIn,
  mapServers,
  type Profile,
  readSettings,
  readVariables,
  within,
} from './profile.ts'

const LAUNCH = `node=$1 script=$2 settings=$3; shift 3
"$node" "$script" add "$settings" || exit
trap '"$node" "$script" remove "$settings"' EXIT; trap : INT TERM HUP
"$@"`

const directoryOf = (env: Env, home = env.HOME): string => `${env.GEMINI_CLI_HOME || home}/.gemini`

export const gemini: Profile = {
  keys: () => ['GEMINI_*', 'GOOGLE_API_KEY', 'GOOGLE_CLOUD_ACCESS_TOKEN'],
  hosts: ['generativelanguage', 'cloudcode-pa', 'aiplatform', 'oauth2'].map((name) => `${name}.googleapis.com`),
  chosenHosts: ({ env, settings }) =>
    env.GOOGLE_GENAI_USE_VERTEXAI === 'true' || settings.some((text) => text.includes('"vertex-ai"'))
      ? [...vertexHosts([env.GOOGLE_CLOUD_LOCATION]), ...googleLoginHosts(env)]
      : [],
  loginPage: /^https:\/\/accounts\.google\.com\/o\/oauth2\//,

  places({ home, cwd, env, seesHost }) {
    const directory = directoryOf(env, home)
    const slug = slugOf(directory, cwd, seesHost ? readSettings : () => '')
    const chats = `${directory}/tmp/${slug}/chats`
    return {
      shown: [
        ...within(directory, 'agents commands extensions skills policies hooks acknowledgments bin keybindings.json'),
        ...within(directory, 'trustedFolders.json trusted_hooks.json installation_id state.json'),
        `${home}/.agents`,
        ...looseFilesIn(directory),
      ],
      settings: [`${directory}/settings.json`],
      variables: seesHost ? readVariables(`${directory}/.env`) : {},
      logins: {
        [`${directory}/oauth_creds.json`]: 'gemini',
        [`${directory}/google_accounts.json`]: 'gemini-accounts',
        [`${directory}/gemini-credentials.json`]: 'gemini-encrypted',
        [`${directory}/mcp-oauth-tokens.json`]: 'gemini-mcp',
        [`${directory}/a2a-oauth-tokens.json`]: 'gemini-mcp',
      },
      history: [`${chats}/`],
      earlier: [chats],
      copies: () => [
        [`${directory}/projects.json`, Buffer.from(JSON.stringify({ projects: { [cwd]: slug } }))],
        [`${directory}/tmp/${slug}/.project_root`, Buffer.from(cwd)],
      ],
      own: [`${directory}/`],
      idle: [],
      scratch: [...within(env.TMPDIR || '/tmp', 'gemini- shell_pgrep_'), ...within(directory, 'projects.json tmp/')],
    }
  },

  async prepare({ command: [program = 'gemini', ...args], env, mcp, provide, provideOwn, briefing, isPrivate }) {
    const hook = { type: 'command', command: HOOK_PROGRAM, timeout: 1000 * HOOK_SECONDS }
    const mcpServers =
      mcp &&
      mapServers<object>(
        mcp,
        (command, rest) => ({ command, args: rest }),
        (httpUrl) => ({ httpUrl }),
      )
    const settings = await provide('gemini.json', {
      directory: directoryOf(env),
      mcpServers,
      briefing: await briefing(),
      isPrivate: isPrivate(`${directoryOf(env)}/settings.json`),
      skipsTrust: flagAmong([program, ...args], ['--skip-trust']) !== undefined,
      hooks: hooksFor('BeforeAgent BeforeTool AfterTool AfterAgent', hook),
    })
    // An empty list would allow every server, so `-` stands in for it.
    const limits = mcp ? [`--allowed-mcp-server-names=${Object.keys(mcp).join() || '-'}`] : []
    return [
      'sh',
      '-c',
      LAUNCH,
      'pawl',
      INSIDE.node,
      await provideOwn('gemini-settings.cjs'),
      settings,
      program,
      ...limits,
      ...args,
    ]
  },
}

/** The directory name that Gemini CLI has given a project, or else the name that it will give it. */
function slugOf(directory: string, project: string, read: (path: string) => string): string {
  const named = [...read(`${directory}/projects.json`).matchAll(/("(?:\\.|[^"\\])*"):\s*"([a-z0-9-]+)"/g)]
  const own = named.find(([, path]) => path === JSON.stringify(project))?.[2]
  const plain =
    posix
      .basename(project)
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join('-') ?? 'project'
  for (let number = 0; !own; number++) {
    const slug = number === 0 ? plain : `${plain}-${number}`
    const owner = read(`${directory}/tmp/${slug}/.project_root`).trim()
    if (owner ? owner === project : !named.some((entry) => entry[2] === slug)) return slug
  }
  return own
}
