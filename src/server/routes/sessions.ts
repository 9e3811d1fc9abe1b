// The briefing, notes and memory, and the agents with their hooks.

import { provideOwn } from '../../access/index.ts'
import { readBody } from '../../api/index.ts'
import { AgentView, hostState } from '../../history/index.ts'
import { PawlError } from '../../model/errors.ts'
import { MiB } from '../../model/units.ts'
import {
  answerHook,
  briefingOf,
  listAgents,
  listMemory,
  parseEvent,
  promote,
  review,
  wrapUpEnded,
  writeNote,
} from '../../sessions/index.ts'
import { route, withLock } from '../route.ts'

/** The size limit is high because a hook event carries a tool's whole result, which may be an image. */
const HOOK_BODY_BYTES = 64 * MiB

export const sessionRoutes = [
  route({
    at: 'GET /workspaces/:workspace/briefing',
    summary: 'What a new session is told',
    needs: 'viewer',
    async handle({ sessionContext, workspace, identity }) {
      await wrapUpEnded(sessionContext, workspace)
      return workspace.withLock('none', async (locked) =>
        briefingOf(sessionContext, await AgentView.of(locked), identity, { host: await hostState(locked) }),
      )
    },
  }),
  route({
    at: 'GET /workspaces/:workspace/agents',
    summary: 'The agents that can be run, and whether each needs a fork of its own first',
    needs: 'viewer',
    handle: ({ workspace }) => listAgents(workspace),
  }),
  route({
    at: 'POST /workspaces/:workspace/notes',
    summary: 'Write a stamped note into `.agent/`',
    needs: 'agent',
    handle: ({ workspace, identity, input }) => writeNote(workspace, identity, input),
  }),
  route({
    at: 'POST /workspaces/:workspace/notes/promote',
    summary: 'Move an artifact from `wip/` to `done/`, if its check passes',
    needs: 'agent',
    handle: ({ workspace, identity, input }) => promote(workspace, identity, input),
  }),
  route({
    at: 'GET /workspaces/:workspace/memory',
    summary: 'Its memory, and whether each note is served',
    needs: 'viewer',
    handle: withLock('none', async (workspace, { role }, { whole }) =>
      listMemory(await AgentView.of(workspace), role === 'agent' ? undefined : whole).map((note) =>
        role === 'agent' && (note.status === 'withheld' || note.status === 'superseded')
          ? { ...note, summary: '' }
          : note,
      ),
    ),
  }),
  route({
    at: 'POST /workspaces/:workspace/memory/review',
    summary: 'Accept or reject memory. With no paths, all that waits',
    needs: 'reviewer',
    handle: withLock('none', (workspace, caller, input) =>
      review(workspace, caller, input.verdict, input.paths ?? [], input.seen),
    ),
  }),
  route({
    at: 'POST /workspaces/:workspace/mcp',
    summary: "Add the MCP server to the copy of pawl that the caller's workspace has",
    needs: 'agent',
    async handle({ registry, identity: { inside } }) {
      const workingCopy = inside && registry.get(inside.workspace).workingCopy
      if (workingCopy) await provideOwn(workingCopy, 'mcp.cjs', 'dist')
    },
  }),
  route({
    at: 'POST /agent-hook',
    disk: 'none',
    summary: "An event of Claude Code's hooks, from a session in a workspace",
    needs: 'agent',
    async handle({ sessionContext, registry, identity, input, request }) {
      if (!identity.inside) throw new PawlError('invalid', 'hooks come from inside a workspace')
      const event = parseEvent(await readBody(request, HOOK_BODY_BYTES))
      const workspace = registry.get(identity.inside.workspace)
      const { context, denial, veto, notice } = await answerHook(
        sessionContext,
        workspace,
        identity,
        event,
        input.searched === true,
      )
      if (veto) return { decision: 'block', reason: veto }
      const said = denial
        ? { permissionDecision: 'deny', permissionDecisionReason: denial }
        : context && { additionalContext: context }
      return {
        ...(said && { hookSpecificOutput: { hookEventName: event.hook_event_name, ...said } }),
        ...(notice && { systemMessage: notice }),
      }
    },
  }),
]
