// An export in S3: its head under its own key, and its objects in packs that all exports in that directory share. A
// pack is frames back to back. Its index is written after it, and the head last, so all that they name exists.

import { createHash } from 'node:crypto'
import { z } from 'zod'
import { PawlError } from '../../model/errors.ts'
import { inLanes } from '../../model/locks.ts'
import { KiB, MiB } from '../../model/units.ts'
import { LANES, type S3BlobStore } from '../s3/blob-store.ts'
import { decodeFrame, type ExportObject, FRAME_HEAD, framesOf } from './frames.ts'
import { objectId, unusable } from './manifest.ts'

const PACKS = '.pawl-packs/'
/** The size of a pack, which is what each parallel upload loses if it is cut off. */
const PACK_BYTES = 4 * MiB
/** The largest gap to fetch between two wanted objects, since that is cheaper than another request. */
const WORTH_SKIPPING = 256 * KiB

const indexShape = z.object({ format: z.literal(1), frames: z.array(z.tuple([objectId, z.int().min(FRAME_HEAD)])) })

interface Place {
  id: string
  pack: string
  start: number
  end: number
}

export class RemotePacks {
  private readonly blobStore: S3BlobStore
  private readonly places = new Map<string, Place>()

  private constructor(blobStore: S3BlobStore) {
    this.blobStore = blobStore
  }

  /** Reads the index of every pack. A pack whose index is missing or does not fit it counts as absent. */
  static async open(blobStore: S3BlobStore): Promise<RemotePacks> {
    const packs = new RemotePacks(blobStore)
    const sizes = new Map((await blobStore.list(PACKS)).map(({ key, size }) => [key, size]))
    const indexed = [...sizes.keys()].filter((key) => key.endsWith('.pack') && sizes.has(`${key}.index`))
    await inLanes(2 * LANES, indexed, async (pack) => {
      let end = 0
      const places = framesIn(await blobStore.get(`${pack}.index`)).map(([id, length]) => {
        end += length
        return { id, pack, start: end - length, end }
      })
      if (end === sizes.get(pack)) for (const place of places) packs.places.set(place.id, place)
    })
    return packs
  }

  has(id: string): boolean {
    return this.places.has(id)
  }

  add(exportObjects: AsyncIterable<ExportObject>): Promise<void> {
    return inLanes(LANES, inPacks(exportObjects), async (frames) => {
      const body = Buffer.concat(frames.map(({ frame }) => frame))
      const key = `${PACKS}${createHash('sha256').update(body).digest('hex')}.pack`
      const index = { format: 1, frames: frames.map(({ id, frame }) => [id, frame.length]) }
      await this.blobStore.put(key, body)
      await this.blobStore.put(`${key}.index`, Buffer.from(JSON.stringify(index)))
    })
  }

  /** Downloads objects, checks each against its hash, and passes them to `keep` in batches. */
  fetch(ids: string[], keep: (exportObjects: ExportObject[]) => void): Promise<void> {
    const wanted = ids.map((id) => this.places.get(id) ?? missing(id))
    wanted.sort((a, b) => (a.pack === b.pack ? a.start - b.start : a.pack < b.pack ? -1 : 1))
    const ranges: (Place & { places: Place[] })[] = []
    for (const place of wanted) {
      const last = ranges.at(-1)
      if (last?.pack !== place.pack || place.start - last.end > WORTH_SKIPPING)
        ranges.push({ ...place, places: [place] })
      else Object.assign(last, { end: place.end }).places.push(place)
    }
    return inLanes(LANES, ranges, async ({ pack, start, end, places }) => {
      const bytes = await this.blobStore.range(pack, start, end - start)
      const exportObjects = places.map((place) => {
        const frame = bytes.subarray(place.start - start, place.end - start)
        return exportObjectIn(frame, place)
      })
      keep(exportObjects)
    })
  }
}

function exportObjectIn(frame: Buffer, { id, pack }: Place): ExportObject {
  try {
    const exportObject = decodeFrame(frame.subarray(0, FRAME_HEAD), frame.subarray(FRAME_HEAD))
    return exportObject.id === id ? exportObject : missing(id)
  } catch (cause) {
    throw new PawlError('invalid', `cannot import: ${pack} beside it is damaged. Nothing was imported.`, {
      hint: 'delete that object, and export it again',
      cause,
    })
  }
}

function missing(id: string): never {
  throw unusable(`object ${id} is in none of the packs in ${PACKS} beside it`)
}

function framesIn(index: Buffer | undefined): [id: string, length: number][] {
  try {
    return indexShape.parse(JSON.parse(String(index))).frames
  } catch {
    return []
  }
}

async function* inPacks(exportObjects: AsyncIterable<ExportObject>): AsyncGenerator<{ id: string; frame: Buffer }[]> {
  let frames: { id: string; frame: Buffer }[] = []
  let length = 0
  for await (const each of framesOf(exportObjects)) {
    frames.push(each)
    length += each.frame.length
    if (length < PACK_BYTES) continue
    yield frames
    ;[frames, length] = [[], 0]
  }
  if (frames.length > 0) yield frames
}
