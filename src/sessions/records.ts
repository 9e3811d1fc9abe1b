// The sessions that a workspace has not wrapped up yet.

import { type Locked, type SessionRecord, updateSettings, type Workspace } from '../workspace/index.ts'

export interface Session extends SessionRecord {
  id: string
}

export function sessionsOf({ agentState }: Workspace): Session[] {
  return Object.entries(agentState.sessions ?? {}).map(([id, record]) => ({ ...record, id }))
}

export function liveSessions(workspace: Workspace): Session[] {
  return sessionsOf(workspace).filter(({ step }) => workspace.workingState.open.includes(step))
}

/** Updates a session's record, or deletes it if `changes` is undefined. */
export function updateSession(workspace: Locked, id: string, changes: Partial<SessionRecord> | undefined): void {
  const { [id]: record, ...others } = workspace.agentState.sessions ?? {}
  if (record)
    updateSettings(workspace, {
      agentState: { sessions: changes ? { ...others, [id]: { ...record, ...changes } } : others },
    })
}
