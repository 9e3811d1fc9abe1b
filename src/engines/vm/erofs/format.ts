// The simplest form of EROFS, a read-only filesystem: no compression, no extended attributes, and contiguous files.
// pawl writes it itself from a tree or a tar. The usual tools need the files unpacked with their owners, which takes
// root.
import type { BytePath } from '../../../model/paths.ts'
import { KiB } from '../../../model/units.ts'

export const BLOCK = 4 * KiB
export const SUPERBLOCK = { at: 1024, magic: 0xe0f5e1e2, bytes: 128 }
/** Where each field is in the superblock, in an extended inode, and in a directory's entry. */
export const IN_SUPERBLOCK = { blockBits: 12, root: 14, inodes: 16, blocks: 36, inodesBlock: 40 }
export const IN_INODE = { mode: 4, size: 8, block: 16, number: 20, uid: 24, gid: 28, seconds: 32, nanos: 40, links: 44 }
export const IN_ENTRY = { nameAt: 8, type: 10 }
export const INODE_BYTES = 64
export const ENTRY_BYTES = 12
/** The unit of an inode's address, which is its offset in the inode table. */
export const SLOT_BYTES = 32
export const NS_PER_SECOND = 1_000_000_000n

export const TYPES = {
  file: { bits: 0o100000, code: 1 },
  dir: { bits: 0o040000, code: 2 },
  link: { bits: 0o120000, code: 7 },
}

/** Where a file's bytes, a link's target or a directory's entries are. */
export interface Stretch {
  block: number
  size: number
}

export interface Attributes {
  mode: number
  /** Nanoseconds since 1970, in decimal. */
  mtime: string
  owner?: string | undefined
}

/** A node of the tree to write. The same object under two names is a hard link. */
export type Inode = Attributes &
  (({ type: 'file' | 'link' } & Stretch) | { type: 'dir'; children: Map<BytePath, Inode> })
export type Directory = Inode & { type: 'dir' }
