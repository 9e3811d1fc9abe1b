// Strips an erased workspace's name, commands and addresses from the provenance of its notes. The hash of each text stays,
// with the fact that it is in doubt: the text may have reached the host, where it would otherwise pass for the user's own.
// Workspaces with no project have no host, so their rows are deleted with the last of their forks.
import { Log } from '../../evidence/index.ts'
import { unlessDamaged } from '../../store/index.ts'
import { Tree } from '../../tree/tree.ts'
import type { Registry, Workspace } from '../../workspace/index.ts'
import { checksInUse } from './given-tasks.ts'
import { type Provenance, rootOf, UNKNOWN_WORKSPACE } from './provenance.ts'

const ERASED_DOUBT = 'it awaits review, and the workspace that wrote it was erased'

interface Row {
  root: string
  text: string
  body: string
  /** The last writer. Null if that was erased, or is not known. */
  workspace: number | null
}

/** Call first in the transaction that erases the workspace `id`, whose other deletions are then overwritten too. */
export function eraseProvenance(registry: Registry, id: number): void {
  const { catalog } = registry.store
  catalog.overwriteDeletions()
  // This row has the titles and checks of tasks, and only the workspace itself used it.
  catalog.run('DELETE FROM provenance WHERE text = ?', `removed tasks ${id}`)
  deleteEndedFamilies(registry, id)
  eraseDoubts(registry, id)
  eraseWritten(registry, id)
}

/** Workspaces with no project share their provenance only with their forks, so it goes with the last of them. */
function deleteEndedFamilies(registry: Registry, id: number): void {
  const { catalog } = registry.store
  // The last fork may have written nothing, and then its family is found by the rows of those erased before it.
  const sql = "SELECT DISTINCT root FROM provenance WHERE (workspace = ? OR workspace IS NULL) AND root NOT GLOB '/*'"
  const roots = catalog.all<Pick<Row, 'root'>>(sql, id).map(({ root }) => root)
  if (registry.has(id) && !registry.get(id).project.source.sharedKey) roots.push(rootOf(registry.get(id)))
  for (const root of roots)
    if (familyAt(registry, root).every((each) => each.id === id))
      catalog.run('DELETE FROM provenance WHERE root = ?', root)
}

/** The workspaces with no project whose provenance is under `root`, including the removed ones that can come back. */
function familyAt(registry: Registry, root: string): Workspace[] {
  return registry.familyWithFiles(Number(root) || 0)
}

/** Takes the workspace's name and addresses out of every row that has them, whichever workspace wrote that row. */
function eraseDoubts({ store }: Registry, id: number): void {
  const rows = store.catalog.all<Row>(
    `SELECT * FROM provenance
    WHERE iif(json_valid(body), body ->> '$.doubtedIn' IN (?, ${UNKNOWN_WORKSPACE}) OR body ->> '$.home.id' = ?, 0)`,
    id,
    id,
  )
  if (rows.length === 0) return
  const addresses = new Set(unlessDamaged(() => new Log(store, id).ofType('fetched'))?.map(({ from }) => from))
  for (const { root, text, body } of rows) {
    const known = JSON.parse(body) as Provenance
    const { doubt, doubtedIn, home } = known
    const isHome = home?.id === id
    // A doubt of unknown origin counts as this workspace's if it names something that the workspace fetched.
    if (!isHome && doubtedIn !== id && ![...addresses].some((address) => doubt?.includes(address))) continue
    const erased = {
      ...known,
      doubt: doubt && ERASED_DOUBT,
      doubtedIn: id,
      home: isHome ? { id, name: `@${id}` } : home,
    }
    store.catalog.run('UPDATE provenance SET body = ? WHERE root = ? AND text = ?', JSON.stringify(erased), root, text)
  }
}

/**
 * Cuts the rows that the workspace wrote down to their verdicts. A check that an earlier erasure had to leave, because
 * its task was still listed, is looked at again.
 */
function eraseWritten(registry: Registry, id: number): void {
  const { catalog } = registry.store
  const rows = catalog.all<Row>(
    `SELECT * FROM provenance
    WHERE (workspace = ? OR (workspace IS NULL AND instr(body, '"givenCheck"'))) AND json_valid(body)`,
    id,
  )
  for (const root of new Set(rows.map((row) => row.root))) {
    let isInUse: ReturnType<typeof checksInUse> | undefined
    for (const { text, body } of rows.filter((row) => row.root === root)) {
      const known = JSON.parse(body) as Provenance
      const { givenCheck, checkOnHost } = known
      if (givenCheck !== undefined) isInUse ??= checksLeft(registry, root, id)
      const isNeeded = givenCheck !== undefined && isInUse?.(text, known)
      // A person's row for a task has nothing but its check. An agent's row must go on saying that no person wrote it.
      if (givenCheck !== undefined && !isNeeded && known.by === 'user')
        catalog.run('DELETE FROM provenance WHERE root = ? AND text = ?', root, text)
      else {
        const kept = JSON.stringify({ ...verdictOf(known), ...(isNeeded && { givenCheck, checkOnHost }) })
        catalog.run('UPDATE provenance SET body = ?, workspace = NULL WHERE root = ? AND text = ?', kept, root, text)
      }
    }
  }
}

/** The checks that are in use under `root` once `erased` is gone. If damage hides that, all of them stay for now. */
function checksLeft(registry: Registry, root: string, erased: number): ReturnType<typeof checksInUse> {
  const { projects, store } = registry
  const inUse = unlessDamaged(() => {
    const row = projects.rowAt(root)
    const project = row && projects.get(row.id)
    const others = (project ? registry.withFiles(project) : familyAt(registry, root)).filter(
      (each) => each.id !== erased && rootOf(each) === root,
    )
    return checksInUse(project?.host ?? Tree.empty, others, store)
  })
  return inUse ?? (() => true)
}

/**
 * The fields that outlast a row's writer. Any field that is not listed here is erased. By now, a doubt or a home that
 * still names something belongs to another workspace, as does a list of removed tasks, unless it is the host's.
 */
function verdictOf({ by, doubt, doubtedIn, home, isForWorkingNote, acceptedBy, removedTasks }: Provenance): Provenance {
  return { by, sessions: [], doubt, doubtedIn, home, isForWorkingNote, acceptedBy, removedTasks }
}
