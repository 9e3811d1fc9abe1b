// Brings the files that a workspace wrote into the store.
import { readUpper } from '../engines/native/disk.ts'
import { type BytePath, below } from '../model/paths.ts'
import { MiB } from '../model/units.ts'
import type { FileRange, SupervisorCalls } from '../protocol/supervisor.ts'
import { withProgress } from '../store/progress.ts'
import { Hasher, hashAside, hashChunks } from '../store/reading.ts'
import type { ContentWriter, Store } from '../store/store.ts'
import type { Unread } from '../tree/absorb.ts'
import { CHUNK_BYTES, type Content, chunksOf, ZEROS } from '../tree/content.ts'
import type { FileEntry, Key } from '../tree/tree.ts'
import type { Machine } from './machine.ts'
import type { Workspace } from './workspace.ts'

const WINDOW_BYTES = 4 * MiB
const BATCH_FILES = 256

export interface Written extends Unread {
  overlay: number
}

/** A file that vanished meanwhile is left out. */
export async function ingest(
  { store, directory }: Workspace,
  machine: Machine,
  files: Written[],
): Promise<Map<Key, FileEntry>> {
  const read = new Map<Key, FileEntry>()
  if (files.length === 0) return read
  const note = ({ key, metadata }: Written, content: Content | undefined): unknown =>
    content && read.set(key, { ...metadata, ...content })
  return withProgress('storing changes', files.length, async (advance) => {
    const batches = inBatches(files.filter((file) => file.metadata.size <= WINDOW_BYTES))
    const request = (batch: Written[] = []) =>
      machine.channel.call('read', { ranges: batch.map((file) => rangeOf(machine, file, 0)), align: 2 * WINDOW_BYTES })
    // The supervisor reads the next batch while this one is hashed.
    let next = batches.length > 0 ? request(batches[0]) : undefined
    for (const [at, batch] of batches.entries()) {
      const { parts = [], bytes = ZEROS } = (await next) ?? {}
      next = batches[at + 1] && request(batches[at + 1])
      next?.catch(() => undefined)
      let offset = 0
      batch.forEach((file, index) => {
        const length = parts[index]?.length
        if (length === undefined) return
        note(file, storeUnlessKnown(store, file, bytes.subarray(offset, offset + length)))
        offset += length
      })
      await advance(batch.length)
    }
    for (const file of files.filter(({ metadata }) => metadata.size > WINDOW_BYTES)) {
      const hashed =
        file.known?.size === file.metadata.size ? await stream(directory, machine, file, new Hasher()) : undefined
      note(
        file,
        hashed && hashed.content === file.known?.content
          ? hashed
          : await stream(directory, machine, file, store.writer()),
      )
      await advance()
    }
    return read
  })
}

/** Opening a file for writing copies it up. If it is the same, the snapshot still lends it. */
function storeUnlessKnown(store: Store, { known }: Written, bytes: Buffer): Content {
  const hashed = known?.size === bytes.length ? hashChunks(chunksOf(bytes)) : undefined
  return hashed && hashed.content === known?.content ? hashed : store.write(bytes)
}

async function stream(
  directory: BytePath,
  machine: Machine,
  file: Written,
  writer: ContentWriter,
): Promise<Content | undefined> {
  const { size } = file.metadata
  const request = async (offset: number): Promise<ReturnType<SupervisorCalls['read']>> => {
    const range = rangeOf(machine, file, offset)
    return (
      readUpper(directory, range, CHUNK_BYTES) ?? machine.channel.call('read', { ranges: [range], align: CHUNK_BYTES })
    )
  }
  // One window is read while the one before is hashed, and the one before that is written.
  let hashed: Promise<[Buffer, string][]> = Promise.resolve([])
  const write = async (): Promise<void> => {
    for (const [chunk, id] of await hashed) writer.add(chunk, id)
  }
  let next: ReturnType<typeof request> | undefined = request(0)
  for (let offset = 0; next; ) {
    const { parts, bytes }: Awaited<typeof next> = await next
    const [part] = parts
    if (!part) return undefined
    offset += part.skipped + bytes.length
    next = offset < size && bytes.length === WINDOW_BYTES ? request(offset) : undefined
    next?.catch(() => undefined)
    const hashing = Promise.all(
      [...chunksOf(bytes)].map(async (chunk): Promise<[Buffer, string]> => [chunk, await hashAside(chunk)]),
    )
    await write()
    for (let hole = 0; hole < part.skipped; hole += CHUNK_BYTES) writer.add(ZEROS)
    hashed = hashing
  }
  await write()
  return writer.finish()
}

function rangeOf(machine: Machine, { overlay, key, metadata }: Written, offset: number): FileRange {
  const path = below(key, machine.roots[overlay]?.key ?? '')
  return { overlay, path, offset, length: Math.min(WINDOW_BYTES, metadata.size - offset) }
}

function inBatches(files: Written[]): Written[][] {
  const batches: Written[][] = []
  let bytes = 0
  for (const file of files) {
    const last = batches.at(-1)
    const fits = last && last.length < BATCH_FILES && bytes + file.metadata.size <= WINDOW_BYTES
    if (fits) last.push(file)
    else batches.push([file])
    bytes = (fits ? bytes : 0) + file.metadata.size
  }
  return batches
}
