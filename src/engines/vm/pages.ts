// Stores a saved machine's memory, disk and devices as a tree. Its files are runs of pages, so equal pages are stored once.
import { closeSync, openSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { readFully, writeFully } from '../../linux/editor.ts'
import { extentsOf, makeSparse } from '../../linux/sparse.ts'
import { nameOf } from '../../model/paths.ts'
import { KiB } from '../../model/units.ts'
import { damaged, type Store, withProgress } from '../../store/index.ts'
import type { Content } from '../../tree/content.ts'
import { walk } from '../../tree/diff.ts'
import { Draft } from '../../tree/draft.ts'
import { type FileEntry, Tree } from '../../tree/tree.ts'
import { DISK_BYTES } from './qemu/hardware.ts'

/**
 * The unit of deduplication. It is small for memory, where an idle guest writes a few hundred scattered pages, and
 * larger for the disk, which is bigger and is written in runs.
 */
const PAGE_BYTES = { ram: 4 * KiB, work: 64 * KiB }
const PAGES_IN_RUN = 64
const RUNS_IN_DIRECTORY = 256
const PARTS = ['ram', 'work'] as const

/** Reads the `SAVED_FILES` in `directory` into a tree, which the next commit stores. */
export function storeMachine(store: Store, directory: string): Promise<Tree> {
  return withProgress('storing memory', undefined, async (advance) => {
    const draft = new Draft(Tree.empty).set('devices', entryOf(store.write(readFileSync(join(directory, 'devices')))))
    for (const part of PARTS) {
      const [page, run] = [PAGE_BYTES[part], PAGE_BYTES[part] * PAGES_IN_RUN]
      const [window, zeros] = [Buffer.allocUnsafe(run), Buffer.alloc(run)]
      const fd = openSync(join(directory, part), 'r')
      try {
        for (const [start] of extentsOf(fd, run)) {
          if (readFully(fd, window, start).equals(zeros)) continue
          const writer = store.writer()
          for (let at = 0; at < run; at += page) writer.add(window.subarray(at, at + page))
          draft.set(`${part}/${Math.floor(start / run / RUNS_IN_DIRECTORY)}/${start}`, entryOf(writer.finish()))
          await advance(0)
        }
      } finally {
        closeSync(fd)
      }
    }
    return draft.finish()
  })
}

/** Writes `SAVED_FILES` into an empty directory. */
export function fetchMachine(store: Store, tree: Tree, memory: number, directory: string): Promise<void> {
  return withProgress('reading memory', undefined, async (advance) => {
    const devices = tree.at('devices')
    if (devices?.type !== 'file') throw damaged('a memory checkpoint lacks the state of its devices')
    writeFileSync(join(directory, 'devices'), store.read(devices))
    for (const part of PARTS) {
      const zeros = Buffer.alloc(PAGE_BYTES[part])
      const size = part === 'ram' ? memory : DISK_BYTES
      makeSparse(join(directory, part), size)
      const fd = openSync(join(directory, part), 'r+')
      try {
        for (const [key, entry] of walk(tree.subtree(part))) {
          let offset = Number(nameOf(key))
          if (!(offset >= 0 && offset < size)) throw damaged(`a memory checkpoint has no place for ${part}/${key}`)
          for (const page of entry.type === 'file' ? store.chunks(entry) : []) {
            if (!page.equals(zeros)) writeFully(fd, page, offset)
            offset += page.length
          }
          await advance(0)
        }
      } finally {
        closeSync(fd)
      }
    }
  })
}

function entryOf(content: Content): FileEntry {
  return { type: 'file', mode: 0o600, mtime: '0', stamp: '', ...content }
}
