// Withholds imported notes until a person accepts them, like any other text from outside.
import { AGENT_FILES } from '../../model/agent-files.ts'
import { agentKey } from '../../tree/agent-files.ts'
import { Tree } from '../../tree/tree.ts'
import { tasksOf } from './given-tasks.ts'
import { isQuoted, keepProvenance, type ProvenanceScope, provenanceOf, textOf, titleId } from './provenance.ts'
import { changedNotes } from './verdicts.ts'

const DOUBT = 'it came with an import'

/**
 * Marks the notes and task titles in imported checkpoints as doubtful, except those that the host has too and those
 * whose provenance is known. Returns how many notes in `head` now await review.
 */
export function doubtImported(provenanceScope: ProvenanceScope, checkpoints: Tree[], head: Tree): number {
  const idsIn = (tree: Tree): string[] =>
    changedNotes(Tree.empty, tree).flatMap(({ path, entry }) => {
      if (isQuoted(path)) return textOf(provenanceScope, entry).id
      return path.toLowerCase() === AGENT_FILES.progress
        ? tasksOf(provenanceScope, entry).flatMap(({ title }) => (title ? titleId(title) : []))
        : []
    })
  const hosts = new Set(idsIn(provenanceScope.project.host))
  const distinct = new Map(checkpoints.map((tree) => [tree.subtree(agentKey(tree)).id, tree]))
  const ids = new Set(
    [...distinct.values()].flatMap(idsIn).filter((id) => !hosts.has(id) && !provenanceOf(provenanceScope, id)),
  )
  keepProvenance(provenanceScope, new Map([...ids].map((id) => [id, { by: 'agent', sessions: [], doubt: DOUBT }])))
  return changedNotes(Tree.empty, head).filter(
    ({ path, entry }) => isQuoted(path) && ids.has(textOf(provenanceScope, entry).id),
  ).length
}
