import type { BytePath } from './paths.ts'

interface Common {
  /** Permission bits, with setuid, setgid and sticky. */
  mode: number
  /** Nanoseconds since 1970, in decimal. It is kept and restored, but a new time alone is no change. */
  mtime: string
  /** `uid:gid`. Only root records it, and only for what is not root's. */
  owner?: string | undefined
}

export interface FileMetadata extends Common {
  type: 'file'
  size: number
  /** The inode and change time at which the content was read; empty when they cannot vouch for it. */
  stamp: string
  /** The bytes that it takes on disk, where that is less than its size. Not stored. */
  allocated?: number | undefined
}

/** The stamp of the empty placeholder that stands for a host file which cannot be read. */
export const UNREADABLE = 'unreadable'
/** The stamp of the one that stands for a file which a rule closes. */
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

/** Whether a file that looked like `known` when it was read can be taken to hold the same bytes now. */
export function isUntouched(known: FileMetadata, now: FileMetadata): boolean {
  return known.stamp !== '' && known.stamp === now.stamp && known.size === now.size && known.mtime === now.mtime
}

export function nowNs(): string {
  return `${Date.now()}000000`
}
