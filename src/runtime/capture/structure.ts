// Budgets disk space for new directories and symlinks. They have no content, but thousands of them still take space in
// the store.
import { child } from '../../model/paths.ts'
import type { ScanResult } from '../../model/scan-result.ts'
import { type Key, type Tree, treeOf } from '../../tree/tree.ts'
import { ENTRY_BYTES, type Room } from './room.ts'
import type { Upper } from './uppers.ts'

/** A new symlink, or a new directory with the directories and symlinks below it. */
export interface Structure {
  key: Key
  bytes: number
}

export function newStructures(uppers: Upper[], head: Tree): Structure[] {
  const found: Structure[] = []
  const visit = (key: Key, scanResult: ScanResult | null, { entries }: Tree): void => {
    for (const [name, inner] of scanResult?.type === 'dir' ? scanResult.children : []) {
      if (inner?.type !== 'dir' && inner?.type !== 'link') continue
      const known = entries.get(name)
      if (known?.type === inner.type) visit(child(key, name), inner, treeOf(known))
      else found.push({ key: child(key, name), bytes: entriesIn(inner) * ENTRY_BYTES })
    }
  }
  for (const { key, scanResult } of uppers) visit(key, scanResult, head.subtree(key))
  return found
}

/**
 * Takes room for the structures, smallest first, and returns the keys of those that do not fit. Half of the room is
 * kept for files.
 */
export function structuresBeyond(room: Room, structures: Structure[]): Key[] {
  if (!room.isShort) return []
  const forFiles = room.left / 2
  return structures
    .toSorted((a, b) => a.bytes - b.bytes)
    .flatMap(({ key, bytes }) => (room.left - bytes >= forFiles && room.take(key, bytes) ? [] : key))
}

function entriesIn(scanResult: ScanResult | null): number {
  if (scanResult?.type !== 'dir') return scanResult?.type === 'link' ? 1 : 0
  return scanResult.children.reduce((sum, [, inner]) => sum + entriesIn(inner), 1)
}
