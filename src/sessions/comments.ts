// Gives an agent the reviewer's open comments. Each session gets each comment once, whole: in its briefing if that has
// room for it, and otherwise with a tool result or a prompt.

import { describeComments, isOpen, type StoredComment, storedComments } from '../history/index.ts'
import { oneLine, printable, tidyText } from '../model/text.ts'
import { count } from '../model/units.ts'
import type { Comment } from '../protocol/record.ts'
import { type Locked, Transaction, type Workspace } from '../workspace/index.ts'

/** Claude Code passes on little more than 9,000 characters uncut, and other feedback may come with the comments. */
const SENT_AT_ONCE = 6000
const ADVICE = 'Act on each, or tell the user why not. Only a person can resolve one.'

/** The lines of the briefing's section on comments. */
export function commentLines(workspace: Workspace): string[] {
  const comments = describeComments(workspace, forAgents(workspace))
  return comments.length > 0 ? [ADVICE, ...comments.flatMap((comment) => format(comment).split('\n'))] : []
}

/** Records that the session has the comments which its briefing holds whole. Returns the briefing. */
export function noteBriefed(workspace: Locked, session: string, briefing: string): string {
  const whole = unsent(workspace, session).filter((comment) => briefing.includes(`\n${format(comment)}\n`))
  markSent(workspace, session, whole)
  return briefing
}

/** Returns the comments that the session has not been given, as many as fit, and records that it now has them. */
export function takeUnsentComments(workspace: Locked, session: string): string {
  const waiting = unsent(workspace, session)
  let room = SENT_AT_ONCE
  const taken = waiting.filter((comment, at) => {
    room -= format(comment).length
    return room >= 0 || at === 0
  })
  if (taken.length === 0) return ''
  markSent(workspace, session, taken)
  const rest = waiting.length - taken.length
  return [
    'pawl: the person who reviews your changes has commented on them:',
    ...taken.map(format),
    ...(rest > 0 ? [`${count(rest, 'more comment')} will come with your next tool results.`] : []),
    ADVICE,
  ].join('\n')
}

function forAgents({ log }: Workspace): StoredComment[] {
  return storedComments(log).filter((comment) => isOpen(comment) && !comment.written.imported)
}

function unsent(workspace: Workspace, session: string): Comment[] {
  return describeComments(
    workspace,
    forAgents(workspace).filter(({ sentTo }) => !sentTo.includes(session)),
  )
}

function markSent(workspace: Locked, session: string, comments: Comment[]): void {
  if (comments.length === 0) return
  const transaction = new Transaction(workspace)
  transaction.add(workspace.log.lastStep, { type: 'comments-sent', ids: comments.map(({ id }) => id), session })
  transaction.commit({ durable: false })
}

/**
 * The path and the quoted line are the agent's own text, so they are quoted on one line, where they cannot pass for the
 * reviewer's words. Those are indented, so that they cannot pass for a heading.
 */
function format({ id, path, line, side, quote, outdated, text }: Comment): string {
  const place = `${side === 'old' ? 'removed line' : 'line'} ${line} of ${JSON.stringify(oneLine(path, 300))}`
  const quoted = JSON.stringify(oneLine(quote, 200))
  const reads = quote.trim() ? `, which ${outdated ? 'then read' : 'reads'} ${quoted}` : ''
  const words = printable(tidyText(text), '\n\t').replace(/^/gm, '  > ')
  return `- Comment ${id}, on ${place}${reads}${outdated ? ' and has changed since' : ''}:\n${words}`
}
