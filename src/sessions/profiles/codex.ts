import { closeSync, openSync, readFileSync, statSync } from 'node:fs'
import { readFully } from '../../linux/editor.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { isWithin } from '../../model/paths.ts'
import type { Env } from '../../model/programs.ts'
import { KiB, MiB } from '../../model/units.ts'
import { INSIDE } from '../../protocol/home.ts'
import {
  filesBelow,
  HOOK_PROGRAM,
  HOOK_SECONDS,
  likeliestFirst,
  linesOf,
  looseFilesIn,
  mapServers,
  namesIn,
  type Profile,
  readVariables,
  within,
} from './profile.ts'

const EVENTS = ['SessionStart', 'UserPromptSubmit', 'PreToolUse', 'PostToolUse', 'SubagentStart', 'PreCompact', 'Stop']
/** Marks a web search in the transcript. The provider runs searches itself, so nothing else shows them. */
const SEARCH_MARK = '"type":"web_search_call"'
const LAUNCH =
  'program=$1; flags=$("$2" "$3" "$1" "$4") || exit; shift 4; eval "exec \\"\\$program\\" $flags \\"\\$@\\""'
/**
 * A separate directory for Codex's databases, since the usual ones have every project's chats. Codex fills the new ones
 * from `sessions/`.
 */
const DATABASES = 'sqlite-pawl'
/** Chats are copied into the workspace, so it gets only the latest ones that fit in this size. */
const MOST_CHAT_BYTES = 64 * MiB

const directoryOf = (env: Env, home = env.HOME): string => env.CODEX_HOME || `${home}/.codex`

export const codex: Profile = {
  keys: () => ['OPENAI_*', 'CODEX_*', 'AZURE_OPENAI_*'],
  hosts: ['api.openai.com', 'auth.openai.com', 'chatgpt.com'],
  loginPage: /^https:\/\/auth\.openai\.com\/(oauth\/authorize\?|codex\/device$)/,

  places({ home, cwd, project, env, command, seesHost }) {
    const directory = directoryOf(env, home)
    const [prompts, titles] = [`${directory}/history.jsonl`, `${directory}/session_index.jsonl`]
    return {
      shown: [
        ...within(directory, 'prompts rules skills agents plugins hooks hooks.json packages version.json'),
        `${home}/.agents`,
        ...looseFilesIn(directory),
      ],
      settings: [
        ...new Set(['config.toml', ...namesIn(directory).filter((name) => name.endsWith('.config.toml'))]),
      ].map((name) => `${directory}/${name}`),
      variables: seesHost ? readVariables(`${directory}/.env`) : {},
      logins: { [`${directory}/auth.json`]: 'codex', [`${directory}/.credentials.json`]: 'codex-mcp' },
      renewal: {
        urls: [env.CODEX_REFRESH_TOKEN_URL_OVERRIDE || 'https://auth.openai.com/oauth/token'],
        lock: { path: `${directory}/auth.lock`, isFile: true },
      },
      history: [...within(directory, 'sessions/ archived_sessions/'), prompts, titles],
      earlier: [],
      rebuilt: [`${directory}/${DATABASES}`],
      copies() {
        const chats = chatsOf(directory, project, command)
        const isShown = (id: unknown): boolean => chats.some((path) => path.endsWith(`-${id}.jsonl`))
        return [
          ...chats.map((path): [string, Buffer] => [path, readFileSync(path)]),
          [prompts, linesOf(prompts, (entry) => isShown(entry.session_id))],
          [titles, linesOf(titles, (entry) => isShown(entry.id))],
        ]
      },
      own: [`${directory}/`],
      // Codex's sandbox mounts over these while a command runs.
      idle: [cwd, '/tmp', env.TMPDIR || '/tmp'].flatMap((root) =>
        ['.git', '.codex', '.agents', '.aws'].map((name) => `${root}/${name}`),
      ),
      scratch: [
        ...['tmp', '.tmp', 'shell_snapshots', 'skills/.system', 'thread-writer-locks', 'auth.lock', DATABASES].map(
          (name) => `${directory}/${name}`,
        ),
        `${env.TMPDIR || '/tmp'}/codex-`,
      ],
    }
  },

  async prepare({ command: [program = 'codex', ...args], env, mcp, provideOwn }) {
    const quoted = JSON.stringify
    const hook = `{type="command",command=${quoted(`${HOOK_PROGRAM} '${SEARCH_MARK}'`)},timeout=${HOOK_SECONDS}}`
    const servers = mapServers(
      mcp ?? {},
      (command, rest) => `{command=${quoted(command)},args=${quoted(rest)}}`,
      (url) => `{url=${quoted(url)}}`,
    )
    const settings = [
      ...EVENTS.map((event) => `hooks.${event}=[{hooks=[${hook}]}]`),
      // Without this, Codex's own sandbox blocks `pawl` from its socket. pawl's rules still gate the network.
      'sandbox_workspace_write.network_access=true',
      // A login shell may set PATH afresh, without `pawl`.
      'allow_login_shell=false',
      ...Object.entries(servers).map(([name, server]) => `mcp_servers.${name}=${server}`),
    ]
    env.CODEX_SQLITE_HOME = `${directoryOf(env)}/${DATABASES}`
    const wanted = quoted({
      settings,
      servers: mcp && Object.keys(mcp),
      hook: HOOK_PROGRAM,
      switches: hookSwitches(args),
    })
    return ['sh', '-c', LAUNCH, 'pawl', program, INSIDE.node, await provideOwn('codex-flags.cjs'), wanted, ...args]
  },
}

/** The hook settings on a command line: its overrides as `NAME=TOML`, and the profile whose file may have more. */
function hookSwitches(args: string[]): { overrides: string[]; profile?: string | undefined } {
  const words = args
    .slice(0, args.includes('--') ? args.indexOf('--') : undefined)
    .flatMap((word) => /^(--[\w-]+(?==)|-[cp](?=.))=?(.*)$/s.exec(word)?.slice(1) ?? word)
  const valuesOf = (...flags: string[]): string[] => words.filter((_, at) => flags.includes(words[at - 1] ?? ''))
  const overrides = [
    ...valuesOf('-c', '--config'),
    ...valuesOf('--enable').map((feature) => `features.${feature}=true`),
    ...valuesOf('--disable').map((feature) => `features.${feature}=false`),
  ]
  return {
    overrides: overrides.filter((each) => /^\s*(hooks\b|features(\.(codex_)?hooks)?\s*=)/.test(each)),
    profile: valuesOf('-p', '--profile').at(-1),
  }
}

/** This project's chat files. Codex sorts chats by date, so the project is read from the first line of each. */
function chatsOf(directory: string, project: string, command: string[]): string[] {
  const isHere = (path: string): boolean => {
    // `sudo codex` leaves chats that the user cannot read.
    const fd = tolerate([...VANISHED, 'EACCES'], () => openSync(path, 'r'))
    if (fd === undefined) return false
    try {
      const cwd = /"cwd":("(?:\\.|[^"\\])*")/.exec(readFully(fd, Buffer.allocUnsafe(4 * KiB), 0).toString())?.[1]
      return cwd !== undefined && isWithin(JSON.parse(cwd), project)
    } finally {
      closeSync(fd)
    }
  }
  let bytes = 0
  return likeliestFirst(filesBelow(`${directory}/sessions`).filter(isHere), command).filter((path, at) => {
    bytes += statSync(path).size
    return at === 0 || bytes <= MOST_CHAT_BYTES
  })
}
