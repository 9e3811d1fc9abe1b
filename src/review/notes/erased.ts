// Deletes the provenance that erased workspaces wrote. A text without provenance can pass for the user's own, so a row
// stays for as long as the host, or any checkpoint of another workspace, has its text.
import { readdirSync, readFileSync, statSync } from 'node:fs'
import { loggedWorkspaces } from '../../evidence/index.ts'
import { AGENT_DIRECTORY, AGENT_FILES } from '../../model/agent-files.ts'
import { tryDecodeText } from '../../model/encoding.ts'
import { AGENT_FILE_BYTES } from '../../model/limits.ts'
import { type BytePath, child, native } from '../../model/paths.ts'
import { parseProgress, type Task } from '../../model/progress.ts'
import { parseNote } from '../../state/stamp.ts'
import type { Catalog } from '../../store/index.ts'
import { agentKey } from '../../tree/agent-files.ts'
import { chunksOf, contentId, sha256 } from '../../tree/content.ts'
import { Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import { tasksOf, versionId } from './given-tasks.ts'
import { isQuoted, noteId, textOf, titleId } from './provenance.ts'
import { changedNotes } from './verdicts.ts'

const IS_ERASED = 'workspace NOT IN (SELECT value FROM json_each(?)) AND workspace IS NOT NULL'

/** Lists the roots that have provenance from a workspace whose log is gone. */
export function rootsWithErased(catalog: Catalog): string[] {
  const sql = `SELECT DISTINCT root FROM provenance WHERE ${IS_ERASED}`
  return catalog.all<{ root: string }>(sql, JSON.stringify(loggedWorkspaces(catalog))).map(({ root }) => root)
}

/**
 * Deletes what erased workspaces wrote under `root` and nobody needs. `others` are all the workspaces with files that
 * share the root, and none may be running a verb. Throws, and deletes nothing, if any of their notes cannot be read.
 */
export function deleteErasedProvenance(catalog: Catalog, root: string, others: Workspace[]): void {
  const hasHost = root.startsWith('/')
  const held = new Set([...others.flatMap(idsInWorkspace), ...(hasHost ? idsOnHost(root as BytePath) : [])])
  const isNeeded = (id: string): boolean => {
    if (!hasHost && others.length === 0) return false
    // A download or a conversation can lie anywhere, so there is no telling that it is gone.
    if (/^(download |conversation |removed tasks host$)/.test(id)) return true
    return (
      held.has(id) || others.some((each) => id === `removed tasks ${each.id}` || id.startsWith(`task ${each.family} `))
    )
  }
  const sql = `SELECT text FROM provenance WHERE root = ? AND ${IS_ERASED}`
  const rows = catalog.all<{ text: string }>(sql, root, JSON.stringify(loggedWorkspaces(catalog)))
  const unneeded = rows.filter(({ text }) => !isNeeded(text))
  if (unneeded.length === 0) return
  catalog.transaction(() => {
    for (const { text } of unneeded) catalog.run('DELETE FROM provenance WHERE root = ? AND text = ?', root, text)
  })
}

function idsInWorkspace(workspace: Workspace): string[] {
  const { log, store, state } = workspace
  const expired = log.expired()
  const roots = new Set(log.ofType('ended').flatMap(({ step, base, head }) => (expired.has(step) ? [] : [base, head])))
  const trees = [state.base, state.head, ...[...roots].map((id) => store.tree(id))]
  const distinct = new Map(trees.map((tree) => [tree.subtree(agentKey(tree)).id, tree]))
  return [...distinct.values()]
    .flatMap((tree) => changedNotes(Tree.empty, tree))
    .flatMap(({ path, entry }) => {
      if (isQuoted(path)) return textOf(workspace, entry).id
      return path.toLowerCase() === AGENT_FILES.progress ? idsOfTasks(tasksOf(workspace, entry)) : []
    })
}

/** Reads the host's own files, because the project may have no snapshot, or one that is out of date. */
function idsOnHost(root: BytePath): string[] {
  const namesIn = (directory: BytePath): string[] => readdirSync(native(directory), 'latin1')
  const idsIn = (directory: BytePath, prefix: string): string[] =>
    readdirSync(native(directory), { encoding: 'buffer', withFileTypes: true }).flatMap((entry) => {
      const name = entry.name.toString('latin1')
      const [file, path] = [child(directory, name), prefix + name]
      if (entry.isDirectory()) return idsIn(file, `${path}/`)
      const isTasks = path.toLowerCase() === AGENT_FILES.progress
      if (!entry.isFile() || !(isTasks || isQuoted(path)) || statSync(native(file)).size > AGENT_FILE_BYTES) return []
      const bytes = readFileSync(native(file))
      const text = tryDecodeText(bytes)
      if (isTasks) return idsOfTasks(parseProgress(text).tasks)
      return [contentId([...chunksOf(bytes)].map(sha256)), ...(text === undefined ? [] : [noteId(parseNote(text))])]
    })
  return namesIn(root).flatMap((name) => (name.toLowerCase() === AGENT_DIRECTORY ? idsIn(child(root, name), '') : []))
}

function idsOfTasks(tasks: Task[]): string[] {
  return tasks.flatMap((task) => [versionId(task), titleId(task.title ?? '')])
}
