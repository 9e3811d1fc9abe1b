// Decides whether a note is served, which means that briefings may quote it. Its stamp, the header that claims who
// wrote it, is checked against the recorded provenance.
import { AGENT_FILES, isAt } from '../../model/agent-files.ts'
import { cliIn, type Hint, prose } from '../../model/hints.ts'
import { takesStamp } from '../../state/stamp.ts'
import { agentKey, inAgentDirectory } from '../../tree/agent-files.ts'
import { compare } from '../../tree/diff.ts'
import { PROJECT } from '../../tree/layout.ts'
import { type Entry, type Key, substance, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { isMemory, isQuoted, isWorkingNote, provenanceOf, type Text, textOf } from './provenance.ts'

export interface Verdict {
  status: 'served' | 'unreviewed' | 'withheld'
  reason?: string | undefined
  /** The note is the host's own file, and has no recorded provenance. */
  isHosts?: boolean
  text: Text
}

/** Judges a note by its origin and its encoding. `host` is the project as the user has it. */
export function judgeNote(workspace: Workspace, key: Key, entry: Exclude<Entry, { type: 'dir' }>, host: Tree): Verdict {
  const verdict = judgeOrigin(workspace, key, entry, host)
  const { text } = verdict
  return isMisencoded(inAgentDirectory(key) ?? '', text) ? { status: 'withheld', reason: text.problem, text } : verdict
}

/**
 * Whether a note should be text but cannot be decoded, so that its stamp cannot be checked. Memory may also hold binary
 * files, such as images.
 */
export function isMisencoded(path: string, { problem }: Text): boolean {
  return problem !== undefined && (takesStamp(path) || !isMemory(path))
}

/** Like `judgeNote`, but judges only where the note came from, and not its encoding. */
export function judgeOrigin(
  workspace: Workspace,
  key: Key,
  entry: Exclude<Entry, { type: 'dir' }>,
  host: Tree,
): Verdict {
  const [text, path] = [textOf(workspace, entry), inAgentDirectory(key) ?? '']
  const { source, session, accepted } = text.stamp
  const known = provenanceOf(workspace, text.id)
  const onHost = host.at(key)
  const isFromHost = onHost !== undefined && substance(onHost) === substance(entry)
  const withheld = (reason: string): Verdict => ({ status: 'withheld', reason, text })
  const served: Verdict = { status: 'served', text }

  if (known?.acceptedBy) return served
  if (isAt(path, AGENT_FILES.inbox)) return withheld(known?.doubt ?? 'it is in the inbox')
  if (!text.isNote) return withheld('it is a symlink, or too large to read')
  // The stamp carries acceptance through Git. It is trusted on the host, since apply and commit let no false one out.
  if (isFromHost && accepted && (!known?.doubt || (known.home && !known.isForWorkingNote))) return served
  if (source === 'ingested') return withheld('it was ingested')
  // Only memory is judged by its stamp. Other notes, such as the goal, need none, and a wrong one does them no harm.
  const isStampHeeded = isMemory(path) && !isFromHost
  if (!known && isFromHost && (source === 'user' || !isMemory(path))) return served
  if (!known) return { ...withheld('nothing on record says who wrote it'), isHosts: isFromHost }
  if (known.doubt && (!known.home || (known.isForWorkingNote && !isWorkingNote(path)))) return withheld(known.doubt)
  if (isStampHeeded && known.by !== 'user' && (source === 'user' || accepted))
    return withheld(`its stamp says that a person ${accepted ? 'accepted' : 'wrote'} it, and the record says otherwise`)
  if (isStampHeeded && session && !known.sessions.includes(session))
    return withheld('its stamp names a session that did not write it')
  if (!known.home) return served
  return known.home.id === workspace.id
    ? { status: 'unreviewed', reason: known.doubt, text }
    : withheld(`${known.doubt}, in the workspace ${known.home.name}`)
}

/** Returns the symlinks and non-empty files in `.agent/` that were added or changed between two trees. */
export function changedNotes(
  before: Tree,
  after: Tree,
): { key: Key; path: string; entry: Exclude<Entry, { type: 'dir' }> }[] {
  const found: ReturnType<typeof changedNotes> = []
  if (!after.at(agentKey(after))) return found
  compare(before, after, ({ key, after: entry }) => {
    const path = inAgentDirectory(key)
    if (path !== undefined && entry && entry.type !== 'dir' && (entry.type === 'link' || entry.size > 0))
      found.push({ key, path, entry })
    return key === PROJECT || inAgentDirectory(`${key}/`) !== undefined
  })
  return found
}

/** Returns the pending notes that must not leave the workspace until a person accepts them. */
export function awaitingReview(workspace: Workspace): { key: Key; status: string; reason: string }[] {
  const { base, head } = workspace.state
  return changedNotes(base, head).flatMap(({ key, path, entry }) => {
    const { status, reason = '' } = isQuoted(path) ? judgeNote(workspace, key, entry, base) : { status: 'served' }
    return status === 'served' ? [] : { key, status, reason }
  })
}

export function acceptIt({ subject }: Workspace): Hint {
  return prose`read it, and then ${cliIn(subject)`memory accept PATH`}`
}
