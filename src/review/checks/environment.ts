// Which variables a check runs with, and which of them its result depends on.

import { givenVariables } from '../../access/index.ts'
import { SET_BY_AGENTS } from '../../policy/terminal-variables.ts'
import type { RunRequest } from '../../protocol/run.ts'
import type { Caller, Workspace } from '../../workspace/index.ts'

type Request = Pick<RunRequest, 'env' | 'pass'>

/** Returns the caller's request for a check, without the variables that this caller may not choose. */
export function requestForCheck(caller: Caller, { env, pass }: Request, isDeclared: boolean): Request {
  const { starter, profile, role } = caller
  const isAgentsToken = role === 'agent' && caller.host !== undefined && !caller.inside
  if (isDeclared && isAgentsToken) return {}
  // A caller outside the workspace has no `starter` to be held to, so its own variables stand.
  if (!starter) return { env, pass }
  if (isDeclared || !env) return { env: starter.env }
  if (!profile) return { env }
  // An agent sets and removes some variables for every command. With those, the check would be stale for everyone else.
  const chosen = Object.entries(env).filter(([name]) => !SET_BY_AGENTS.test(name))
  return { env: { ...starter.env, ...Object.fromEntries(chosen) } }
}

/**
 * The variables of a check that `caller` starts, without what pawl adds for its own needs, such as placeholders and
 * certificates. So they are alike whether the check starts inside the workspace or outside.
 */
export function variablesOfCheck(
  workspace: Workspace,
  caller: Caller,
  request: Request,
  isDeclared: boolean,
): Record<string, string> {
  const { starter, inside } = caller
  const allowed = requestForCheck(caller, request, isDeclared)
  const { env } = allowed
  // A daemon that took over a running step does not know which variables that step was started with.
  if (inside && !starter && env) return env
  if (!starter || !env) {
    const { inherited, meant } = givenVariables(workspace, inside ? undefined : caller.host, allowed)
    return { ...inherited, ...workspace.config.env, ...meant }
  }
  const isChosen = (name: string): boolean => env[name] !== starter.env[name]
  return Object.fromEntries([
    ...Object.entries(starter.variables).filter(([name]) => !isChosen(name)),
    ...Object.entries(env).filter(([name]) => isChosen(name)),
  ])
}
