// Follows a commented file through the renames that later steps made.

import { bytesOf, type Description, type Log } from '../../evidence/index.ts'
import { fromShown, keyOf } from '../../tree/layout.ts'
import type { Key } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

interface Renames {
  /** The last event that was read. */
  seq: number
  bySource: Map<Key, { seq: number; to: Key }[]>
}

/** Events never change, so each step's changes are read only once. */
const known = new WeakMap<Log, Renames>()

/** The present name of the file that had `key` at the event `seq`. That is `key`, unless the file has left it. */
export function presentKey(workspace: Workspace, key: Key, seq: number): Key {
  const { head } = workspace.state
  if (head.at(key)) return key
  const { bySource } = renamesIn(workspace)
  const follow = (from: Key, since: number): Key => {
    const next = bySource.get(from)?.find((rename) => rename.seq > since)
    return next ? follow(next.to, next.seq) : from
  }
  const last = follow(key, seq)
  return head.at(last) ? last : key
}

/** The renames since the workspace's first comment. */
function renamesIn({ log, store, layout }: Workspace): Renames {
  const renames: Renames = known.get(log) ?? { seq: log.ofType('commented')[0]?.seq ?? 0, bySource: new Map() }
  known.set(log, renames)
  const keyAt = (path: string, base64: string | undefined): Key =>
    keyOf(layout, fromShown(layout, bytesOf(path, base64)))
  for (const { seq, changes: record, withChildren } of log.ofType('ended', renames.seq)) {
    renames.seq = seq
    if (!record || withChildren) continue
    const { changes } = JSON.parse(store.readRecord(record).toString()) as Description
    for (const { path, pathBase64, from, fromBase64 } of changes) {
      if (from === undefined) continue
      const [source, rename] = [keyAt(from, fromBase64), { seq, to: keyAt(path, pathBase64) }]
      if (!renames.bySource.get(source)?.push(rename)) renames.bySource.set(source, [rename])
    }
  }
  return renames
}
