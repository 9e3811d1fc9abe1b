// Answers an agent's hooks. Hooks mark where steps begin and end, and pass text to the model. They enforce nothing.

import { denialsOf, redactorOf } from '../../access/index.ts'
import { bringUpToDate } from '../../exec/index.ts'
import { AgentView, apply } from '../../history/index.ts'
import { AGENT_DIRECTORY, AGENT_FILES } from '../../model/agent-files.ts'
import { PawlError, toPawlError } from '../../model/errors.ts'
import { readable, toBytes } from '../../model/paths.ts'
import { inTerminal } from '../../model/wording.ts'
import { fetchedBy, keepProvenance, noteFetch, provenanceOf } from '../../review/index.ts'
import { captureChanges, markMoment } from '../../runtime/index.ts'
import { logFault } from '../../store/index.ts'
import { shownPath } from '../../tree/layout.ts'
import type { Caller, Workspace } from '../../workspace/index.ts'
import { briefingOf } from '../briefing/briefing.ts'
import { noteBriefed, takeUnsentComments } from '../comments.ts'
import type { SessionContext } from '../context.ts'
import { PROFILES } from '../profiles/all.ts'
import { liveSessions, updateSession } from '../records.ts'
import { closeCalls, type HookContext, openCall, openCalls } from './calls.ts'
import { followTask, isVeto } from './claude-tasks.ts'
import { callOf, type HookEvent, kindOf, outcomeOf, SUBAGENT } from './events.ts'
import { feedbackOn, takeUnreportedChanges, withCommandsOf } from './feedback.ts'
import { beginsTurn, beginTurn, completeRewind, noticeRewoundChat, setIdle, wasInterrupted } from './turns.ts'

const CONVERSATIONS_KEPT = 20
const PENDING_FEEDBACK_KEPT = 4000

export interface HookAnswer {
  /** Text to add to the model's context. */
  context?: string
  /** Text to show to the user. */
  notice?: string
  /** Why the tool must not run. */
  denial?: string
  /** Why the task must not be marked done. */
  veto?: string
}

/** Handles one hook event. `searched` says that the agent's transcript shows a web search. */
export async function answerHook(
  sessionContext: SessionContext,
  workspace: Workspace,
  caller: Caller,
  event: HookEvent,
  searched: boolean,
): Promise<HookAnswer> {
  const kind = kindOf(event)
  if (kind === 'TaskCreated' || kind === 'TaskCompleted')
    return followTask(sessionContext, workspace, caller, event).then(
      () => ({}),
      (error) => (isVeto(error) ? { veto: `pawl: ${error.message}` } : Promise.reject(error)),
    )
  return workspace.withLock('none', async (locked) => {
    // After a restart of the daemon, a capture reconnects to the supervisor.
    if (!locked.workingCopy) await captureChanges(locked)
    const { workingCopy } = locked
    const session = liveSessions(locked).find(({ id }) => id === caller.session)
    if (!workingCopy || !session) return {}
    const hookContext = { workspace: locked, workingCopy, session }
    workingCopy.noteUse()
    if (kind === 'Browse') return browse(hookContext, event.url ?? '')
    if (searched) noteFetch(locked, session.step, 'the results of a web search')
    joinConversation(hookContext, event.session_id)
    const answer = await answerEvent(
      sessionContext,
      hookContext,
      { ...caller, inside: { workspace: locked.id, step: session.step } },
      event,
    )
    rememberFetch(hookContext)
    return answer
  })
}

async function answerEvent(
  sessionContext: SessionContext,
  hookContext: HookContext,
  caller: Caller,
  event: HookEvent,
): Promise<HookAnswer> {
  const { workspace, session } = hookContext
  const briefing = async (isForSubagent = false): Promise<string> =>
    (await briefingOf(sessionContext, await AgentView.of(workspace), caller, { isForSubagent })).text
  switch (kindOf(event)) {
    case 'SessionStart':
      return { context: noteBriefed(workspace, session.id, await briefing()) }
    case 'SubagentStart': {
      const own = `${AGENT_DIRECTORY}/${AGENT_FILES.scopes}/${event.agent_id?.toLowerCase().replace(/\W/g, '').slice(0, 40) || 'subagent'}/`
      return { context: `${await briefing(true)}\nYou are a subagent. Keep notes of your own in ${own}.` }
    }
    case 'UserPromptSubmit': {
      const wasIdle = Boolean(session.isIdle)
      await closeRest(hookContext, event.agent_id)
      await setIdle(hookContext, false)
      const isTurn = beginsTurn(event)
      const rewound = isTurn ? [noticeRewoundChat(hookContext, event), await completeRewind(hookContext, wasIdle)] : []
      const notices = await bringUpToDate(workspace).catch((error) => [toPawlError(error)])
      if (isTurn) beginTurn(hookContext, event, redactorOf(workspace).text(event.prompt ?? ''))
      return {
        notice: rewound.filter(Boolean).join('\n'),
        context: [
          takeUnreportedChanges(workspace, session),
          ...notices.map((notice) => `pawl: ${inTerminal(notice).message}`),
          event.agent_id ? '' : takeUnsentComments(workspace, session.id),
        ]
          .filter(Boolean)
          .join('\n'),
      }
    }
    case 'PreToolUse': {
      const call = callOf(event)
      if (call.server && session.mcp?.every((name) => name.replaceAll('-', '_') !== call.server?.replaceAll('-', '_')))
        return { denial: `pawl.yaml does not let the agent ${session.agent} use the MCP server ${call.server}` }
      if (!event.agent_id) await setIdle(hookContext, false)
      if (call.startsSubagent) await markMoment(workspace, caller, ['before', 'subagent'])
      await openCall(hookContext, call, event.agent_id)
      return {}
    }
    case 'PostToolUse':
    case 'PostToolUseFailure': {
      const feedback = await finishCall(hookContext, event)
      // Keep the news for the main agent: a subagent ends soon, and the news would be lost with it.
      const news = isFromSubagent(hookContext, event)
        ? []
        : [takeUnreportedChanges(workspace, session), takeUnsentComments(workspace, session.id)]
      return { context: [feedback, ...news].filter(Boolean).join('\n') }
    }
    case 'PreCompact':
      await markMoment(workspace, caller, ['before', 'compaction'])
      return {}
    case 'PostToolBatch':
      await closeRest(hookContext, event.agent_id)
      return {}
    case 'Stop':
      await closeRest(hookContext, event.agent_id)
      if (event.agent_id) return {}
      await setIdle(hookContext, true)
      return { notice: noticeRewoundChat(hookContext, event) }
    default:
      return {}
  }
}

/** Whether a subagent sent the event. Gemini CLI does not say, but its main agent waits in the call that started one. */
function isFromSubagent(hookContext: HookContext, event: HookEvent): boolean {
  const { workspace, session } = hookContext
  if (session.profile !== 'gemini') return Boolean(event.agent_id)
  return openCalls(hookContext).some(({ tag }) => SUBAGENT.test(workspace.log.started(tag)?.command?.[0] ?? ''))
}

/** Ends a turn that the user has interrupted, as its `Stop` hook would have. What is written later is not the turn's. */
export async function endInterruptedTurn(hookContext: HookContext): Promise<void> {
  if (!wasInterrupted(hookContext)) return
  await closeRest(hookContext, undefined)
  await setIdle(hookContext, true)
}

async function finishCall(hookContext: HookContext, event: HookEvent): Promise<string> {
  const { workspace, session } = hookContext
  const call = callOf(event)
  const open = openCalls(hookContext).find(({ id }) => id === call.id)
  if (!open) return ''
  await closeCalls(hookContext, [open], outcomeOf(event, call))
  const step = withCommandsOf(workspace, open.tag)
  if (!step) return ''
  // A conflict leaves the changes pending, and the apply at the session's end reports it.
  const applied =
    session.applier && step.changes.length + step.git.length > 0
      ? await apply(workspace, { ...session.applier, trigger: 'apply' }, { parent: open.tag }).catch((error) =>
          logFault('could not apply after a tool call', error, workspace),
        )
      : undefined
  const edited = call.isEdit ? call.paths.map((path) => readable(shownPath(workspace.layout, toBytes(path)))) : []
  return feedbackOn(workspace, step, {
    denied: denialsOf(workspace, step, open.denied),
    edited,
    wasApplied: applied?.step !== undefined,
  })
}

/**
 * Closes the calls of one agent or subagent that are still open. No hook ends a call that the user refused or
 * interrupted, or a command that the agent stopped waiting for.
 */
async function closeRest(hookContext: HookContext, by: string | undefined): Promise<void> {
  const { workspace, session } = hookContext
  const calls = openCalls(hookContext).filter((call) => call.by === by)
  await closeCalls(hookContext, calls, {})
  const feedback = calls
    .flatMap(({ tag }) => withCommandsOf(workspace, tag) ?? [])
    .map((step) => feedbackOn(workspace, step))
    .filter(Boolean)
  if (feedback.length > 0)
    updateSession(workspace, session.id, {
      untold: [session.untold ?? [], feedback].flat().join('\n').slice(-PENDING_FEEDBACK_KEPT),
    })
}

function browse({ workingCopy, session }: HookContext, url: string): HookAnswer {
  const client = workingCopy.steps.runs.get(session.step)?.client
  if (!session.profile || !PROFILES[session.profile].loginPage.test(url) || !client?.browse)
    throw new PawlError(
      'forbidden',
      "only the page of the agent's own login is opened, and only for a person at a terminal",
    )
  client.browse(url)
  return {}
}

/**
 * Records that the session is in a conversation. A resumed conversation still holds the text that it fetched in an
 * earlier session, so this session is marked as having fetched it too.
 */
function joinConversation({ workspace, session }: HookContext, id = ''): void {
  if (session.conversations.includes(id)) return
  session.conversations = [...session.conversations, id].slice(-CONVERSATIONS_KEPT)
  updateSession(workspace, session.id, { conversations: session.conversations })
  const from = provenanceOf(workspace, `conversation ${id}`)?.doubt
  if (from) noteFetch(workspace, session.step, from)
}

/** Records that the session's conversations hold fetched text, for later sessions that resume them. */
function rememberFetch({ workspace, session }: HookContext): void {
  const doubt = fetchedBy(workspace, session.step)
  const ids = doubt ? session.conversations.filter(Boolean).map((id) => `conversation ${id}`) : []
  const unknown = ids.filter((id) => !provenanceOf(workspace, id))
  keepProvenance(workspace, new Map(unknown.map((id) => [id, { by: 'agent', sessions: [session.id], doubt }])))
}
