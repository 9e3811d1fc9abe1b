// Brings the files that a workspace wrote into the store.

import { UpperReader } from '../engines/native/disk.ts'
import { shown } from '../evidence/describe.ts'
import { beyondLimit, STORED_FILE_BYTES } from '../model/limits.ts'
import { isUntouched } from '../model/metadata.ts'
import { below } from '../model/paths.ts'
import { formatBytes, MiB } from '../model/units.ts'
import { type Advance, withProgress } from '../store/progress.ts'
import { Hasher } from '../store/reading.ts'
import type { ContentWriter } from '../store/store.ts'
import type { Unread } from '../tree/absorb.ts'
import { CHUNK_BYTES, type Content, chunksOf, ZEROS } from '../tree/content.ts'
import type { FileEntry, Key } from '../tree/tree.ts'
import type { Machine } from './machine.ts'
import type { Workspace } from './workspace.ts'

const WINDOW_BYTES = 1 * MiB

export interface Written extends Unread {
  overlay: number
}

/** A file that vanished meanwhile is left out. */
export async function ingest(
  { store, directory, layout, flag }: Workspace,
  machine: Machine,
  written: Written[],
): Promise<Map<Key, FileEntry>> {
  const read = new Map<Key, FileEntry>()
  const files = written.filter(({ key, metadata }) => {
    const ahead = machine.storedAhead.get(key)
    return !(ahead && isUntouched(ahead, metadata) && read.set(key, ahead))
  })
  if (files.length === 0) return read
  const huge = files.find(({ metadata }) => metadata.size > STORED_FILE_BYTES)
  if (huge) {
    const message = `cannot store ${shown(layout, huge.key)}: it is larger than ${formatBytes(STORED_FILE_BYTES)}`
    throw beyondLimit(message, `drop the writes that are not stored with \`pawl stop${flag} --force\``)
  }
  const reader = machine.guest ? undefined : new UpperReader(directory, WINDOW_BYTES)

  const pour = async (file: Written, writer: ContentWriter, advance: Advance): Promise<Content | undefined> => {
    const { overlay, key, metadata } = file
    const path = below(key, machine.roots[overlay]?.key ?? '')
    for (let offset = 0; ; await advance(0)) {
      const range = {
        overlay,
        path,
        offset,
        length: Math.min(WINDOW_BYTES, metadata.size - offset),
        align: CHUNK_BYTES,
      }
      const { skipped, bytes } = reader?.read(range) ?? (await machine.channel.call('read', range))
      if (skipped === null) return undefined
      // It may have grown since it was looked at.
      if (offset + skipped > metadata.size) return writer.finish()
      for (let hole = 0; hole < skipped; hole += CHUNK_BYTES) writer.add(ZEROS)
      for (const chunk of chunksOf(bytes)) writer.add(chunk)
      offset += skipped + bytes.length
      if (offset >= metadata.size || bytes.length < WINDOW_BYTES) return writer.finish()
    }
  }
  const work = async (advance: Advance): Promise<void> => {
    for (const file of files) {
      const { key, metadata, known } = file
      // Opening a file for writing copies it up. If it is the same, the snapshot still lends it.
      const mayBeLent = known?.size === metadata.size && !store.chunkIds(known)
      const hashed = mayBeLent ? await pour(file, new Hasher(), advance) : undefined
      const content = hashed && hashed.content === known?.content ? hashed : await pour(file, store.writer(), advance)
      if (content) read.set(key, Object.assign({}, metadata, content))
      await advance()
    }
  }
  await withProgress('storing changes', files.length, work).finally(() => reader?.close())
  return read
}
