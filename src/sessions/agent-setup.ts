// Prepares the files, variables and command line that an agent starts with in the workspace.

import { readFileSync } from 'node:fs'
import { posix } from 'node:path'
import { provideOwn, ruleFor } from '../access/index.ts'
import { AgentView } from '../history/index.ts'
import { AGENT_FILES, isAt } from '../model/agent-files.ts'
import { decodeText } from '../model/encoding.ts'
import { tolerate, VANISHED } from '../model/errors.ts'
import { cliIn, prose } from '../model/hints.ts'
import { toBytes, toText } from '../model/paths.ts'
import { type Env, packagePath } from '../model/programs.ts'
import { isClosed, isRestricted } from '../model/rules.ts'
import { worded } from '../model/wording.ts'
import type { Notice } from '../protocol/api.ts'
import { INSIDE } from '../protocol/home.ts'
import { isOutside, keyOf, pathOf } from '../tree/layout.ts'
import type { Caller, Locked, WorkingCopy, Workspace } from '../workspace/index.ts'
import type { AgentLaunch } from './agents.ts'
import { briefingOf } from './briefing/briefing.ts'
import { noteBriefed } from './comments.ts'
import type { SessionContext } from './context.ts'
import { listMemory } from './memory.ts'
import { PROFILES } from './profiles/all.ts'
import { namesIn, type Places, readSettings } from './profiles/profile.ts'

const CLAUDE_MEMORY = AGENT_FILES.claudeMemory
/** The directory of pawl's `xdg-open`, which comes first on a session's PATH. */
const OPENERS = 'openers'

interface Start {
  id: string
  caller: Caller
  agentLaunch: AgentLaunch
  cwd: string
  env: Record<string, string>
  mayReadHost: boolean
  variables: Record<string, string>
  isPrivate(path: string): boolean
}

/** Provides the agent's files and adds its variables to `start.env`. Returns the command to start. */
export async function prepareAgent(
  sessionContext: SessionContext,
  workspace: Locked,
  workingCopy: WorkingCopy,
  start: Start,
): Promise<string[]> {
  const { id, agentLaunch, env } = start
  const provide = async (name: string, content: object | string): Promise<string> => {
    await workingCopy.provide(`sessions/${id}/${name}`, () =>
      typeof content === 'string' ? content : JSON.stringify(content),
    )
    return `${INSIDE.directory}/sessions/${id}/${name}`
  }
  const briefing = async (): Promise<string> =>
    noteBriefed(workspace, id, (await briefingOf(sessionContext, await AgentView.of(workspace), start.caller)).text)
  env.PAWL_SESSION = id
  if (!agentLaunch.profile) {
    env.PAWL_BRIEFING = await provide('briefing.md', await briefing())
    return agentLaunch.command
  }
  await provideOwn(workingCopy, 'hook', 'inside')
  await workingCopy.provide(`${OPENERS}/xdg-open`, () => readFileSync(packagePath('inside/xdg-open')))
  env.BROWSER = `${INSIDE.directory}/${OPENERS}/xdg-open`
  if (env.PATH) env.PATH = `${INSIDE.directory}/${OPENERS}:${env.PATH}`
  const view = new AgentView(workspace)
  const memory = pathOf(workspace.layout, view.key(CLAUDE_MEMORY))
  return PROFILES[agentLaunch.profile].prepare({
    command: agentLaunch.command,
    env,
    mcp: agentLaunch.mcp,
    provide,
    briefing,
    variables: start.variables,
    isPrivate: start.isPrivate,
    memory:
      withheldOfClaude(view).length > 0 || isRestricted(ruleFor(workspace, memory)?.rule) ? undefined : toText(memory),
    read: (path) => readAsInside(workspace, start, path),
    provideOwn: (name) => provideOwn(workingCopy, name, 'inside').then(() => `${INSIDE.directory}/${name}`),
  })
}

export function memoryNotices(workspace: Workspace, { profile }: AgentLaunch): Notice[] {
  const [first] = profile === 'claude' ? withheldOfClaude(new AgentView(workspace)) : []
  if (!first) return []
  const message = `Claude's own memory is off for this session, because ${first} must not be served`
  return [
    worded({ code: 'unreviewed-notes', message, hint: prose`review it with ${cliIn(workspace.subject)`memory ls`}` }),
  ]
}

/** Warns if a flag, variable or setting turns the agent's hooks off. pawl does not override such a switch. */
export function hookNotices(
  workspace: Workspace,
  start: Pick<Start, 'agentLaunch' | 'cwd' | 'mayReadHost'> & { env: Env; places: Places | undefined },
): Notice[] {
  const { agentLaunch, env, mayReadHost, places } = start
  const read = (path: string): string | undefined => readAsInside(workspace, start, path)
  const profile = agentLaunch.profile && PROFILES[agentLaunch.profile]
  const cause = profile?.hooksOffBy?.({
    command: agentLaunch.command,
    env,
    settings: [
      ...(mayReadHost ? (places?.settings ?? []) : []).map(readSettings),
      ...(places?.projectSettings ?? []).flatMap((path) => read(path) ?? []),
    ],
    read,
    list: (directory) => (mayReadHost ? namesIn(directory) : []),
  })
  if (!cause) return []
  const message = `${agentLaunch.name}'s hooks are switched off by ${cause}, so its tool calls will not be steps of their own, and it will not be told what they did`
  return [{ code: 'hooks-disabled', message, hint: 'its writes are held back all the same, and the rules still hold' }]
}

/**
 * The files in Claude Code's memory that are withheld or superseded. Claude Code loads its memory by itself, so it gets
 * all of it or none.
 */
function withheldOfClaude(view: AgentView): string[] {
  return listMemory(view).flatMap(({ path, status }) => {
    const inner = path.slice(path.indexOf('/') + 1)
    const isClaudes = isAt(inner, CLAUDE_MEMORY) || isAt(CLAUDE_MEMORY, inner.toLowerCase())
    return isClaudes && (status === 'withheld' || status === 'superseded') ? path : []
  })
}

function readAsInside(
  workspace: Workspace,
  { cwd, mayReadHost }: Pick<Start, 'cwd' | 'mayReadHost'>,
  given: string,
): string | undefined {
  const path = posix.resolve(cwd, given)
  const key = keyOf(workspace.layout, toBytes(path))
  const entry = workspace.state.head.at(key)
  if (isClosed(ruleFor(workspace, toBytes(path))?.rule)) return undefined
  if (entry?.type === 'file') return decodeText(workspace.store.read(entry), path)
  return mayReadHost && isOutside(key)
    ? tolerate([...VANISHED, 'EACCES', 'EISDIR'], () => decodeText(readFileSync(path), path))
    : undefined
}
