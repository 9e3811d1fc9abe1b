// Formats changes as a patch in Git's format. The strings hold one byte in each character.
import { createHash } from 'node:crypto'
import { deflateSync } from 'node:zlib'
import type { BytePath } from '../model/paths.ts'
import { MiB } from '../model/units.ts'
import type { Blobs } from './content.ts'
import { editsBetween, formatHunk, groupEdits } from './hunks.ts'
import { hunksBetween, isText, MAX_TEXT_BYTES, splitLines } from './lines.ts'
import type { Entry } from './tree.ts'

const MAX_BINARY_BYTES = 100 * MiB
const S_IFREG = 0o100000
const NO_OBJECT = '0'.repeat(40)
const BASE85 = '0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~'

export interface FilePatch {
  from: BytePath
  to: BytePath
  before: Entry | undefined
  after: Entry | undefined
}

/**
 * Formats the change to one file. Without `binary`, the patch is for reading: a binary file is only named, and
 * permissions are exact where Git's two modes would hide their change.
 */
export function formatPatch(blobs: Blobs, file: FilePatch, binary: boolean): string {
  const [before, after] = [file.before, file.after].map((entry) => (entry?.type === 'dir' ? undefined : entry))
  if (before && after && before.type !== after.type) {
    return [{ after: undefined }, { before: undefined }]
      .map((side) => formatPatch(blobs, { ...file, ...side }, binary))
      .join('')
  }
  const [a, b] = [quote(`a/${file.from}`), quote(`b/${file.to}`)]
  let header = ''
  if (before && after && gitMode(before) !== gitMode(after))
    header = `old mode ${gitMode(before)}\nnew mode ${gitMode(after)}\n`
  if (!binary && before?.type === 'file' && after?.type === 'file' && hidesPermissions(before.mode, after.mode))
    header = `old mode ${(S_IFREG | before.mode).toString(8)}\nnew mode ${(S_IFREG | after.mode).toString(8)}\n`
  if (after && !before) header = `new file mode ${gitMode(after)}\n`
  if (before && !after) header = `deleted file mode ${gitMode(before)}\n`
  if (file.from !== file.to) header += `rename from ${quote(file.from)}\nrename to ${quote(file.to)}\n`
  const body = formatBody(blobs, before, after, [before ? a : '/dev/null', after ? b : '/dev/null'], binary)
  return header || body ? `diff --git ${a} ${b}\n${header}${body}` : ''
}

/** Whether a change of permissions is anything but the one that Git records, of a file becoming executable or not. */
function hidesPermissions(before: number, after: number): boolean {
  const changed = before ^ after
  return (changed & ~0o111) !== 0 || (changed !== 0 && (changed & 0o100) === 0)
}

export interface LineCounts {
  insertions: number
  deletions: number
  binary?: { before: number; after: number; differs: boolean }
}

/** Counts the lines that the patch of one file adds and removes, as `git diff --stat` does. */
export function countLines(blobs: Blobs, { before, after }: Pick<FilePatch, 'before' | 'after'>): LineCounts {
  const sizeOf = (entry: Entry | undefined): number =>
    entry?.type === 'file' ? entry.size : bytesOf(blobs, entry).length
  const sizes = { before: sizeOf(before), after: sizeOf(after) }
  const differs = !(before?.type === 'file' && after?.type === 'file' && before.content === after.content)
  const binary = { insertions: 0, deletions: 0, binary: { ...sizes, differs } }
  if (Math.max(sizes.before, sizes.after) > MAX_TEXT_BYTES) return binary
  const [old, fresh] = [bytesOf(blobs, before), bytesOf(blobs, after)]
  if (!isText(old) || !isText(fresh)) return binary
  const hunks = differs ? hunksBetween(splitLines(old), splitLines(fresh)) : []
  return {
    insertions: hunks.reduce((sum, { lines }) => sum + lines.length, 0),
    deletions: hunks.reduce((sum, { start, end }) => sum + end - start, 0),
  }
}

function formatBody(
  blobs: Blobs,
  before: Entry | undefined,
  after: Entry | undefined,
  names: string[],
  binary: boolean,
): string {
  if (before?.type === 'file' && after?.type === 'file' && before.content === after.content) return ''
  const size = Math.max(...[before, after].map((entry) => (entry?.type === 'file' ? entry.size : 0)))
  const named = `Binary files ${names.join(' and ')} differ\n`
  if (size > (binary ? MAX_BINARY_BYTES : MAX_TEXT_BYTES)) return named
  const [old, fresh] = [bytesOf(blobs, before), bytesOf(blobs, after)]
  if (old.equals(fresh)) return ''
  const ids = [before ? objectId(old) : NO_OBJECT, after ? objectId(fresh) : NO_OBJECT]
  if (size > MAX_TEXT_BYTES || !isText(old) || !isText(fresh)) {
    return binary ? `index ${ids.join('..')}\nGIT binary patch\n${literal(fresh)}${literal(old)}` : named
  }
  const [from, to] = names.map((name) => (name.includes(' ') ? `${name}\t` : name))
  // Without its mode, a link's new target would look like an edit of a file.
  const mode = before?.type === 'link' && after ? ` ${gitMode(after)}` : ''
  const index = `index ${ids.map((id) => id.slice(0, 12)).join('..')}${mode}\n`
  return `${index}--- ${from}\n+++ ${to}\n${formatHunks(splitLines(old), splitLines(fresh))}`
}

function formatHunks(old: string[], fresh: string[]): string {
  return groupEdits(old, editsBetween(old, fresh))
    .map((hunk) => formatHunk(old, hunk))
    .join('')
}

function literal(bytes: Buffer): string {
  const LINE_BYTES = 52
  const packed = deflateSync(bytes)
  const lines = [`literal ${bytes.length}`]
  for (let at = 0; at < packed.length; at += LINE_BYTES) {
    const padded = Buffer.alloc(LINE_BYTES)
    const length = packed.copy(padded, 0, at, at + LINE_BYTES)
    const codes = [length <= 26 ? 64 + length : 70 + length]
    for (let word = 0; word < length; word += 4) {
      const value = padded.readUInt32BE(word)
      for (let power = 85 ** 4; power >= 1; power /= 85) codes.push(BASE85.charCodeAt(Math.floor(value / power) % 85))
    }
    lines.push(String.fromCharCode(...codes))
  }
  return `${lines.join('\n')}\n\n`
}

function bytesOf(blobs: Blobs, entry: Entry | undefined): Buffer {
  return entry?.type === 'file' ? blobs.read(entry) : Buffer.from(entry?.type === 'link' ? entry.target : '', 'latin1')
}

function objectId(bytes: Buffer): string {
  return createHash('sha1').update(`blob ${bytes.length}\0`).update(bytes).digest('hex')
}

function gitMode(entry: Entry): string {
  return entry.type === 'link' ? '120000' : entry.mode & 0o100 ? '100755' : '100644'
}

export function quote(path: BytePath): string {
  const escaped = path.replace(/[^ !#-[\]-~]/g, (byte) => `\\${byte.charCodeAt(0).toString(8).padStart(3, '0')}`)
  return escaped === path ? path : `"${escaped}"`
}
