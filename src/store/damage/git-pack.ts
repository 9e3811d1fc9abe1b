// Verifies a Git pack by its own trailing checksum, because a large pack is not hashed when a snapshot takes it.
import { createHash, type Hash } from 'node:crypto'
import type { BytePath } from '../../model/paths.ts'

const ALGORITHMS: Record<number, string> = { 40: 'sha1', 64: 'sha256' }

/** Takes the chunks of a file in order. A file that is not a Git pack always passes. */
export class PackChecksum {
  private readonly hash: Hash | undefined
  /** How many bytes are still to come before the checksum. */
  private rest: number
  private readonly trailer: Buffer[] = []

  constructor(path: BytePath, size: number) {
    const digits = /(?:^|\/)objects\/pack\/pack-([0-9a-f]+)\.pack$/.exec(path)?.[1]?.length ?? 0
    const algorithm = ALGORITHMS[digits]
    this.hash = algorithm ? createHash(algorithm) : undefined
    this.rest = size - digits / 2
  }

  add(chunk: Buffer): void {
    const body = chunk.subarray(0, this.rest)
    this.hash?.update(body)
    this.rest -= body.length
    if (this.hash && body.length < chunk.length) this.trailer.push(Buffer.from(chunk.subarray(body.length)))
  }

  holds(): boolean {
    return this.hash?.digest().equals(Buffer.concat(this.trailer)) ?? true
  }
}
