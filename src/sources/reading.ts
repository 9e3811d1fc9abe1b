// Scans the host's files, and reads them into the store.
import { Beneath } from '../linux/beneath.ts'
import { openFile } from '../linux/editor.ts'
import { type ScanOptions, scan } from '../linux/scan.ts'
import { tolerate } from '../model/errors.ts'
import { CLOSED } from '../model/metadata.ts'
import type { BytePath } from '../model/paths.ts'
import type { Focus, ScanResult } from '../model/scan-result.ts'
import { hashChunks, packContent, placeholder, readChunks, type Store, withProgress } from '../store/index.ts'
import type { Unread } from '../tree/absorb.ts'
import type { FileEntry, Key } from '../tree/tree.ts'

export async function lookAt(root: BytePath, focus: Focus, options: ScanOptions): Promise<ScanResult | null> {
  const beneath = new Beneath(root)
  try {
    return await withProgress('looking at files', undefined, async (advance) => {
      const walk = scan(beneath, '', focus, options)
      for (let seen = 0; ; ) {
        const { done, value } = walk.next()
        if (done) return value
        await advance(value - seen)
        seen = value
      }
    })
  } finally {
    beneath.close()
  }
}

/**
 * Reads files into the store, and returns their entries. `pathOf` gives a key's path below `root`. A file that vanished
 * is left out.
 */
export async function readFiles(
  store: Store,
  root: BytePath,
  files: Unread[],
  pathOf: (key: Key) => BytePath,
): Promise<Map<Key, FileEntry>> {
  const read = new Map<Key, FileEntry>()
  if (files.length === 0) return read
  const beneath = new Beneath(root)
  const readOne = ({ key, metadata, known }: Unread): FileEntry | undefined => {
    if (metadata.stamp === CLOSED) return placeholder(metadata)
    const chunks = (): Iterable<Buffer> | undefined => {
      const fd = openFile(beneath, pathOf(key))
      return fd === undefined ? undefined : readChunks(fd, metadata.size)
    }
    if (known && known.content === packContent(key, metadata.size)?.content)
      return { ...metadata, content: known.content }
    // If only the file's times have changed, do not store it: the snapshot still has its content.
    if (known?.size === metadata.size && hashChunks(chunks() ?? []).content === known.content) {
      return { ...metadata, content: known.content }
    }
    const content = chunks()
    return content && { ...metadata, ...store.writeChunks(content) }
  }
  try {
    await withProgress('reading files', files.length, async (advance) => {
      for (const file of files) {
        const entry = tolerate(['EACCES', 'EPERM'], () => readOne(file) ?? null)
        if (entry !== null) read.set(file.key, entry ?? placeholder(file.metadata))
        await advance()
      }
    })
    return read
  } finally {
    beneath.close()
  }
}
