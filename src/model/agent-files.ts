// The layout of `.agent/`, the directory in a project where agents keep their plans, tasks and memory.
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
  /** pawl points Claude Code's own memory at this directory, so that it is reviewed like any other note. */
  claudeMemory: 'memory/claude',
  inbox: 'inbox',
  steps: 'steps',
  store: 'store',
  scopes: 'agents',
  /** State that is valid only on this machine. Git ignores it. */
  local: '.local',
} as const

/** The goal that `pawl init` writes. Until someone edits it, the project has no goal. */
export const BLANK_GOAL = '# Goal\n\nWhat is to be done.\n\n## Acceptance criteria\n\n- How to tell that it is done.'

/** Whether `path` is one of `places` or lies below one, in any letter case. */
export function isAt(path: string, ...places: string[]): boolean {
  return places.some((place) => `${path.toLowerCase()}/`.startsWith(`${place}/`))
}

/** Normalizes a path from a caller so that it is relative to `.agent/`. Throws if it cannot name a file there. */
export function agentPath(given: string): string {
  const path = posix.normalize(given).replace(/^\.agent\//i, '')
  if (!/^(\/|\.\.?(\/|$)|[a-z]:)|[\\\p{Cc}]|\/$|(^|\/)\.git(\/|$)|[^/]{201}/iu.test(path)) return path
  throw new PawlError('invalid', `${JSON.stringify(given)} is no path of a file in ${AGENT_DIRECTORY}/`, {
    hint: 'write it like memory/build.md',
  })
}
