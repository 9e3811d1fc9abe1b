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
}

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
