// Replaces the user's files, all or nothing. New versions are staged beside the old ones and then exchanged.
import { randomBytes } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { flush } from '../../linux/directories.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { type WriteState, withLease } from '../../linux/leases.ts'
import { findLooseCache } from '../../linux/mounts/loose-caches.ts'
import { errnoOf, PawlError, tolerate, toPawlError, VANISHED } from '../../model/errors.ts'
import { NOTHING_CHANGED, prose, withoutAsides } from '../../model/hints.ts'
import { type BytePath, native, readable } from '../../model/paths.ts'
import { abridge } from '../../model/units.ts'
import { sourceOf } from '../../model/wording.ts'
import { logged, materialize, type Store, secureReplaced } from '../../store/index.ts'
import type { ContentId } from '../../tree/content.ts'
import type { Entry, Key, Tree } from '../../tree/tree.ts'
import { stagingEdits, takeAttributes } from './attributes.ts'
import { finishJournal } from './finish-journal.ts'
import { FLUSH_SINGLY, HostFiles } from './host-files.ts'
import { draftOf, type Journal, parentsOf, planJournal, type Swap } from './journal-plan.ts'
import { takeLeftovers } from './leftovers.ts'

export interface Replacement {
  project: number
  before: Tree
  after: Tree
  /** The content of the files in `after` that the store does not have. */
  texts: Map<ContentId, Buffer>
  /** For an undo: the host as it was before each change that is taken back, latest first. */
  earlier: Tree[]
  pathOf(key: Key): BytePath
  /** Called just before the first file is replaced. It may refuse. */
  check(): void
  /** Records the step, calling `within` in the same transaction. After that, the change is not rolled back. */
  commit(within: () => void): void
}

export async function replaceHostFiles(store: Store, replacement: Replacement): Promise<void> {
  const { project, before, after, pathOf } = replacement
  await secureReplaced(store, before, after)
  const journal = { ...planJournal(store, randomBytes(6).toString('hex'), before, after, pathOf), project }
  checkEditsAreSeen(journal)
  try {
    await carryOut(store, journal, replacement)
  } catch (cause) {
    const error = explained(cause, journal)
    if (await finishJournal(store, journal)) throw error
    const failure = toPawlError(error)
    const notices = takeLeftovers(store.catalog, project)
    const lines = notices.map((notice) => `\n  ${notice.message}`).join('')
    throw new PawlError(
      failure.code,
      prose`${withoutAsides(sourceOf(failure, 'message'))} The rest was rolled back, but:${lines}`,
      {
        hint: notices.at(-1)?.hint,
        paths: failure.paths,
        cause,
      },
    )
  }
  await finishJournal(store, journal)
}

/**
 * Finishes or rolls back the journals that a crash interrupted. A journal that cannot be settled yet stays for the next
 * start.
 */
export async function recoverJournals(store: Store): Promise<void> {
  for (const { body } of store.catalog.all<{ body: string }>('SELECT body FROM journals')) {
    await finishJournal(store, JSON.parse(body) as Journal).catch(logged('could not finish an interrupted apply'))
  }
}

/** The ids of the trees that unfinished journals need, which garbage collection must keep. */
export function journalTrees(store: Store): string[] {
  return store.catalog
    .all<{ body: string }>('SELECT body FROM journals')
    .flatMap(({ body }) => (JSON.parse(body) as Journal).trees)
}

/** Refuses to write where the user's latest edit could be overwritten unseen. */
function checkEditsAreSeen({ swaps }: Journal): void {
  const loose = findLooseCache(swaps.map(({ path }) => path))
  if (!loose) return
  const message = prose`${loose.detail}, so pawl could overwrite one.${NOTHING_CHANGED}`
  throw new PawlError('refused', message, { hint: loose.remedy })
}

async function carryOut(store: Store, journal: Journal, replacement: Replacement): Promise<void> {
  const { before, after, texts } = replacement
  const { swaps } = journal
  const save = (): number =>
    store.catalog.run('INSERT OR REPLACE INTO journals VALUES (?, ?)', journal.id, JSON.stringify(journal))
  store.commit(save)
  const host = new HostFiles()
  try {
    for (const { path, before: access } of journal.directories)
      setMetadataAt(host.at(path), { ...access, mode: access.mode | 0o700 })
    for (const lock of journal.locks) takeLock(host, journal, lock)
    const attributes = takeAttributes(store, host, swaps, replacement)
    const source: Pick<Store, 'chunks'> = {
      *chunks(entry) {
        const text = texts.get(entry.content)
        yield* text ? [text] : store.chunks(entry)
      },
    }
    await materialize(source, '/', stagingEdits(host, swaps, after, attributes.wanted))
    flushStaged(host, swaps, after)
    for (const swap of swaps) swap.inode = host.inode(swap.aside)
    store.commit(save)

    // Nearly every refusal happens here, before any program can have seen a new version.
    replacement.check()
    const changed = swaps.find(({ key, path }) => !host.holds(path, before.at(key), { thorough: true }))
    if (changed) throw changedMeanwhile(changed)
    for (const swap of swaps) exchange(host, swap, before.at(swap.key))
    host.flush(parentsOf(swaps))
    replacement.commit(() => {
      attributes.remember()
      store.catalog.run("UPDATE journals SET body = json_set(body, '$.committed', 1) WHERE id = ?", journal.id)
    })
    journal.committed = 1
  } finally {
    host.close()
  }
}

function explained(error: unknown, { swaps }: Journal): unknown {
  if (!['EACCES', 'EPERM', 'EROFS', 'EBUSY'].includes(errnoOf(error) ?? '')) return error
  const paths = swaps.map((swap) => readable(swap.path))
  return new PawlError('refused', prose`cannot replace ${abridge(paths, 3)} (${errnoOf(error)}).${NOTHING_CHANGED}`, {
    hint: 'check that you may write there, or name the other paths',
    cause: error,
  })
}

/**
 * Puts one new version in place as a compare-and-swap: the old version is checked again once it has been moved aside.
 * If a program opens the old file just then, a lease makes it wait, and the exchange is reversed before it goes on.
 */
function exchange(host: HostFiles, swap: Swap, expected: Entry | undefined): void {
  const { path, aside } = swap
  const replace = (state: () => WriteState): boolean => {
    if (state() === 'open' || (expected?.type === 'file' && !host.holds(path, expected))) return false
    if (swap.inode) host.trade(path, aside)
    else host.move(path, aside)
    if (state() !== 'open' && host.holds(aside, expected)) return true
    if (swap.inode) host.trade(path, aside)
    else host.move(aside, path)
    return false
  }
  const done = tolerate(['EEXIST', ...VANISHED], () => {
    if (!expected) return host.move(aside, path) ?? true
    return expected.type === 'file' ? withLease(host.at(path), replace) : replace(() => 'unknown')
  })
  if (!done) throw changedMeanwhile(swap)
}

function changedMeanwhile({ path }: Swap): PawlError {
  const message = `${readable(path)} changed while it was being replaced, or holds what pawl cannot read.`
  return new PawlError('conflict', prose`${message}${NOTHING_CHANGED}`, {
    hint: 'try again, or name the other paths',
    paths: [readable(path)],
  })
}

function takeLock(host: HostFiles, journal: Journal, lock: BytePath): void {
  // Flush the lock under another name and then rename it, so that any lock left by a crash contains the journal's id.
  const draft = draftOf(lock, journal)
  writeFileSync(native(host.at(draft)), journal.id, { flush: true })
  if (tolerate(['EEXIST'], () => host.move(draft, lock) ?? true)) return
  throw new PawlError('refused', prose`Git is busy: ${readable(lock)} exists.${NOTHING_CHANGED}`, {
    hint: 'try again when it has finished; if no Git is running, delete that file',
  })
}

function flushStaged(host: HostFiles, swaps: Swap[], after: Tree): void {
  const staged = swaps.filter((swap) => after.at(swap.key))
  const few = staged.length <= FLUSH_SINGLY && staged.every((swap) => after.at(swap.key)?.type === 'file')
  if (!few || !tolerate(['EACCES'], () => staged.map((swap) => flush(host.at(swap.aside)))))
    host.flush(parentsOf(staged), true)
}

/** Deletes the journals without settling them. It is for a copy of the catalog, whose original settles them. */
export function forgetJournals(catalog: Store['catalog']): void {
  catalog.run('DELETE FROM journals')
}
