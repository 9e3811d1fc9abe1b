// Deletes the provenance that an erased workspace wrote. A text without provenance can pass for the user's own, and one
// that has left the workspace may lie anywhere, even in a Git commit. So such a text keeps its hash and its verdict.
import { isApplied, only } from '../../evidence/index.ts'
import type { Evidence, Registry, Workspace } from '../../workspace/index.ts'
import { type Provenance, rootOf } from './provenance.ts'

const ERASED_DOUBT = 'it awaits review, and the workspace that wrote it was erased'

interface Row {
  root: string
  text: string
  body: string
  is_shared: number
}

/** Notes that another workspace may now have the texts of `source`. Call when it is forked or merged. */
export function markProvenanceShared(source: Workspace): void {
  const sql = 'UPDATE provenance SET is_shared = 1 WHERE root = ? AND workspace = ?'
  source.store.catalog.run(sql, rootOf(source), source.id)
}

/** Call in the transaction that erases the workspace, before its log is deleted. */
export function eraseProvenance(registry: Registry, { id, log }: Evidence): void {
  const { catalog } = registry.store
  const rows = catalog.all<Row>('SELECT * FROM provenance WHERE workspace = ?', id)
  const root = rows[0]?.root
  if (root === undefined) return
  // Workspaces with no project share their provenance only with their forks.
  const isUsed = (each: Workspace): boolean => each.id !== id && rootOf(each) === root
  const bare = root.startsWith('/') ? undefined : registry.projects.find(null)
  if (bare && !registry.withFiles(bare).some(isUsed)) {
    catalog.run('DELETE FROM provenance WHERE root = ?', root)
    return
  }
  const events = log.legible()
  const hasDelivered =
    only(events, 'changed').some(isApplied) || only(events, 'started').some(({ kind }) => kind === 'commit')
  for (const { text, body, is_shared } of rows) {
    const provenance = JSON.parse(body) as Provenance
    // A person's word holds for the host's files too, and an agent's conversations are copied to the host.
    const isOwn = provenance.by === 'agent' && !provenance.acceptedBy && !text.startsWith('conversation ')
    if (isOwn && !is_shared && !hasDelivered)
      catalog.run('DELETE FROM provenance WHERE root = ? AND text = ?', root, text)
    else {
      const sql = 'UPDATE provenance SET body = ?, workspace = NULL, is_shared = 1 WHERE root = ? AND text = ?'
      catalog.run(sql, JSON.stringify(anonymous(provenance, id)), root, text)
    }
  }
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
