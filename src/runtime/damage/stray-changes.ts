// Compares the working files of a native workspace that was stopped cleanly with its head. The head had all their
// content at the stop, and no command has run since, so any difference is damage and not work.

import type { DiskRecord, Root } from '../../engines/index.ts'
import { shown } from '../../evidence/index.ts'
import { Beneath } from '../../linux/beneath.ts'
import { scanNow } from '../../linux/scan.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { isUntouched } from '../../model/metadata.ts'
import { type BytePath, below, child, isWithin } from '../../model/paths.ts'
import { Focus, type ScanResult } from '../../model/scan-result.ts'
import { abridge } from '../../model/units.ts'
import { worded } from '../../model/wording.ts'
import type { Notice } from '../../protocol/api.ts'
import { changedAmong, type LowerFile, unlessDamaged } from '../../store/index.ts'
import { type Entry, type Key, namesIn, same, Tree, treeOf } from '../../tree/tree.ts'
import type { Workspace } from '../../workspace/index.ts'

interface Comparison {
  changed: Key[]
  /** The files that must be hashed to tell whether they have changed. */
  unread: LowerFile[]
}

/**
 * Returns the keys at which a cleanly stopped native workspace's working files differ from its head, and none for any
 * other workspace. Unless `readsAll`, it trusts a file whose inode and times are as they were stored.
 */
export async function strayChanges(workspace: Workspace, { readsAll = false } = {}): Promise<Key[]> {
  const { disk, leftOut } = workspace.workingState
  if (disk?.condition !== 'stored' || !workspace.engine.hasPlainFiles || workspace.workingCopy) return []
  // The catalog lists only the first unstored files. If there are more, any other difference may be one of them.
  const unstoredCount = Object.values(leftOut?.counts ?? {}).reduce((sum, count) => sum + count, 0)
  if ((disk.unstored && disk.unstored.length < unstoredCount) || !workspace.engine.isWhole(workspace, disk)) return []
  const found: Comparison = { changed: [], unread: [] }
  for (const [at, root] of disk.world.roots.entries()) {
    const upper = child(workspace.directory, `files/upper-${at}`)
    const scanUpper = (beneath: Beneath): ScanResult | null =>
      scanNow(beneath, '', Focus.everything(), { upper: true, isVolatile: () => readsAll })
    const scanResult = tolerate(VANISHED, () => Beneath.with(upper, scanUpper))
    if (!scanResult) found.changed.push(root.key)
    else unlessDamaged(() => compareUpper(workspace, disk, { ...root, upper, scanResult }, found))
  }
  for (const { key } of await changedAmong(workspace.store, found.unread)) found.changed.push(key)
  // `fsck` calls this without the lock, so the workspace may have started meanwhile.
  return workspace.workingState.disk === disk ? found.changed : []
}

export function strayNotice({ layout, name }: Workspace, keys: Key[]): Notice {
  const paths = abridge(keys.map((key) => shown(layout, key)))
  return worded({
    code: 'files-rebuilt',
    message: `the working files of ${name} changed while it was stopped (${paths}), so they were made again from the last checkpoint`,
    hint: prose`check the rest of the store with ${cli`fsck`}`,
  })
}

/** Adds to `found` how the view of one overlay differs from the head. */
function compareUpper(
  { store, state, workingState }: Workspace,
  { world, floor, unstored = [] }: DiskRecord,
  root: Root & { upper: BytePath; scanResult: ScanResult },
  found: Comparison,
): void {
  const inner = world.roots.map(({ key }) => key).filter((key) => key !== root.key && isWithin(key, root.key))
  const apart = new Set([...inner, ...unstored.map(({ key }) => key)])

  const visit = (key: Key, seen: ScanResult | null | undefined, beneath?: Entry, stored?: Entry): void => {
    if (apart.has(key) || workingState.unkept?.some((beginning) => key.startsWith(beginning))) return
    if (!seen && same(beneath, stored)) return
    const actual = seen?.type === 'whiteout' ? undefined : (seen ?? beneath)
    // The head leaves out some empty directories, and has all those above an inner overlay.
    const areDirectories =
      actual?.type === 'dir'
        ? !stored || stored.type === 'dir'
        : !actual && stored?.type === 'dir' && inner.some((each) => isWithin(each, key))
    if (areDirectories) {
      const own = seen?.type === 'dir' ? seen : undefined
      if (own?.unreadable) return
      const children = new Map(own?.children)
      const [lower, wanted] = [own?.opaque || !actual ? Tree.empty : treeOf(beneath), treeOf(stored)]
      for (const name of new Set([...children.keys(), ...namesIn(lower, wanted)]))
        visit(child(key, name), children.get(name), lower.entries.get(name), wanted.entries.get(name))
    } else if (seen?.type === 'file' && stored?.type === 'file' && seen.mode === stored.mode) {
      if (!isUntouched(stored, seen))
        found.unread.push({ root: root.upper, path: below(key, root.key), key, entry: stored })
    } else if (seen?.type === 'link' && stored?.type === 'link') {
      if (seen.target !== stored.target) found.changed.push(key)
    } else if (actual || stored) found.changed.push(key)
  }
  visit(root.key, root.scanResult, (root.live ? state.base : store.tree(floor)).at(root.key), state.head.at(root.key))
}
