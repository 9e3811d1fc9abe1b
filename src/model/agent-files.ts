// The names in `.agent/`.
import { posix } from 'node:path'
import { PawlError } from './errors.ts'

export const AGENT_DIRECTORY = '.agent'

export const AGENT_FILES = {
  goal: 'goals/goal.md',
  plan: 'plan.md',
  context: 'context.md',
  progress: 'progress.json',
  errors: 'errors.log',
  decisions: 'logs/decisions.md',
  logs: 'logs',
  wip: 'wip',
  /** Other tools' name for `wip`. */
  output: 'output',
  done: 'done',
  memory: 'memory',
  /** Where Claude Code's own memory is pointed. */
  claudeMemory: 'memory/claude',
  inbox: 'inbox',
  steps: 'steps',
  store: 'store',
  scopes: 'agents',
  /** What holds on one machine alone. Git ignores it. */
  local: '.local',
} as const

/** Whether `path` is one of `places` or lies below one, in any letter case. */
export function isAt(path: string, ...places: string[]): boolean {
  return places.some((place) => `${path.toLowerCase()}/`.startsWith(`${place}/`))
}

/** What a caller means by a path in `.agent/`, relative to that. */
export function agentPath(given: string): string {
  const path = posix.normalize(given).replace(/^\.agent\//i, '')
  if (!/^(\/|\.\.?(\/|$)|[a-z]:)|[\\\p{Cc}]|\/$|(^|\/)\.git(\/|$)|[^/]{201}/iu.test(path)) return path
  throw new PawlError('invalid', `${JSON.stringify(given)} is no path of a file in ${AGENT_DIRECTORY}/`, {
    hint: 'write it like memory/build.md',
  })
}
