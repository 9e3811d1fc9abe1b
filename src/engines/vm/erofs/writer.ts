import { closeSync, ftruncateSync, openSync } from 'node:fs'
import { writeFully } from '../../../linux/editor.ts'
import { type BytePath, byteOrder, native, segments } from '../../../model/paths.ts'
import { isHole } from '../../../store/index.ts'
import {
  BLOCK,
  type Directory,
  ENTRY_BYTES,
  IN_ENTRY,
  IN_INODE,
  IN_SUPERBLOCK,
  INODE_BYTES,
  type Inode,
  NS_PER_SECOND,
  SLOT_BYTES,
  type Stretch,
  SUPERBLOCK,
  TYPES,
} from './format.ts'

type Row = [name: BytePath, inode: Inode]
/** Each inode's place in the inode table. Positions start at 1, because inode 0 is left out of listings. */
type InodeTable = Map<Inode, { position: number; links: number; parent: Directory }>

export function emptyDirectory(mode = 0o755): Directory {
  return { type: 'dir', mode, mtime: '0', children: new Map() }
}

/** Finds the directory at `path`, creating any that are missing. Undefined if something else is in the way. */
export function directoryAt(root: Directory, path: BytePath): Directory | undefined {
  let here: Inode = root
  for (const name of segments(path)) {
    if (here.type !== 'dir') return undefined
    const next: Inode = here.children.get(name) ?? emptyDirectory()
    here.children.set(name, next)
    here = next
  }
  return here.type === 'dir' ? here : undefined
}

/** Writes an EROFS image. The same calls give the same bytes, which the caches of a restored guest depend on. */
export class ErofsWriter {
  private readonly fd: number
  private start = BLOCK
  private end = BLOCK

  constructor(file: BytePath) {
    this.fd = openSync(native(file), 'wx', 0o600)
  }

  /** Appends bytes to the current stretch, which the next `cut` ends. */
  append(bytes: Buffer): void {
    if (!isHole(bytes)) writeFully(this.fd, bytes, this.end)
    this.end += bytes.length
  }

  cut(): Stretch {
    const stretch = { block: this.start / BLOCK, size: this.end - this.start }
    this.end = Math.ceil(this.end / BLOCK) * BLOCK
    this.start = this.end
    return stretch
  }

  write(chunks: Iterable<Buffer>): Stretch {
    for (const chunk of chunks) this.append(chunk)
    return this.cut()
  }

  finish(root: Directory): void {
    const inodeTable = inodeTableOf(root)
    const table = Buffer.alloc((inodeTable.size + 1) * INODE_BYTES)
    for (const [inode, { position, links, parent }] of inodeTable) {
      const stretch = inode.type === 'dir' ? this.write(directoryBlocks(inode, parent, inodeTable)) : inode
      describe(table.subarray(position * INODE_BYTES), inode, stretch, { position, links })
    }
    const { block } = this.write([table])
    const top = Buffer.alloc(SUPERBLOCK.bytes)
    top.writeUInt32LE(SUPERBLOCK.magic)
    top[IN_SUPERBLOCK.blockBits] = Math.log2(BLOCK)
    top.writeUInt16LE(INODE_BYTES / SLOT_BYTES, IN_SUPERBLOCK.root)
    top.writeUInt32LE(inodeTable.size, IN_SUPERBLOCK.inodes)
    top.writeUInt32LE(this.end / BLOCK, IN_SUPERBLOCK.blocks)
    top.writeUInt32LE(block, IN_SUPERBLOCK.inodesBlock)
    writeFully(this.fd, top, SUPERBLOCK.at)
    ftruncateSync(this.fd, this.end)
  }

  close(): void {
    closeSync(this.fd)
  }
}

function sorted(rows: Iterable<Row>): Row[] {
  return [...rows].sort(([a], [b]) => byteOrder(a, b))
}

function inodeTableOf(root: Directory): InodeTable {
  const inodeTable: InodeTable = new Map([[root, { position: 1, links: 2, parent: root }]])
  for (const [parent, own] of inodeTable) {
    if (parent.type !== 'dir') continue
    for (const [, inode] of sorted(parent.children)) {
      const known = inodeTable.get(inode) ?? {
        position: inodeTable.size + 1,
        links: Number(inode.type === 'dir'),
        parent,
      }
      inodeTable.set(inode, known)
      known.links++
      if (inode.type === 'dir') own.links++
    }
  }
  return inodeTable
}

/**
 * Encodes a directory's entries. The kernel uses binary search, so `.` and `..` are sorted in with the rest. Only the
 * last block may be short.
 */
function* directoryBlocks(directory: Directory, parent: Directory, inodeTable: InodeTable): Generator<Buffer> {
  const block = (rows: Row[], size: number): Buffer => {
    const bytes = Buffer.alloc(size)
    let nameAt = rows.length * ENTRY_BYTES
    for (const [at, [name, inode]] of rows.entries()) {
      const entry = bytes.subarray(at * ENTRY_BYTES)
      entry.writeUInt32LE(((inodeTable.get(inode)?.position ?? 0) * INODE_BYTES) / SLOT_BYTES)
      entry.writeUInt16LE(nameAt, IN_ENTRY.nameAt)
      entry[IN_ENTRY.type] = TYPES[inode.type].code
      nameAt += bytes.write(name, nameAt, 'latin1')
    }
    return bytes
  }
  let rows: Row[] = []
  let used = 0
  for (const row of sorted([['.', directory], ['..', parent], ...directory.children])) {
    if (used + ENTRY_BYTES + row[0].length > BLOCK) {
      yield block(rows, BLOCK)
      ;[rows, used] = [[], 0]
    }
    rows.push(row)
    used += ENTRY_BYTES + row[0].length
  }
  yield block(rows, used)
}

function describe(to: Buffer, inode: Inode, { block, size }: Stretch, own: { position: number; links: number }): void {
  const EXTENDED_AND_PLAIN = 1
  const [uid = 0, gid = 0] = (inode.owner ?? '0:0').split(':').map(Number)
  const time = BigInt(inode.mtime)
  const nanos = ((time % NS_PER_SECOND) + NS_PER_SECOND) % NS_PER_SECOND
  to.writeUInt16LE(EXTENDED_AND_PLAIN)
  to.writeUInt16LE(TYPES[inode.type].bits | inode.mode, IN_INODE.mode)
  to.writeBigUInt64LE(BigInt(size), IN_INODE.size)
  to.writeUInt32LE(block, IN_INODE.block)
  to.writeUInt32LE(own.position, IN_INODE.number)
  to.writeUInt32LE(uid >>> 0, IN_INODE.uid)
  to.writeUInt32LE(gid >>> 0, IN_INODE.gid)
  to.writeBigInt64LE((time - nanos) / NS_PER_SECOND, IN_INODE.seconds)
  to.writeUInt32LE(Number(nanos), IN_INODE.nanos)
  to.writeUInt32LE(own.links, IN_INODE.links)
}
