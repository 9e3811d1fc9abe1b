// Fetches workspace and checkpoint names for completion. Pressing Tab must not start a daemon, create a workspace, or
// wait long for a busy one.
import { setTimeout } from 'node:timers/promises'
import { type Common, connection, pawl, projectOf, usualWorkspace } from '../context.ts'

const PATIENCE_MS = 2000

export function workspaceNames(given: Common): Promise<string[]> {
  return ifAtHand(async () => (await pawl().workspaces.list({ project: projectOf(given) })).map(({ name }) => name))
}

export function checkpointNames(given: Common): Promise<string[]> {
  return ifAtHand(async () => {
    const name = given.workspace ?? usualWorkspace()
    const workspace = await pawl().workspaces.open({ project: projectOf(given), name, existing: true })
    return (await workspace.log()).flatMap(({ names = [] }) => names)
  })
}

async function ifAtHand(ask: () => Promise<string[]>): Promise<string[]> {
  if (!(await connection().isUp())) return []
  return Promise.race([ask().catch(() => []), setTimeout(PATIENCE_MS, [])])
}
