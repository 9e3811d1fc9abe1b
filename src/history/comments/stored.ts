// Reads a workspace's comments from its log, and passes them on to a fork or through a merge.

import type { Commented, CommentMarked, Event, Log } from '../../evidence/index.ts'
import type { Workspace } from '../../workspace/index.ts'
import { presentKey } from './renames.ts'

export interface StoredComment {
  written: Commented
  /** The number of that event in the log. */
  seq: number
  /** The latest time that it was resolved or reopened. */
  marked: CommentMarked | undefined
  sentTo: string[]
}

/** All of a workspace's comments, oldest first. */
export function storedComments(log: Log): StoredComment[] {
  const byId = new Map<number, StoredComment>()
  for (const { seq, step: _step, ...written } of log.ofType('commented'))
    byId.set(written.id, { written, seq, marked: undefined, sentTo: [] })
  if (byId.size === 0) return []
  const later = [...log.ofType('comment-marked'), ...log.ofType('comments-sent')].sort((a, b) => a.seq - b.seq)
  const undone = log.undone()
  for (const { seq: _seq, step, ...event } of later) {
    if (event.type === 'comments-sent') {
      for (const id of event.ids) byId.get(id)?.sentTo.push(event.session)
      continue
    }
    const comment = byId.get(event.id)
    // The reviewer resolved it because of the fork's work, so it is open again once that work is taken back.
    const isTakenBack = event.merged && event.status === 'resolved' && undone.has(step)
    if (!comment || isTakenBack) continue
    comment.marked = event
    if (event.status === 'open') comment.sentTo = []
  }
  return [...byId.values()]
}

export function isOpen({ marked }: StoredComment): boolean {
  return marked?.status !== 'resolved'
}

export function nextId(comments: StoredComment[]): number {
  return comments.reduce((most, { written }) => Math.max(most, written.id), 0) + 1
}

/** The comment as it was written, but under the name that its file has now. */
export function underPresentName(workspace: Workspace, { written, seq }: StoredComment): Commented {
  return written.side === 'old' ? written : { ...written, key: presentKey(workspace, written.key, seq) }
}

/** The events that give a new fork its parent's open comments, under the same numbers. */
export function commentsForFork(parent: Workspace): Event[] {
  return storedComments(parent.log)
    .filter(isOpen)
    .flatMap((comment) => [underPresentName(parent, comment), comment.marked ?? []].flat())
}

/**
 * The events that bring a merged workspace's comments along with its work. An open comment that only it has gets a new
 * number. Of a comment that both have, the later resolving or reopening holds, unless theirs is
 * imported: anyone could have written that log.
 */
export function commentsForMerge(into: Workspace, from: Workspace): Event[] {
  const identity = ({ written: { at, by, line, text } }: StoredComment): string => JSON.stringify([at, by, line, text])
  const own = storedComments(into.log)
  const shared = new Map(own.map((comment) => [identity(comment), comment]))
  let id = nextId(own)
  return storedComments(from.log).flatMap((theirs): Event[] => {
    const [ours, { marked }] = [shared.get(identity(theirs)), theirs]
    if (!ours) return isOpen(theirs) ? [{ ...underPresentName(from, theirs), id: id++ }] : []
    if (!marked || (theirs.written.imported && !ours.written.imported)) return []
    return marked.at > (ours.marked?.at ?? '') ? [{ ...marked, id: ours.written.id, merged: true }] : []
  })
}
