// Long reads of the store run on a thread with a read-only view of it, so that the daemon goes on answering.
import type { KeyObject } from 'node:crypto'
import { type Remote, withThread } from '../model/threads.ts'
import { MiB } from '../model/units.ts'
import type { Content } from '../tree/content.ts'
import { isIntact, type LowerFile } from './damage/lower-files.ts'
import { type Advance, withProgress } from './progress.ts'
import type { Store } from './store.ts'

/** Up to this much is read on the main thread, which is quicker than starting another. */
const SMALL = { bytes: 16 * MiB, files: 500, catalogBytes: 1 * MiB }

/** A class of methods that only read the store. `src/maintenance/reader.ts` finds each by its `job`. */
export interface ReaderClass<T> {
  readonly job: string
  new (store: Store, advance: () => void): T
}

export interface ReaderData {
  job: string
  home: string
  key: KeyObject
}

interface Reading {
  /** The work is small enough for the main thread. */
  isSmall: boolean
  advance?: Advance
}

/** Gives `use` an instance of `Reader`. On a thread, it sees only what has been committed. */
export async function withReader<Reader, T>(
  store: Store,
  Reader: ReaderClass<Reader>,
  { isSmall, advance }: Reading,
  use: (reader: Remote<Reader>) => Promise<T> | T,
): Promise<T> {
  // Another connection cannot open a catalog whose file is gone.
  if (isSmall || store.catalog.isDisplaced) return use(new Reader(store, () => advance?.()) as Remote<Reader>)
  const data: ReaderData = { job: Reader.job, home: store.home, key: store.key.key }
  return withThread('reader', { data, onProgress: advance }, use)
}

/** Whether all of the store can be read in a moment. */
export function isSmallStore({ catalog }: Store): boolean {
  if (catalog.bytes > SMALL.catalogBytes) return false
  const sql = 'SELECT (SELECT total(length) FROM objects) + (SELECT total(bytes) FROM layers) AS bytes'
  return (catalog.get<{ bytes: number }>(sql)?.bytes ?? 0) <= SMALL.bytes
}

/** Hashes files to find out which are damaged. Each method returns a verdict for each file. */
export class FileChecker {
  static readonly job = 'files'
  private readonly store: Store

  constructor(store: Store) {
    this.store = store
  }

  areDamaged(files: Content[]): boolean[] {
    return files.map((file) => this.store.isDamaged(file))
  }

  areChanged(files: LowerFile[]): boolean[] {
    return files.map((file) => !isIntact(file))
  }
}

/** Returns the items whose stored content cannot be read back. */
export function damagedAmong<T>(store: Store, items: T[], contentOf: (item: T) => Content): Promise<T[]> {
  const sizeOf = (item: T): number => contentOf(item).size
  return filterByHash(store, items, sizeOf, (checker, batch) => checker.areDamaged(batch.map(contentOf)))
}

/** Returns the files on disk that do not match their entries. */
export function changedAmong(store: Store, files: LowerFile[]): Promise<LowerFile[]> {
  const sizeOf = ({ entry }: LowerFile): number => (entry.type === 'file' ? entry.size : 0)
  return filterByHash(store, files, sizeOf, (checker, batch) => checker.areChanged(batch))
}

function filterByHash<T>(
  store: Store,
  items: T[],
  sizeOf: (item: T) => number,
  check: (checker: Remote<FileChecker>, batch: T[]) => Promise<boolean[]> | boolean[],
): Promise<T[]> {
  const isSmall = items.length <= SMALL.files && items.reduce((sum, item) => sum + sizeOf(item), 0) <= SMALL.bytes
  return withProgress('checking', items.length, (advance) =>
    withReader(store, FileChecker, { isSmall }, async (checker) => {
      const found: T[] = []
      for (let at = 0; at < items.length; at += SMALL.files) {
        const batch = items.slice(at, at + SMALL.files)
        const verdicts = await check(checker, batch)
        found.push(...batch.filter((_, index) => verdicts[index]))
        await advance(batch.length)
      }
      return found
    }),
  )
}
