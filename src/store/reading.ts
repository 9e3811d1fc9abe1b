import { closeSync } from 'node:fs'
import { readFully } from '../linux/editor.ts'
import { nextData } from '../linux/files.ts'
import { CHUNK_BYTES, type Content, contentId, sha256, ZERO_CHUNK, ZEROS } from '../tree/content.ts'

/**
 * Yields the chunks of an open file, up to `size`, and then closes it. A hole is not read, and yields the `ZEROS`
 * buffer. With `scratch`, each chunk overwrites the one before.
 */
export function* readChunks(fd: number, size: number, scratch?: Buffer): Generator<Buffer> {
  try {
    let dataAt = 0
    for (let offset = 0; offset < size; offset += CHUNK_BYTES) {
      const length = Math.min(CHUNK_BYTES, size - offset)
      if (length === CHUNK_BYTES && dataAt <= offset) dataAt = nextData(fd, offset)
      const chunk =
        length === CHUNK_BYTES && dataAt >= offset + length
          ? ZEROS
          : readFully(fd, scratch?.subarray(0, length) ?? Buffer.allocUnsafe(length), offset)
      if (chunk.length > 0) yield chunk
      if (chunk.length < length) return
    }
  } finally {
    closeSync(fd)
  }
}

/** Computes a file's content id, a chunk at a time. */
export class Hasher {
  readonly chunks: string[] = []
  size = 0

  add(chunk: Buffer): string {
    const id = chunk === ZEROS ? ZERO_CHUNK : sha256(chunk)
    this.chunks.push(id)
    this.size += chunk.length
    return id
  }

  finish(): Content {
    return { content: contentId(this.chunks), size: this.size }
  }
}

export function hashChunks(chunks: Iterable<Buffer>): Content {
  const hasher = new Hasher()
  for (const chunk of chunks) hasher.add(chunk)
  return hasher.finish()
}

export function isHole(chunk: Buffer): boolean {
  return chunk === ZEROS || (chunk.length === CHUNK_BYTES && chunk.equals(ZEROS))
}
