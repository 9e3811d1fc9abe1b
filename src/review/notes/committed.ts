// Finds unaccepted notes in commits. A commit carries a note to every clone, where nothing records who wrote it, so a
// ref is held back until the notes at its tip are accepted.
import { NOTE_BYTES } from '../../model/limits.ts'
import { nameOf } from '../../model/paths.ts'
import { agentKey, inAgentDirectory } from '../../tree/agent-files.ts'
import type { FileEntry, Key } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { newFilesIn } from '../new-in-commits.ts'
import { isQuoted, linesIn, provenanceOf } from './provenance.ts'
import { judgeNote } from './verdicts.ts'

/** Returns the notes in each commit that nobody has accepted and no host ref has. Commits with none are left out. */
export function unacceptedInCommits(workspace: Workspace, commits: string[]): Promise<Map<string, Key[]>> {
  return newFilesIn(workspace, commits, {
    directory: nameOf(agentKey(workspace.state.head)),
    // A larger file is never served.
    matches: async ({ key, size, read }) =>
      isQuoted(inAgentDirectory(key) ?? '') && size <= 2 * NOTE_BYTES && isUnaccepted(workspace, key, await read()),
  })
}

/**
 * Whether a committed note still needs a person's acceptance. A version that was committed between two captures has no
 * provenance, so it passes only if the present note is served and has all its lines.
 */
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
