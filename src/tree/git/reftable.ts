// Reads the refs of a repository in the reftable format, as Git's reftable specification describes it. pawl reads refs
// after every step, and must not run the host's Git on files that a workspace wrote to do so.
import type { Blobs } from '../content.ts'
import type { Tree } from '../tree.ts'
import { readText } from './directory.ts'

const REF_BLOCK = 'r'.charCodeAt(0)
const VALUE = { deletion: 0, id: 1, peeled: 2, symbolic: 3 }

export function usesReftable(gitDir: Tree): boolean {
  return gitDir.entries.has('reftable')
}

/** Gives each ref's object id, or `ref: NAME`. Undefined if a table is missing, damaged or of an unknown version. */
export function readReftable(blobs: Blobs, gitDir: Tree): Map<string, string> | undefined {
  const tables = gitDir.subtree('reftable').entries
  const refs = new Map<string, string>()
  try {
    // The list starts with the oldest table, and a later one overrides it.
    for (const name of readText(blobs, tables.get('tables.list')).split('\n').filter(Boolean)) {
      const table = tables.get(name)
      if (table?.type !== 'file' || !readTable(blobs.read(table), refs)) return undefined
    }
  } catch (error) {
    if (error instanceof RangeError) return undefined
    throw error
  }
  return refs
}

function readTable(bytes: Buffer, refs: Map<string, string>): boolean {
  const version = bytes.readUInt8(4)
  if (bytes.toString('latin1', 0, 4) !== 'REFT' || (version !== 1 && version !== 2)) return false
  const hashBytes = version === 2 && bytes.toString('latin1', 24, 28) === 's256' ? 32 : 20
  let at = version === 1 ? 24 : 28
  const take = (length: number, encoding: 'latin1' | 'hex'): string => {
    at += length
    return bytes.toString(encoding, at - length, at)
  }
  const varint = (): number => {
    let value = bytes.readUInt8(at) & 0x7f
    while (bytes.readUInt8(at++) >= 0x80) value = (value + 1) * 128 + (bytes.readUInt8(at) & 0x7f)
    return value
  }
  // The length of the first block includes the header of the file.
  for (let start = 0; bytes[at] === REF_BLOCK; start = at) {
    const end = start + bytes.readUIntBE(at + 1, 3)
    const recordsEnd = end - 2 - 3 * bytes.readUInt16BE(end - 2)
    at += 4
    for (let name = ''; at < recordsEnd; ) {
      const [shared, lengthAndType] = [varint(), varint()]
      const type = lengthAndType % 8
      name = name.slice(0, shared) + take(Math.floor(lengthAndType / 8), 'latin1')
      varint() // The update index.
      if (type === VALUE.deletion) refs.delete(name)
      else refs.set(name, type === VALUE.symbolic ? `ref: ${take(varint(), 'latin1')}` : take(hashBytes, 'hex'))
      if (type === VALUE.peeled) at += hashBytes
    }
    if (at !== recordsEnd) return false
    for (at = end; bytes[at] === 0; ) at++
  }
  return true
}
