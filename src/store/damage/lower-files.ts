// Checks the plain files that workspaces mount: those of a snapshot's layer, and of a delta. The kernel hands them to
// commands as they are, with no hash in between.
import { lstatSync, readlinkSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { openFile } from '../../linux/editor.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import type { LinkMetadata } from '../../model/metadata.ts'
import { type BytePath, child, native } from '../../model/paths.ts'
import type { FileEntry, Key } from '../../tree/tree.ts'
import { isUnread } from '../external-contents.ts'
import { hashChunks, readChunks } from '../reading.ts'
import { isExposedToEdits } from '../snapshot/linking.ts'
import { PackChecksum } from './git-pack.ts'

export interface LowerFile {
  /** The directory that is mounted, and the file's path below it. */
  root: BytePath
  path: BytePath
  key: Key
  /** What it should be. */
  entry: FileEntry | LinkMetadata
}

/** Reads the whole file. One that this user may not read counts as intact, since no command can read it either. */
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

/** Whether the file is, or was, a hard link to one of the host's dependencies. A change there is the user's edit, and no damage. */
export function isSharedWithHost({ root, path, key, entry }: LowerFile): boolean {
  // A stamp has the change time only if the host's file had no other link.
  if (entry.type !== 'file' || !isExposedToEdits(key, entry.size) || entry.stamp.includes(':')) return false
  const stats = tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], () => lstatSync(native(child(root, path))))
  return stats !== undefined && (entry.stamp !== '' || stats.nlink > 1)
}

/**
 * The change time of a file that anything may have written to since `root` was completed, and otherwise undefined. A file that
 * two layers share always counts, because linking it moved its change time.
 */
export function touchedAt({ root, path, entry }: LowerFile, completed: bigint): bigint | undefined {
  const look = () => lstatSync(native(child(root, path)), { bigint: true })
  const stats = tolerate([...VANISHED, 'EACCES', 'ENAMETOOLONG'], look)
  if (!stats) return undefined
  const isAsMade = stats.nlink === 1n && stats.ctimeNs < completed && String(stats.mtimeNs) === entry.mtime
  return isAsMade ? undefined : stats.ctimeNs
}

/** When a mounted directory was completed. Its own mode and time are set after all its files are there. */
export function completedAt(root: BytePath): bigint {
  return tolerate(VANISHED, () => lstatSync(native(root), { bigint: true }).ctimeNs) ?? 0n
}
