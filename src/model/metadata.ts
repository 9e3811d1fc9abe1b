import type { BytePath } from './paths.ts'

interface Common {
  /** Permission bits, with setuid, setgid and sticky. */
  mode: number
  /** Nanoseconds since 1970, in decimal. pawl stores and restores it, but a new time alone is not a change. */
  mtime: string
  /** `uid:gid`. Recorded only when pawl runs as root, and only for entries that root does not own. */
  owner?: string | undefined
}

export interface FileMetadata extends Common {
  type: 'file'
  size: number
  /**
   * The file's inode and ctime when its content was read. While they stay the same, the file need not be read again.
   * Empty if they cannot be trusted to show a change.
   */
  stamp: string
  /** The bytes that the file occupies on disk, if that is less than its size. Not saved in the store. */
  allocated?: number | undefined
}

/** The stamp of the empty placeholder that stands for a host file which cannot be read. */
export const UNREADABLE = 'unreadable'
/** The stamp of the empty placeholder that stands for a file which a rule makes unreadable. */
export const CLOSED = 'closed'
/** The stamp of a host file outside the project that changed after the workspace first wrote over it. */
export const CONTESTED = 'contested'

export interface LinkMetadata extends Common {
  type: 'link'
  target: BytePath
}

export interface DirMetadata extends Common {
  type: 'dir'
}

export type Metadata = FileMetadata | LinkMetadata | DirMetadata

/** What Git's index remembers of a file's `lstat`. Times are nanoseconds since 1970, in decimal. */
export interface CachedStat {
  uid: number
  gid: number
  inode: string
  size: number
  ctime: string
  mtime: string
}

/** Whether a file can be assumed to be unchanged, given its metadata when it was last read and its metadata now. */
export function isUntouched(known: FileMetadata, now: FileMetadata): boolean {
  return known.stamp !== '' && known.stamp === now.stamp && known.size === now.size && known.mtime === now.mtime
}

export function nowNs(): string {
  return `${Date.now()}000000`
}
