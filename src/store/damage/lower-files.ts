// Checks the files in a snapshot's layer or in a delta for damage. Workspaces mount them, so commands read them with no
// hash check in between.
import { lstatSync, readlinkSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { openFile } from '../../linux/editor.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import type { LinkMetadata } from '../../model/metadata.ts'
import { type BytePath, child, native, readable } from '../../model/paths.ts'
import { type Entry, type FileEntry, type Key, type Tree, treeOf } from '../../tree/tree.ts'
import { isUnread } from '../external-contents.ts'
import { unlessDamaged } from '../packs.ts'
import { hashChunks, readChunks } from '../reading.ts'
import { isExposedToEdits } from '../snapshot/linking.ts'
import { PackChecksum } from './git-pack.ts'

export interface LowerFile {
  /** The directory that is mounted, and the file's path below it. */
  root: BytePath
  path: BytePath
  key: Key
  /** What the file should be. */
  entry: FileEntry | LinkMetadata
}

/**
 * Whether a file matches its entry; this reads all of it. A file that this user may not read counts as intact, since no
 * command can read it either.
 */
export function isIntact({ root, path, entry }: LowerFile): boolean {
  const check = (beneath: Beneath): boolean => {
    if (entry.type === 'link') return readlinkSync(native(beneath.at(path)), 'latin1') === entry.target
    const stats = lstatSync(native(beneath.at(path)))
    if (!stats.isFile() || stats.size !== entry.size) return false
    const fd = entry.size === 0 ? undefined : openFile(beneath, path)
    if (fd === undefined) return true
    if (!isUnread(entry.content)) return hashChunks(readChunks(fd, entry.size)).content === entry.content
    const checksum = new PackChecksum(path, entry.size)
    for (const chunk of readChunks(fd, entry.size)) checksum.add(chunk)
    return checksum.holds()
  }
  const attempt = (): boolean => tolerate(['EACCES'], () => Beneath.with(root, check)) ?? true
  return tolerate([...VANISHED, 'EINVAL', 'EIO'], attempt) ?? false
}

/**
 * Whether the file is, or was, a hard link to a dependency on the host. A change to it is then the user's edit, and not
 * damage.
 */
export function isSharedWithHost({ root, path, key, entry }: LowerFile): boolean {
  // A stamp has the change time only if the host's file had no other link.
  if (entry.type !== 'file' || !isExposedToEdits(key, entry.size) || entry.stamp.includes(':')) return false
  const stats = tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], () => lstatSync(native(child(root, path))))
  return stats !== undefined && (entry.stamp !== '' || stats.nlink > 1)
}

/**
 * Returns a file's ctime if it may have been written since `root` was completed, and otherwise undefined. A file that
 * two layers share always counts, because linking it changed its ctime.
 */
export function touchedAt({ root, path, entry }: LowerFile, completed: bigint): bigint | undefined {
  const stat = () => lstatSync(native(child(root, path)), { bigint: true })
  const stats = tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], stat)
  if (!stats) return undefined
  const isAsMade = stats.nlink === 1n && stats.ctimeNs < completed && String(stats.mtimeNs) === entry.mtime
  return isAsMade ? undefined : stats.ctimeNs
}

/** When a mounted directory was completed. That is its ctime, since its mode and time are set after all its files. */
export function completedAt(root: BytePath): bigint {
  return tolerate(VANISHED, () => lstatSync(native(root), { bigint: true }).ctimeNs) ?? 0n
}

/** Yields the entries of the directories in which `tree` differs from `beneath`. Damaged directories are skipped. */
export function* readableEntries(tree: Tree, beneath: Tree): Generator<[Key, Entry]> {
  const waiting: [Key, Tree, Tree][] = [['', tree, beneath]]
  for (let next = waiting.pop(); next; next = waiting.pop()) {
    const [at, own, other] = next
    const others = unlessDamaged(() => other.entries)
    for (const [name, entry] of (others && own.id !== other.id && unlessDamaged(() => own.entries)) || []) {
      yield [child(at, name), entry]
      if (entry.type === 'dir') waiting.push([child(at, name), entry.tree, treeOf(others?.get(name))])
    }
  }
}

/** Returns the file's path on disk, for messages. */
export function nameOfLower({ root, path }: LowerFile): string {
  return readable(child(root.replace(/\/\.$/, ''), path))
}
