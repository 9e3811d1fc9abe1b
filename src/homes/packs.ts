// Uploads what the packs have gained. A pack only grows, so its blobs are runs of its bytes, in order.
import { closeSync, openSync, statSync } from 'node:fs'
import { readFully } from '../linux/editor.ts'
import { packEnds, type Store } from '../store/index.ts'
import { BLOB_BYTES, type BlobWriter } from './blobs.ts'
import { ChangedMeanwhile } from './changed-meanwhile.ts'
import type { PushedPack } from './format.ts'

/** A pack that has more blobs than its length needs, by this many, is uploaded afresh. */
const MOST_EXTRA_BLOBS = 64

/** A pack's first bytes are `pushed` already, and the catalog needs those up to `end`. */
export interface PackPlan {
  pushed: PushedPack
  end: number
}

/** Plans the packs that the catalog needs at this moment. */
export function planPacks({ catalog, packs }: Store, earlier: PushedPack[]): PackPlan[] {
  const sizeOf = (pack: number): number => statSync(packs.fileOf(pack), { throwIfNoEntry: false })?.size ?? 0
  // Most steps touch no pack, and asking the catalog reads all of its index of objects.
  if (packs.numbers().length === earlier.length && earlier.every(({ pack, length }) => sizeOf(pack) === length))
    return earlier.map((pushed) => ({ pushed, end: pushed.length }))
  return packEnds(catalog).map(({ pack, end }) => {
    const [old, size] = [earlier.find((each) => each.pack === pack), sizeOf(pack)]
    // A collection cuts deleted objects off a pack's end. If it lacks live ones too, it is damaged and the blobs stay.
    const isCut = old && size < old.length && size >= end
    const isScattered = old && end > old.length && old.blobs.length > old.length / BLOB_BYTES + MOST_EXTRA_BLOBS
    return { pushed: !old || isCut || isScattered ? { pack, length: 0, blobs: [] } : old, end }
  })
}

export async function pushPack({ packs }: Store, writer: BlobWriter, { pushed, end }: PackPlan): Promise<PushedPack> {
  if (end <= pushed.length) return pushed
  const added = await writer.writeAll(runsOf(packs.fileOf(pushed.pack), pushed.length, end))
  return { pack: pushed.pack, length: end, blobs: [...pushed.blobs, ...added] }
}

/** Yields a file's bytes from `start` to `end`, a blob at a time. */
export function* runsOf(file: string, start: number, end: number): Generator<Buffer> {
  const fd = openSync(file, 'r')
  try {
    for (let at = start; at < end; at += BLOB_BYTES) {
      const run = Buffer.allocUnsafe(Math.min(BLOB_BYTES, end - at))
      if (readFully(fd, run, at).length < run.length) throw new ChangedMeanwhile(file)
      yield run
    }
  } finally {
    closeSync(fd)
  }
}
