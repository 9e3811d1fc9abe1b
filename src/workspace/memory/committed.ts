// A commit carries a note to every clone, where nothing knows who wrote it. So a ref waits for the notes at its tip.
import { NOTE_BYTES } from '../../model/limits.ts'
import { child, nameOf } from '../../model/paths.ts'
import { linesOf } from '../../record/git.ts'
import { withObjectsOf } from '../../record/objects.ts'
import { agentKey, inAgentDirectory } from '../../tree/agent-files.ts'
import { commonDirOf } from '../../tree/git/directory.ts'
import { PROJECT, pathOf } from '../../tree/layout.ts'
import type { FileEntry, Key } from '../../tree/tree.ts'
import { listed } from '../merging.ts'
import type { Workspace } from '../workspace.ts'
import { isQuoted, linesIn, provenanceOf } from './provenance.ts'
import { acceptIt, judgeNote } from './verdicts.ts'

const LISTED = /^100\d+ blob (\w+) +(\d+)\t(.*)$/s

/** For each of these commits that has any, the notes in it that nobody has accepted and that no ref of the host has. */
export async function unacceptedInCommits(workspace: Workspace, commits: string[]): Promise<Map<string, Key[]>> {
  const { store, layout, state, project } = workspace
  const repository = commonDirOf(layout.gitDir)
  const [host, source] = [project.host.subtree(repository), state.head.subtree(repository)]
  if (commits.length === 0 || !host.at('objects')) return new Map()
  return withObjectsOf(store, pathOf(layout, repository), host, source, async (git) => {
    const found = new Map<string, Key[]>()
    for (const commit of new Set(commits)) {
      // A ref that leads nowhere is refused later, with its own message.
      const run = (...args: string[]): Promise<string> => git(args, { accept: [128] })
      const listing = await run('ls-tree', '-rlz', '--full-tree', commit, '--', nameOf(agentKey(state.head)))
      const unshared = ['--objects', '--no-object-names', '--missing=allow-any', commit, '--not', '--all']
      const fresh = new Set(listing ? linesOf(await run('rev-list', ...unshared)) : [])
      for (const line of linesOf(listing, '\0')) {
        const [, id = '', size = '', path = ''] = LISTED.exec(line) ?? []
        const key = child(PROJECT, path)
        if (!fresh.has(id) || !isQuoted(inAgentDirectory(key) ?? '') || Number(size) > 2 * NOTE_BYTES) continue
        if (isUnaccepted(workspace, key, Buffer.from(await git(['cat-file', 'blob', id]), 'latin1')))
          found.set(commit, [...(found.get(commit) ?? []), key])
      }
    }
    return found
  })
}

export function whyBarred(workspace: Workspace, notes: Key[]): string {
  return `its commit holds ${listed(workspace, notes)}, which nobody has accepted; ${acceptIt(workspace)}, or take it out of the commit`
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
