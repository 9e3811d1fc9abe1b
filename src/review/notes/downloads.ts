// Tracks the files that a step wrote after connecting to the web. They are identified by content, so they are
// recognised in forks and under any name.
import { effectTables } from '../../evidence/index.ts'
import { readable } from '../../model/paths.ts'
import { type EffectTable, subjectsOf } from '../../protocol/effects.ts'
import type { Tag, Touch } from '../../protocol/supervisor.ts'
import { fromShown, keyOf, shownPath } from '../../tree/layout.ts'
import { type Entry, same, type Tree } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'
import type { Batch } from './fetches.ts'
import { type Provenance, provenanceOf } from './provenance.ts'

const MOST_AT_ONCE = 1000
/** Installed packages and system files. Every program reads these, so reading them says nothing about what it wrote. */
const INSTALLED =
  /(^|\/)(node_modules|site-packages|vendor|\.git|\.cache|\.npm|\.cargo|\.local)\/|^\/(usr|var\/lib|etc)\//

const idOf = (entry: Entry | undefined): string[] =>
  entry?.type === 'file' && entry.size > 0 ? [`download ${entry.content}`] : []

/**
 * Returns provenance for the newly downloaded files. `hosts` has what each step connected to since the last capture.
 */
export function findDownloads(
  workspace: Workspace,
  touches: Touch[],
  [before, after]: [Tree, Tree],
  hosts: Map<Tag, string>,
): Map<string, Provenance> {
  const { layout, log } = workspace
  const sources = new Map<Tag, string | undefined>(hosts)
  const found = new Map<string, Provenance>()
  for (const { path, tags } of touches) {
    for (const tag of tags) if (!sources.has(tag)) sources.set(tag, log.fetches(tag).find(({ direct }) => direct)?.from)
    const [doubt] = tags.flatMap((tag) => sources.get(tag) ?? [])
    if (!doubt || found.size >= MOST_AT_ONCE || INSTALLED.test(shownPath(layout, path))) continue
    const key = keyOf(layout, path)
    for (const id of same(before.at(key), after.at(key)) ? [] : idOf(after.at(key)))
      found.set(id, { by: 'agent', sessions: [], doubt })
  }
  return found
}

/** What the present capture has found, and has not stored yet. */
export interface Fresh {
  effects?: Batch[]
  after?: Tree
  downloads?: Map<string, Provenance>
}

/** Returns all of a step's effects so far, including those that are not stored yet. */
export function tablesOf({ log, store }: Workspace, tag: Tag, { effects = [] }: Fresh): EffectTable[] {
  return [
    ...effectTables(store, log.ofStep(tag)),
    ...effects.flatMap((batch) => (batch.tag === tag ? batch.table : [])),
  ]
}

/** Where a step has read untrusted text from, and the workspace that fetched it if that may be another one. */
export type Fetch = { from: string } & Pick<Provenance, 'doubtedIn'>

/** Describes a downloaded file that a step has read, as "PATH, from HOST". Undefined if it has read none. */
export function downloadReadBy(workspace: Workspace, tag: Tag, fresh: Fresh): Fetch | undefined {
  const { layout, state } = workspace
  const tables = tablesOf(workspace, tag, fresh)
  const read = tables.flatMap((table) => [...subjectsOf(table, 'read', 'ok'), ...subjectsOf(table, 'rename', 'ok')])
  for (const path of new Set(read.map((both) => both.split('\0')[0] ?? ''))) {
    const key = keyOf(layout, fromShown(layout, path))
    // A download that is in the base has been taken into the project by the user, and so is trusted.
    const ids = [state.head, fresh.after].flatMap((tree) =>
      same(tree?.at(key), state.base.at(key)) ? [] : idOf(tree?.at(key)),
    )
    const source = ids.map((id) => fresh.downloads?.get(id) ?? provenanceOf(workspace, id)).find((each) => each?.doubt)
    if (source) return { from: `${readable(path)}, from ${source.doubt}`, doubtedIn: source.doubtedIn }
  }
  return undefined
}
