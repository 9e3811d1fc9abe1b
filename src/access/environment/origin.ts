import type { Origin, WorkingCopy, Workspace } from '../../workspace/index.ts'

/** Returns the host environment that a step came from. A step from an earlier daemon gets this daemon's instead. */
export function originOf({ log, agentState }: Workspace, workingCopy: WorkingCopy | undefined, tag: number): Origin {
  const known = workingCopy?.steps.origins.get(tag)
  if (known) return known
  const session = agentState.sessions?.[log.started(tag)?.session ?? '']
  return { env: { ...process.env, SSH_AUTH_SOCK: undefined }, provider: session?.isOwners && session.provider }
}
