// A commit carries a note to every clone, where nothing knows who wrote it. So a ref waits for the notes at its tip.
import { NOTE_BYTES } from '../../model/limits.ts'
import { nameOf } from '../../model/paths.ts'
import { agentKey, inAgentDirectory } from '../../tree/agent-files.ts'
import type { FileEntry, Key } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { newFilesIn } from '../new-in-commits.ts'
import { isQuoted, linesIn, provenanceOf } from './provenance.ts'
import { judgeNote } from './verdicts.ts'

/** For each of these commits that has any, the notes in it that nobody has accepted and that no ref of the host has. */
export function unacceptedInCommits(workspace: Workspace, commits: string[]): Promise<Map<string, Key[]>> {
  return newFilesIn(workspace, commits, {
    directory: nameOf(agentKey(workspace.state.head)),
    // A larger file is never served.
    matches: async ({ key, size, read }) =>
      isQuoted(inAgentDirectory(key) ?? '') && size <= 2 * NOTE_BYTES && isUnaccepted(workspace, key, await read()),
  })
}

/** A version that was committed between two captures is not on record, and is as good as the note is now. */
function isUnaccepted(workspace: Workspace, key: Key, bytes: Buffer): boolean {
  const { store, state } = workspace
  const entry: FileEntry = { type: 'file', mode: 0o644, mtime: '0', stamp: '', ...store.write(bytes) }
  const verdict = judgeNote(workspace, key, entry, state.base)
  if (verdict.status === 'served' || provenanceOf(workspace, verdict.text.id)) return verdict.status !== 'served'
  const present = state.head.at(key)
  if (present?.type !== 'file') return true
  const now = judgeNote(workspace, key, present, state.base)
  const lines = new Set(linesIn(now.text))
  return now.status !== 'served' || !linesIn(verdict.text).every((line) => lines.has(line))
}
