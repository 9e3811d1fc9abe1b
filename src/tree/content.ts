import { hash } from 'node:crypto'
import { PawlError } from '../model/errors.ts'
import { KiB } from '../model/units.ts'

/** Files are cut at fixed offsets, so that a growing log or a database costs only the chunks that changed. */
export const CHUNK_BYTES = 256 * KiB

/** Identifies a file's content: the hash of its only chunk, or `+` and the hash of its list of chunks. */
export type ContentId = string

export interface Content {
  content: ContentId
  size: number
}

/** Where a merge or a patch gets file contents, and puts new ones. */
export interface Blobs {
  read(file: Content): Buffer
  write(bytes: Buffer): Content
  /** Reads a file without holding all of it in memory. */
  chunks?(file: Content): Iterable<Buffer>
  /** The ids of a file's chunks, if they are known without reading it. Each can be read as a content of its own. */
  chunkIds?(file: Content): string[] | undefined
}

export function chunksIn(blobs: Blobs, file: Content): Iterable<Buffer> {
  return blobs.chunks?.(file) ?? chunksOf(blobs.read(file))
}

export function firstChunk(blobs: Blobs, file: Content): Buffer {
  const [first = Buffer.alloc(0)] = chunksIn(blobs, file)
  return first
}

/**
 * Runs `read`, and returns undefined if it needs content that no longer exists. That happens when the snapshot
 * hard-linked a host file, and the host then rewrote that file in place.
 */
export function unlessGone<T>(read: () => T): T | undefined {
  try {
    return read()
  } catch (error) {
    if (error instanceof PawlError && error.code === 'expired') return undefined
    throw error
  }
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
