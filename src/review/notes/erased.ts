// Deletes what provenance says about an erased workspace. A text without provenance can pass for the user's own, and it
// may have reached the host in a patch or a Git commit. So in a project, a text keeps its hash and its verdict.
import type { Registry } from '../../workspace/index.ts'
import { type Provenance, rootOf } from './provenance.ts'

const ERASED_DOUBT = 'it awaits review, and the workspace that wrote it was erased'

interface Row {
  root: string
  text: string
  body: string
}

/** Call in the transaction that erases the workspace `id`. */
export function eraseProvenance(registry: Registry, id: number): void {
  const { catalog } = registry.store
  const rows = catalog.all<Row>('SELECT * FROM provenance WHERE workspace = ?', id)
  // This row has the titles and checks of tasks, and only the workspace itself used it.
  catalog.run('DELETE FROM provenance WHERE text = ?', `removed tasks ${id}`)
  const root = rows[0]?.root
  if (root === undefined) return
  // Workspaces with no project share their provenance only with their forks.
  const bare = root.startsWith('/') ? undefined : registry.projects.find(null)
  if (bare && !registry.withFiles(bare).some((each) => each.id !== id && rootOf(each) === root)) {
    catalog.run('DELETE FROM provenance WHERE root = ?', root)
    return
  }
  const sql = 'UPDATE provenance SET body = ?, workspace = NULL WHERE root = ? AND text = ?'
  for (const { text, body } of rows)
    catalog.run(sql, JSON.stringify(anonymous(JSON.parse(body) as Provenance, id)), root, text)
}

/** The same verdict, without the sessions, the workspace's name, or the address that the text came from. */
function anonymous({ doubt, home, ...rest }: Provenance, erased: number): Provenance {
  return {
    ...rest,
    sessions: [],
    doubt: doubt && ERASED_DOUBT,
    home: home?.id === erased ? { id: erased, name: `@${erased}` } : home,
  }
}
