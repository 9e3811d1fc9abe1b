// A profile holds what pawl must know about an agent to run it with no set-up, and without editing the user's settings.

import { readdirSync, readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { parseEnv } from 'node:util'
import type { Renewal } from '../../egress/index.ts'
import type { LoginFormat } from '../../model/agents.ts'
import { decodeText, tryDecodeText } from '../../model/encoding.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { definedOnly, type Env } from '../../model/programs.ts'
import type { McpServer } from '../../policy/agents.ts'
import { HOOK_ADDRESS, INSIDE } from '../../protocol/home.ts'
import type { Keys } from '../keys.ts'

export const HOOK_PROGRAM = `${INSIDE.directory}/hook`
export const HOOK_URL = `http://${HOOK_ADDRESS.host}/v1/agent-hook`
/** A hook may wait for a check, or for a large checkpoint. */
export const HOOK_SECONDS = 3600

/** Where an agent keeps its files. Paths are absolute, and a prefix that means a directory ends with a slash. */
export interface Places {
  /** The agent's instructions, skills, plugins and installation. Every process in the workspace sees them. */
  shown: string[]
  /** The user's settings files. They may name another endpoint, and are private if they hold a secret. */
  settings: string[]
  /** The project's settings files, which may name another endpoint too. */
  projectSettings?: string[]
  /** Variables that the agent would take from the user's files, and hand to its tool calls. */
  variables?: Record<string, string>
  /** The format of each login file, by its path. */
  logins: Record<string, LoginFormat>
  /** The file that has a login for each provider, and so chooses hosts. */
  providerLogins?: string
  /** Maps a private path in the workspace to the host file, of another name, that is read in its place. */
  aliases?: Record<string, string>
  /** The fields of a JSON file that go to the host along with a login. */
  account?: { path: string; fields: string[] }
  renewal?: Pick<Renewal, 'urls' | 'lock'>
  /** Path prefixes of the chat history. New files and appends there are copied to the host. */
  history: string[]
  /** Places within `history` whose content the host would run or trust. They stay in the workspace. */
  guarded?: string[]
  /** The directories that have this project's earlier history, and no other's. */
  earlier: string[]
  /**
   * This project's part of files that other projects share, which each session starts with. `read` returns the
   * workspace's last version of a file. The paths must lie within `history` or `scratch`.
   */
  copies(read: (path: string) => Buffer | undefined): [path: string, content: Buffer | undefined][]
  /** The JSON file among `copies` that the agent keeps rewriting, and into which a later session's copy is merged. */
  state?: string
  /** Paths that are deleted before `copies` are written, because they would be out of date. */
  rebuilt?: string[]
  /** opencode's database of chats. */
  database?: string
  notice?: string
  /** Path prefixes: `own` for what the agent writes for itself, and `scratch` for files that no checkpoint holds. */
  own: string[]
  scratch: string[]
  /** Directories that the agent makes and may leave empty. */
  idle: string[]
}

/** The circumstances of a session, from which a profile works out its `Places`. */
export interface SessionPaths {
  home: string
  cwd: string
  project: string
  env: Env
  command: string[]
  /** Whether the host's files may be read. If not, only `own`, `scratch` and `idle` are used. */
  seesHost: boolean
  /** Whether reads are traced, without which no file can be private. */
  tracesReads: boolean
  /** Call only in `copies`. */
  keys(): Keys
}

export interface AgentSetup {
  command: string[]
  /** The session's environment, which `prepare` adds to. */
  env: Record<string, string>
  /** If present, the only MCP servers that the agent may use. */
  mcp: Record<string, McpServer> | undefined
  /** The directory for the agent's own memory. Undefined while a note there is withheld. */
  memory: string | undefined
  /** The variables of `Places.variables`, with their secrets replaced. They are in `env` too. */
  variables: Record<string, string>
  isPrivate(path: string): boolean
  briefing(): Promise<string>
  /** Reads a file as the agent would see it. */
  read(path: string): string | undefined
  /** Puts a file for this session into the workspace, and returns its path. */
  provide(name: string, content: object | string): Promise<string>
  /** Like `provide`, for a file from the package's `inside/` directory. */
  provideOwn(name: string): Promise<string>
}

/** How an agent is about to be started. */
export interface Invocation extends Pick<AgentSetup, 'command' | 'read'> {
  env: Env
  /** The text of the user's settings and of the project's. */
  settings: string[]
  /** The names in one of the host's directories. */
  list(directory: string): string[]
}

/** The logins in `Places.providerLogins`, by provider. */
export type Logins = Record<string, unknown>

/** What the user has set up for an agent. A project's settings are not part of it, since they must open no host. */
export interface Configuration {
  env: Env
  /** The text of each of the user's settings files. */
  settings: string[]
  command: string[]
  logins: Logins
}

export interface Profile {
  /** The names of the provider's variables. A name may end in `*`. */
  keys(env: Env): string[]
  /** The provider's hosts, for the model and for logging in. */
  hosts: string[]
  /** The hosts of the other providers that the user has chosen, such as a cloud in one region. */
  chosenHosts?(configuration: Configuration): string[]
  loginPage: RegExp
  /** The arguments that resume a conversation. Needed if the agent's own hint would include pawl's arguments. */
  resuming?(conversation: string): string[]
  places(paths: SessionPaths): Places
  /**
   * Names the flag, variable or setting that keeps the agent from running pawl's hooks. If that can be detected only in
   * the workspace, the agent's script in `inside/` reports it instead.
   */
  hooksOffBy?(invocation: Invocation): string | undefined
  /** Returns the command that starts the agent with pawl's hooks. */
  prepare(agentSetup: AgentSetup): Promise<string[]>
}

/** Registers `hook` for each of the space-separated `events`, in the form that Claude Code and Gemini CLI take. */
export function hooksFor(events: string, hook: object): Record<string, object[]> {
  return Object.fromEntries(events.split(' ').map((event) => [event, [{ hooks: [hook] }]]))
}

/** The first of `flags` that a command has before any `--`. */
export function flagAmong(command: string[], flags: string[]): string | undefined {
  const end = command.indexOf('--')
  return command.slice(1, end < 0 ? undefined : end).find((word) => flags.includes(word))
}

/** The first of the variables that is switched on. */
export function variableAmong(env: Env, names: string[]): string | undefined {
  return names.find((name) => /^(1|true|yes|on)$/i.test(String(env[name] ?? '').trim()))
}

export function mapServers<T>(
  servers: Record<string, McpServer>,
  local: (program: string, args: string[]) => T,
  remote: (url: string) => T,
): Record<string, T> {
  const shape = (server: McpServer): T =>
    'url' in server ? remote(server.url) : local(server.command[0] ?? '', server.command.slice(1))
  return Object.fromEntries(Object.entries(servers).map(([name, server]) => [name, shape(server)]))
}

/** Reads one of the host's settings files. Empty if there is no such file. */
export function readSettings(path: string): string {
  return tolerate([...VANISHED, 'EACCES', 'EISDIR'], () => decodeText(readFileSync(path), path)) ?? ''
}

export function readVariables(path: string): Record<string, string> {
  return definedOnly({ ...parseEnv(readSettings(path)) })
}

export function parseObject(text: string | undefined): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(text ?? '')
    return typeof value === 'object' && value !== null && !Array.isArray(value) ? value : undefined
  } catch {
    return undefined
  }
}

/** The paths of `names`, which are separated by white space, in `directory`. */
export function within(directory: string, names: string): string[] {
  return names.split(/\s+/).map((name) => `${directory}/${name}`)
}

export function namesIn(directory: string): string[] {
  return tolerate([...VANISHED, 'EACCES'], () => readdirSync(directory)) ?? []
}

/** The instructions and scripts at the top of an agent's directory, which its settings may refer to. */
export function looseFilesIn(directory: string): string[] {
  return namesIn(directory).flatMap((name) => (/\.(md|sh|py|[cm]?js)$/.test(name) ? join(directory, name) : []))
}

export function filesBelow(directory: string): string[] {
  const entries = tolerate([...VANISHED, 'EACCES'], () => readdirSync(directory, { withFileTypes: true })) ?? []
  return entries.flatMap((entry) => {
    const path = join(directory, entry.name)
    return entry.isDirectory() ? filesBelow(path) : entry.isFile() ? path : []
  })
}

/** Sorts chat files: first those whose id the command names, and then the others, latest first. */
export function likeliestFirst(paths: string[], command: string[]): string[] {
  const ids = command.join(' ').match(/[\da-f]{8}-[\da-f-]{27}/g) ?? []
  const rank = (path: string): number =>
    ids.some((id) => path.includes(id))
      ? Number.MAX_SAFE_INTEGER
      : (statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0)
  return paths
    .map((path) => ({ path, rank: rank(path) }))
    .sort((a, b) => b.rank - a.rank)
    .map(({ path }) => path)
}

/** The lines of a JSON Lines file that pass a test. A line that a crash has damaged is left out. */
export function linesOf(path: string, isWanted: (entry: Record<string, unknown>) => boolean): Buffer {
  const lines = (tolerate([...VANISHED, 'EACCES', 'EISDIR'], () => readFileSync(path, 'latin1')) ?? '').split('\n')
  const wanted = lines.filter((line) => isWanted(parseObject(tryDecodeText(Buffer.from(line, 'latin1'))) ?? {}))
  return Buffer.from(wanted.map((line) => `${line}\n`).join(''), 'latin1')
}
