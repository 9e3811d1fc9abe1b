// Describes the differences between two trees as users see them.

import { type BytePath, pathFields, readable } from '../model/paths.ts'
import type { Change, GitChange } from '../protocol/api.ts'
import { anyChange, listChanges, type TreeChange } from '../tree/changes.ts'
import type { Blobs } from '../tree/content.ts'
import { changedGitDirs } from '../tree/git/directory.ts'
import { summarizeGitDir } from '../tree/git/summary.ts'
import { type Layout, shownKey } from '../tree/layout.ts'
import { withoutReads } from '../tree/sqlite/reads.ts'
import { type Key, type Tree, treeOf } from '../tree/tree.ts'

export interface Description {
  changes: Change[]
  git: GitChange[]
}

export function describe(blobs: Blobs, layout: Layout, before: Tree, after: Tree, shared?: Set<Key>): Description {
  const changes = listChanges(before, withoutReads(blobs, before, after)).map((change) =>
    toChange(layout, change, shared),
  )
  return { changes, git: describeGit(blobs, layout, before, after) }
}

export function describeGit(blobs: Blobs, layout: Layout, before: Tree, after: Tree): GitChange[] {
  return changedGitDirs(before, after).flatMap((difference) => {
    const summary = summarizeGitDir(blobs, treeOf(difference.before), treeOf(difference.after))
    if (!summary) return []
    const kind = !difference.before ? 'added' : difference.after ? 'modified' : 'deleted'
    const refs = summary.refs.map((ref) => ({ ...ref, name: readable(ref.name) }))
    return { path: shown(layout, difference.key), kind, refs, index: summary.index, files: summary.files.map(readable) }
  })
}

/** Whether a user could tell two trees apart. */
export function differVisibly({ store, layout }: { store: Blobs; layout: Layout }, before: Tree, after: Tree): boolean {
  const written = withoutReads(store, before, after)
  return anyChange(before, written, () => true) || describeGit(store, layout, before, after).length > 0
}

export function toChange(layout: Layout, { key, kind, from }: TreeChange, shared?: Set<Key>): Change {
  const change: Change = { ...pathFields(shownKey(layout, key)), kind }
  if (from) {
    const source = pathFields(shownKey(layout, from))
    change.from = source.path
    if (source.pathBase64) change.fromBase64 = source.pathBase64
  }
  if (shared?.has(key)) change.shared = true
  return change
}

export function shown(layout: Layout, key: Key): string {
  return readable(shownKey(layout, key))
}

export function bytesOf(path: string, base64: string | undefined): BytePath {
  return (base64 ? Buffer.from(base64, 'base64') : Buffer.from(path)).toString('latin1')
}
