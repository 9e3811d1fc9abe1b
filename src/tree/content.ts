import { hash } from 'node:crypto'
import { KiB } from '../model/units.ts'

/** Files are cut at fixed offsets, so that a growing log or a database costs only the chunks that changed. */
export const CHUNK_BYTES = 256 * KiB

/** Names bytes: the hash of a single chunk, or `+` and the hash of a list of chunks. */
export type ContentId = string

export interface Content {
  content: ContentId
  size: number
}

/** Where a merge or a patch gets file contents, and puts new ones. */
export interface Blobs {
  read(file: Content): Buffer
  write(bytes: Buffer): Content
}

export function sha256(data: Buffer | string): string {
  return hash('sha256', data, 'base64url')
}

export const ZEROS = Buffer.alloc(CHUNK_BYTES)
export const ZERO_CHUNK = sha256(ZEROS)
export const NO_CONTENT: Content = { content: sha256(''), size: 0 }

export function contentId(chunks: readonly string[]): ContentId {
  return chunks.length > 1 ? `+${sha256(chunks.join(' '))}` : (chunks[0] ?? NO_CONTENT.content)
}

export function* chunksOf(bytes: Buffer): Generator<Buffer> {
  for (let at = 0; at < bytes.length; at += CHUNK_BYTES) yield bytes.subarray(at, at + CHUNK_BYTES)
}
