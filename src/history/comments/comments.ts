// Adds, lists and resolves a reviewer's comments on lines.

import { isConcealed, isPlaceholder, OPEN_IT, redactorOf } from '../../access/index.ts'
import { shown } from '../../evidence/index.ts'
import { PawlError } from '../../model/errors.ts'
import { cliIn, cliOption, NOTHING_CHANGED, prose } from '../../model/hints.ts'
import { isWithin } from '../../model/paths.ts'
import { count } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { type Comment, type NewComment, QUOTE_LENGTH } from '../../protocol/record.ts'
import { realPath } from '../../runtime/index.ts'
import { keyOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import { type Caller, type Captured, type Locked, record, Transaction, type Workspace } from '../../workspace/index.ts'
import { checksumsOf, soleLine, withoutEnd } from './lines.ts'
import { describeComments, linesOf, treeOn } from './locate.ts'
import { isOpen, nextId, storedComments } from './stored.ts'

/** Lists the open comments, or all. An agent does not see imported ones, since nobody here has vouched for them. */
export async function listComments(
  workspace: Workspace,
  { role }: Caller,
  { all }: { all?: boolean | undefined },
): Promise<Comment[]> {
  // The page asks at every refresh, and mostly there are none, so that case waits for no lock.
  if (workspace.log.latest('commented', 1).length === 0) return []
  return workspace.withLock('changes', (captured) =>
    describeComments(
      captured,
      storedComments(captured.log).filter(
        (comment) => (all || isOpen(comment)) && !(role === 'agent' && comment.written.imported),
      ),
    ),
  )
}

export function addComment(workspace: Captured, caller: Caller, given: NewComment): Comment {
  const { store, log } = workspace
  const { side = 'new' } = given
  const key = keyToCommentOn(workspace, given.path)
  const entry = treeOn(workspace, side).at(key)
  if (isPlaceholder(entry) || isConcealed(workspace, key))
    throw new PawlError('refused', `cannot comment on ${shown(workspace.layout, key)}: a rule closes it`, {
      hint: OPEN_IT,
    })
  const lines = linesOf(workspace, entry)
  const texts = (lines ?? []).map((line) => withoutEnd(Buffer.from(line, 'latin1').toString()))
  const line = findLine(texts, given)
  // A reviewer who quotes the line saw it, so their words are kept even if the agent has changed it in the meantime.
  if (line === undefined && given.quote === undefined) throw noSuchLine(workspace, key, given, lines)
  const redactor = redactorOf(workspace)
  record(workspace, log.lastStep, {
    type: 'commented',
    id: nextId(storedComments(log)),
    by: caller.actor,
    at: new Date().toISOString(),
    key,
    side,
    line: line ?? given.line,
    quote: redactor.text((line ? texts[line - 1] : given.quote) ?? '').slice(0, QUOTE_LENGTH),
    text: redactor.text(given.text),
    content: entry?.type === 'file' ? entry.content : undefined,
    checksums: line && lines ? store.writeRecord(checksumsOf(lines).join(' ')) : undefined,
  })
  return describeComments(workspace, storedComments(log).slice(-1))[0] as Comment
}

/** Resolves or reopens comments. If one of the numbers is unknown, none is changed. */
export function setCommentStatus(
  workspace: Locked,
  caller: Caller,
  ids: number[],
  status: Comment['status'],
): Comment[] {
  const { log, subject } = workspace
  const wanted = new Set(ids)
  const chosen = () => storedComments(log).filter(({ written }) => wanted.has(written.id))
  const found = new Map(chosen().map((comment) => [comment.written.id, comment]))
  const transaction = new Transaction(workspace)
  const at = new Date().toISOString()
  for (const id of wanted) {
    const comment = found.get(id)
    if (!comment)
      throw new PawlError('not-found', prose`there is no comment ${id}.${NOTHING_CHANGED}`, {
        hint: prose`list them with ${cliIn(subject)`comment ls --all`}`,
      })
    if (isOpen(comment) !== (status === 'open'))
      transaction.add(log.lastStep, { type: 'comment-marked', id, status, by: caller.actor, at })
  }
  if (!transaction.isEmpty) transaction.commit()
  return describeComments(workspace, chosen())
}

/** The reminder that `status`, `apply` and `commit` give while comments are open. Those hold nothing up. */
export function openCommentNotices({ log, subject }: Workspace): Notice[] {
  const open = storedComments(log).filter(isOpen).length
  if (open === 0) return []
  const message = `${count(open, 'comment')} ${open === 1 ? 'is' : 'are'} still open`
  return [
    worded({
      code: 'open-comments',
      message,
      hint: prose`read ${open === 1 ? 'it' : 'them'} with ${cliIn(subject)`comment ls`}`,
    }),
  ]
}

/** Refuses a path outside the project, because a comment quotes its line to viewers, who may not look there. */
function keyToCommentOn(workspace: Workspace, given: string): Key {
  const path = realPath(workspace, given)
  if (isWithin(path, workspace.layout.project)) return keyOf(workspace.layout, path)
  throw new PawlError('invalid', `cannot comment on ${given}: it is outside the project`)
}

/** The number that the line has now. If the quoted line is no longer at the given number, it is looked for. */
function findLine(texts: string[], { line, quote }: NewComment): number | undefined {
  if (quote === undefined) return line <= texts.length ? line : undefined
  const cut = (text: string): string => text.slice(0, QUOTE_LENGTH)
  const [wanted, all] = [cut(withoutEnd(quote)), texts.map(cut)]
  return all[line - 1] === wanted ? line : soleLine(all, wanted)
}

function noSuchLine(
  workspace: Workspace,
  key: Key,
  { side = 'new', line }: NewComment,
  lines: string[] | undefined,
): PawlError {
  const path = shown(workspace.layout, key)
  const entry = treeOn(workspace, side).at(key)
  const before = side === 'old' ? ' before the changes' : ''
  const why = lines
    ? `it has ${count(lines.length, 'line')}${before}`
    : entry?.type === 'dir'
      ? 'it is a directory'
      : entry
        ? 'it is binary, or too large to show by line'
        : `there is no such file${before}`
  const wasRemoved = side === 'new' && line <= (linesOf(workspace, workspace.state.base.at(key))?.length ?? 0)
  return new PawlError(entry ? 'invalid' : 'not-found', `cannot comment on line ${line} of ${path}: ${why}`, {
    hint: wasRemoved ? prose`for a line that was removed, add ${cliOption('--old', "`side: 'old'`")}` : undefined,
  })
}
