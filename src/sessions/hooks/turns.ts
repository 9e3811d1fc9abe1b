// Logs an agent's prompts, and follows the agent when its user rewinds it.

import { fstatSync } from 'node:fs'
import { useOwnCopy } from '../../access/index.ts'
import { hasChanges, turnAt, undo } from '../../history/index.ts'
import { readFully } from '../../linux/editor.ts'
import { toPawlError } from '../../model/errors.ts'
import { cliIn, joinHints, prose } from '../../model/hints.ts'
import type { BytePath } from '../../model/paths.ts'
import { KiB, MiB } from '../../model/units.ts'
import { inTerminal, render } from '../../model/wording.ts'
import { withoutMiddle } from '../../protocol/transcript.ts'
import { captureChanges } from '../../runtime/index.ts'
import { type Locked, Transaction } from '../../workspace/index.ts'
import { realPathOf } from '../host-files.ts'
import { parseObject } from '../profiles/profile.ts'
import { updateSession } from '../records.ts'
import type { HookContext } from './calls.ts'
import type { HookEvent } from './events.ts'
import { listPaths } from './feedback.ts'

const PROMPT_KEPT = 64 * KiB
const TURNS_KEPT = 100
/** How far into a turn's part of the transcript its prompt is looked for. The prompt may hold an image. */
const TRANSCRIPT_READ = 8 * MiB
/** How much of the transcript's end is searched for an interruption, after which the agent writes little. */
const TRANSCRIPT_END = 64 * KiB
/** How the note of an interruption begins. A tool's output that quotes it has its quotation marks escaped. */
const INTERRUPTED = '"content":[{"type":"text","text":"[Request interrupted by user'

/** Whether the event is a prompt for the main agent, and not a subagent's task or the news that a command has ended. */
export function beginsTurn({ agent_id: subagent, prompt = '' }: HookEvent): boolean {
  return !subagent && !prompt.startsWith('<task-notification>')
}

/** Logs a prompt as a step, whose checkpoint is the state before the turn. `text` must be redacted. */
export function beginTurn(hookContext: HookContext, event: HookEvent, text: string): void {
  const { workspace, session } = hookContext
  const { actor = 'unknown', unattended } = workspace.log.started(session.step) ?? {}
  const transaction = new Transaction(workspace)
  const caller = { actor, trigger: 'hook', session: session.id, unattended }
  const step = transaction.start('prompt', caller, { parent: session.step })
  transaction.keepPrompt(step, [withoutMiddle(text, PROMPT_KEPT)])
  transaction.end(step)
  transaction.commit({ durable: false })
  const transcript = transcriptOf(hookContext, event)
  const offset = (transcript && useOwnCopy(workspace, transcript, (fd) => fstatSync(fd).size)) || 0
  const turns = [...turnsOf(hookContext), { step, id: event.prompt_id, offset }].slice(-TURNS_KEPT)
  updateSession(workspace, session.id, { turns, transcript })
}

/** Notes whether the agent works or waits for a prompt. What it wrote until now is logged as of the time before. */
export async function setIdle({ workspace, session }: HookContext, isIdle: boolean): Promise<void> {
  if (Boolean(workspace.agentState.sessions?.[session.id]?.isIdle) === isIdle) return
  await captureChanges(workspace)
  updateSession(workspace, session.id, isIdle ? { isIdle, transcript: undefined } : { isIdle: undefined })
}

/** Whether the user has interrupted the running turn. Claude Code sends no hook for that, but notes it in its transcript. */
export function wasInterrupted(hookContext: HookContext): boolean {
  const { workspace, session } = hookContext
  const { id, offset = 0 } = turnsOf(hookContext).at(-1) ?? {}
  if (!session.transcript || !id) return false
  const end = useOwnCopy(workspace, session.transcript, (fd) =>
    readPart(fd, Math.max(offset, fstatSync(fd).size - TRANSCRIPT_END)),
  )
  return (end?.split('\n') ?? [])
    .filter((line) => line.includes(INTERRUPTED))
    .map(parseObject)
    .some((entry) => entry?.type === 'user' && entry.promptId === id && !entry.isSidechain)
}

/**
 * If the agent has put its edited files back since its last turn, takes back the rest of the turns that it rewound.
 * `wasIdle` says that the last turn was seen to end. Returns what to tell the user.
 */
export async function completeRewind(hookContext: HookContext, wasIdle: boolean): Promise<string> {
  const { workspace, session } = hookContext
  const last = turnsOf(hookContext).at(-1)?.step
  // If the last turn was never seen to end, what was written since its last call is not logged yet.
  if (session.transcript) await captureChanges(workspace)
  if (last === undefined || session.profile !== 'claude') return ''
  const { rewound } = turnAt(workspace, last)
  // A user cannot rewind while a turn runs. So if the turn went on to its end, those writes were the agent's own work.
  if (!rewound || (wasIdle && rewound === 'in an open turn')) return ''
  // This has an agent's rights, since any process of the session can send a hook. So it never changes the host.
  const { actor = 'unknown' } = workspace.log.started(session.step) ?? {}
  try {
    const { step, notices } = await undo(workspace, { actor, trigger: 'rewind', role: 'agent' }, String(last))
    const paths = listPaths(step?.changes ?? [])
    const done = prose`pawl took back the rest of what you rewound: ${paths || 'only Git'}. To keep that, run ${cliIn(workspace.subject)`undo ${step?.step ?? 0}`}`
    const said = step && step.changes.length + step.git.length > 0 ? [render(done, 'terminal')] : []
    return [...said, ...notices.map((notice) => `pawl: ${inTerminal(notice).message}`)].join('\n')
  } catch (error) {
    const why = inTerminal(toPawlError(error)).message
    return `${leftBehind(workspace, [last])}\npawl could not do that by itself: ${why}`
  }
}

/**
 * Looks in Claude Code's transcript for the message that the last prompt follows. If an earlier prompt followed the
 * same one, the user went back to there. They may have meant to keep the files, so this only returns what to tell them.
 */
export function noticeRewoundChat(hookContext: HookContext, event: HookEvent): string {
  const { workspace, session } = hookContext
  const earlier = turnsOf(hookContext).slice(0, -1)
  const last = turnsOf(hookContext).at(-1)
  if (!last?.id || last.follows !== undefined) return ''
  const { id, offset } = last
  const transcript = transcriptOf(hookContext, event)
  const part = transcript ? useOwnCopy(workspace, transcript, (fd) => readPart(fd, offset)) : undefined
  const message = (part?.split('\n') ?? [])
    .filter((line) => line.includes(id))
    .map(parseObject)
    .find((entry) => entry?.type === 'user' && entry.promptId === id)
  if (!message) return ''
  const follows = `${event.session_id} ${message.parentUuid}`.slice(0, 200)
  const at = earlier.findIndex((turn) => turn.follows === follows)
  const dropped = at < 0 ? [] : earlier.splice(at)
  updateSession(workspace, session.id, { turns: [...earlier, { ...last, follows }] })
  const standing = dropped.map(({ step }) => step).filter((step) => hasChanges(workspace, turnAt(workspace, step)))
  return standing.length > 0 ? leftBehind(workspace, standing.reverse()) : ''
}

function leftBehind({ subject }: Locked, prompts: number[]): string {
  const commands = prompts.map((step) => prose`${cliIn(subject)`undo ${step}`}`)
  return render(
    prose`pawl: changes of the turns that you rewound are still in the workspace. To take them back, run ${joinHints(commands, ', then ')}`,
    'terminal',
  )
}

function turnsOf({ workspace, session }: HookContext) {
  return workspace.agentState.sessions?.[session.id]?.turns ?? []
}

/** The path of Claude Code's transcript, if the event names one among the agent's own files. */
function transcriptOf({ session }: HookContext, event: HookEvent): BytePath | undefined {
  const path =
    session.profile === 'claude' && event.transcript_path?.startsWith('/') && realPathOf(event.transcript_path)
  return path && session.own.some((own) => path.startsWith(own)) ? path : undefined
}

function readPart(fd: number, offset: number): string {
  const length = Math.max(0, Math.min(fstatSync(fd).size - offset, TRANSCRIPT_READ))
  return readFully(fd, Buffer.allocUnsafe(length), offset).toString()
}
