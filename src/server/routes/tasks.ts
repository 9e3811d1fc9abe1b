import { AgentView } from '../../history/index.ts'
import type { TaskInfo } from '../../protocol/handoff.ts'
import { addTask, claimTask, endTask, listChecks, listTasks, recoverTasks, renewClaim } from '../../sessions/index.ts'
import { claimWhenFree } from '../../state/task-graph.ts'
import { route, withLock } from '../route.ts'

export const taskRoutes = [
  route({
    at: 'GET /workspaces/:workspace/checks',
    summary: 'Its checks, and whether each still holds',
    needs: 'viewer',
    handle: withLock('none', async (workspace, caller) => listChecks(await AgentView.of(workspace), caller)),
  }),
  route({
    at: 'GET /workspaces/:workspace/tasks',
    summary: 'Its tasks',
    needs: 'viewer',
    handle: ({ sessionContext, workspace, identity }) => listTasks(sessionContext, workspace, identity),
  }),
  route({
    at: 'POST /workspaces/:workspace/tasks',
    summary: 'Add a task. Adding the very same one again changes nothing',
    needs: 'agent',
    handle: ({ sessionContext, workspace, identity, input }) => addTask(sessionContext, workspace, identity, input),
  }),
  route({
    at: 'POST /workspaces/:workspace/tasks/end',
    summary: 'Release, finish, fail or cancel a task. Finishing runs its check first',
    needs: 'agent',
    handle: ({ sessionContext, workspace, identity, input }) => endTask(sessionContext, workspace, identity, input),
  }),
  route({
    at: 'POST /workspaces/:workspace/tasks/recover',
    summary: 'Replace a damaged progress.json with its last good version',
    needs: 'agent',
    handle: ({ workspace, identity }) => recoverTasks(workspace, identity),
  }),
  route({
    at: 'POST /workspaces/:workspace/claims',
    summary: 'Claim a task, by default the first that is free. The answer has none if none is',
    needs: 'agent',
    async handle({ sessionContext, workspace, identity, input, gone }) {
      const attempt = (): Promise<TaskInfo | undefined> => claimTask(sessionContext, workspace, identity, input)
      return {
        task: await (input.wait
          ? claimWhenFree(attempt, () => listTasks(sessionContext, workspace, identity), input.id, gone)
          : attempt()),
      }
    },
  }),
  route({
    at: 'POST /workspaces/:workspace/claims/renew',
    summary: 'Make a claim last longer',
    needs: 'agent',
    handle: ({ sessionContext, workspace, identity, input }) => renewClaim(sessionContext, workspace, identity, input),
  }),
]
