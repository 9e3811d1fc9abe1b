// Reads what `ErofsWriter` wrote, and no other form.

import { closeSync, openSync } from 'node:fs'
import { readFully } from '../../../linux/editor.ts'
import { PawlError } from '../../../model/errors.ts'
import { cli, prose } from '../../../model/hints.ts'
import { type BytePath, segments } from '../../../model/paths.ts'
import { isFileName } from '../../../protocol/vetted.ts'
import { CHUNK_BYTES } from '../../../tree/content.ts'
import {
  type Attributes,
  BLOCK,
  ENTRY_BYTES,
  IN_ENTRY,
  IN_INODE,
  IN_SUPERBLOCK,
  INODE_BYTES,
  NS_PER_SECOND,
  SLOT_BYTES,
  type Stretch,
  SUPERBLOCK,
  TYPES,
} from './format.ts'

export interface Found extends Attributes, Stretch {
  type: keyof typeof TYPES
}

export class ErofsReader {
  readonly root: Found
  private readonly fd: number
  private readonly inodesAt: number
  private readonly listings = new Map<number, Map<BytePath, number>>()

  constructor(file: string) {
    this.fd = openSync(file, 'r')
    const top = this.bytes(SUPERBLOCK.at, SUPERBLOCK.bytes)
    this.inodesAt = BLOCK * top.readUInt32LE(IN_SUPERBLOCK.inodesBlock)
    this.root = this.inode(top.readUInt16LE(IN_SUPERBLOCK.root))
    if (top.readUInt32LE() === SUPERBLOCK.magic && this.root.mode !== 0 && this.root.type === 'dir') return
    this.close()
    throw new PawlError('damaged', `the guest image ${file} is damaged`, {
      hint: prose`delete it with ${cli`image rm`}, and build or import it again`,
    })
  }

  /** Finds the inode at a path, without following symlinks. */
  at(path: BytePath, from = this.root): Found | undefined {
    return segments(path).reduce((here: Found | undefined, name) => {
      const slot = here?.type === 'dir' ? this.listing(here).get(name) : undefined
      return slot === undefined ? undefined : this.inode(slot)
    }, from)
  }

  names(directory: Found): BytePath[] {
    return [...this.listing(directory).keys()]
  }

  *chunks({ block, size }: Stretch): Generator<Buffer> {
    for (let at = 0; at < size; at += CHUNK_BYTES)
      yield this.bytes(block * BLOCK + at, Math.min(CHUNK_BYTES, size - at))
  }

  read({ block, size }: Stretch): Buffer {
    return this.bytes(block * BLOCK, size)
  }

  close(): void {
    closeSync(this.fd)
  }

  private bytes(offset: number, length: number): Buffer {
    const bytes = Buffer.alloc(length)
    readFully(this.fd, bytes, offset)
    return bytes
  }

  private inode(slot: number): Found {
    const bytes = this.bytes(this.inodesAt + slot * SLOT_BYTES, INODE_BYTES)
    const [mode, uid, gid] = [
      bytes.readUInt16LE(IN_INODE.mode),
      bytes.readUInt32LE(IN_INODE.uid),
      bytes.readUInt32LE(IN_INODE.gid),
    ]
    const bits = mode & ~0o7777
    return {
      type: bits === TYPES.dir.bits ? 'dir' : bits === TYPES.link.bits ? 'link' : 'file',
      mode: mode & 0o7777,
      mtime: String(
        bytes.readBigInt64LE(IN_INODE.seconds) * NS_PER_SECOND + BigInt(bytes.readUInt32LE(IN_INODE.nanos)),
      ),
      owner: uid === 0 && gid === 0 ? undefined : `${uid}:${gid}`,
      block: bytes.readUInt32LE(IN_INODE.block),
      size: Number(bytes.readBigUInt64LE(IN_INODE.size)),
    }
  }

  private listing(directory: Found): Map<BytePath, number> {
    const known = this.listings.get(directory.block)
    if (known) return known
    const [all, listing] = [this.read(directory), new Map<BytePath, number>()]
    for (let start = 0; start < all.length; start += BLOCK) {
      const block = all.subarray(start, start + BLOCK)
      const nameAt = (entry: number): number => block.readUInt16LE(entry + IN_ENTRY.nameAt)
      for (let entry = 0, end = nameAt(0); entry < end; entry += ENTRY_BYTES) {
        const next = entry + ENTRY_BYTES < end ? nameAt(entry + ENTRY_BYTES) : block.length
        const [name = ''] = block.toString('latin1', nameAt(entry), next).split('\0', 1)
        if (isFileName(name)) listing.set(name, block.readUInt32LE(entry))
      }
    }
    this.listings.set(directory.block, listing)
    return listing
  }
}
