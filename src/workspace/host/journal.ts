// Replaces the user's files, all or nothing. New versions are staged beside the old ones and then exchanged.
import { randomBytes } from 'node:crypto'
import { lstatSync, readFileSync, renameSync, unlinkSync, writeFileSync } from 'node:fs'
import { Beneath } from '../../linux/beneath.ts'
import { flush, removeTree } from '../../linux/directories.ts'
import { setMetadataAt } from '../../linux/editor.ts'
import { renameAtomically, syncFilesystem } from '../../linux/files.ts'
import { surveyNow } from '../../linux/survey.ts'
import { errnoOf, PawlError, tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, below, child, nameOf, native, parentOf, readable } from '../../model/paths.ts'
import { Focus, type Sighting } from '../../model/sighting.ts'
import { abridge } from '../../model/units.ts'
import { creation, materialize } from '../../store/materialize.ts'
import type { Store } from '../../store/store.ts'
import type { Planned } from '../../tree/edits.ts'
import type { Entry, Tree } from '../../tree/tree.ts'
import { type Journal, planJournal, type Swap } from './journal-plan.ts'

/** More files than this are flushed with one call for the whole filesystem. */
const FLUSH_SINGLY = 16

export interface Replacement {
  before: Tree
  after: Tree
  pathOf(key: string): BytePath
  /** Records the step, calling `within` in the same transaction. From then on the change stands. */
  commit(within: () => void): void
}

export async function replaceHostFiles(store: Store, { before, after, pathOf, commit }: Replacement): Promise<void> {
  const journal = planJournal(store, randomBytes(6).toString('hex'), before, after, pathOf)
  const save = (): number =>
    store.catalog.run('INSERT OR REPLACE INTO journals VALUES (?, ?)', journal.id, JSON.stringify(journal))
  store.commit(save)
  const host = new Beneath('/')
  try {
    for (const { path, before: access } of journal.directories)
      setAccess(host, path, { ...access, mode: access.mode | 0o700 })
    for (const lock of journal.locks) takeLock(host, journal, lock)
    await materialize(store, '/', staging(journal, after))
    flushStaged(host, journal.swaps, after)
    for (const swap of journal.swaps) swap.inode = inodeAt(host, swap.aside)
    store.commit(save)

    for (const swap of journal.swaps) exchange(host, swap, before.at(swap.key))
    flushParents(host, journal.swaps)
    commit(() =>
      store.catalog.run("UPDATE journals SET body = json_set(body, '$.committed', 1) WHERE id = ?", journal.id),
    )
    journal.committed = 1
  } catch (error) {
    if (!['EACCES', 'EPERM', 'EROFS', 'EBUSY'].includes(errnoOf(error) ?? '')) throw error
    const paths = abridge(
      journal.swaps.map((swap) => readable(swap.path)),
      3,
    )
    throw new PawlError('refused', `cannot replace ${paths} (${errnoOf(error)}). Nothing was changed.`, {
      hint: 'check that you may write there, or name the other paths',
      cause: error,
    })
  } finally {
    host.close()
    await settle(store, journal)
  }
}

/** Finishes or rolls back whatever a crash interrupted. One that cannot be settled yet stays for the next start. */
export async function recoverJournals(store: Store): Promise<void> {
  for (const { body } of store.catalog.all<{ body: string }>('SELECT body FROM journals')) {
    await settle(store, JSON.parse(body) as Journal).catch((error) => console.error(error))
  }
}

export function journalTrees(store: Store): string[] {
  return store.catalog
    .all<{ body: string }>('SELECT body FROM journals')
    .flatMap(({ body }) => (JSON.parse(body) as Journal).trees)
}

function* staging(journal: Journal, after: Tree): Generator<Planned> {
  for (const swap of journal.swaps) yield* creation(below(swap.aside, '/'), after.at(swap.key))
}

/** Can be repeated after a crash at any point. */
async function settle(store: Store, journal: Journal): Promise<void> {
  const after = store.tree(journal.trees[1])
  const host = new Beneath('/')
  try {
    if (!journal.committed) {
      for (const swap of journal.swaps.toReversed()) tolerate(VANISHED, () => swapBack(host, swap, after.at(swap.key)))
    }
    for (const { aside, path } of journal.swaps) {
      if (inodeAt(host, aside)) await removeTree(child(host.inside(below(parentOf(path), '/')), nameOf(aside)))
    }
    for (const lock of journal.locks) {
      if (tolerate(VANISHED, () => readFileSync(native(at(host, lock)), 'latin1')) === journal.id)
        unlinkSync(native(at(host, lock)))
      if (inodeAt(host, draftOf(lock, journal))) unlinkSync(native(at(host, draftOf(lock, journal))))
    }
    for (const directory of journal.directories.toReversed()) {
      tolerate([...VANISHED, 'EPERM', 'EROFS'], () =>
        setAccess(host, directory.path, journal.committed ? directory.after : directory.before),
      )
    }
  } finally {
    host.close()
  }
  store.catalog.run('DELETE FROM journals WHERE id = ?', journal.id)
}

/** The exchange is the compare-and-swap: what it brings out is checked, and no later write can be lost. */
function exchange(host: Beneath, swap: Swap, expected: Entry | undefined): void {
  const done = tolerate(['EEXIST', ...VANISHED], () => {
    if (!expected) move(host, swap.aside, swap.path)
    else if (swap.inode) trade(host, swap)
    else move(host, swap.path, swap.aside)
    return !expected || matches(expected, sightingAt(host, swap.aside))
  })
  if (done) return
  throw new PawlError(
    'conflict',
    `${readable(swap.path)} changed while it was being replaced, or holds what pawl cannot read. Nothing was changed.`,
    {
      hint: 'try again',
      paths: [readable(swap.path)],
    },
  )
}

function swapBack(host: Beneath, swap: Swap, staged: Entry | undefined): void {
  const limbo = `${swap.aside}~`
  if (inodeAt(host, limbo)) move(host, limbo, inodeAt(host, swap.path) ? swap.aside : swap.path)
  if (!staged) {
    if (inodeAt(host, swap.aside) && !inodeAt(host, swap.path)) move(host, swap.aside, swap.path)
    return
  }
  // What the user has edited since a crash is theirs, and stays.
  if (!swap.inode || inodeAt(host, swap.path) !== swap.inode || !matches(staged, sightingAt(host, swap.path), true))
    return
  if (inodeAt(host, swap.aside)) trade(host, swap)
  else move(host, swap.path, swap.aside)
}

function trade(host: Beneath, { path, aside }: Swap): void {
  if (tolerate(['EINVAL'], () => renameAtomically(at(host, aside), at(host, path), 'exchange') ?? true)) return
  // NFS and the like cannot exchange.
  move(host, path, `${aside}~`)
  move(host, aside, path)
  move(host, `${aside}~`, aside)
}

/** Within one directory, and never over something else. */
function move(host: Beneath, from: BytePath, to: BytePath): void {
  if (tolerate(['EINVAL'], () => renameAtomically(at(host, from), at(host, to), 'no-replace') ?? true)) return
  if (inodeAt(host, to)) throw Object.assign(new Error(`${readable(to)} exists`), { code: 'EEXIST' })
  renameSync(native(at(host, from)), native(at(host, to)))
}

/** `written` allows for a filesystem that rounds the times it is given, and keeps no modes. */
function matches(entry: Entry | undefined, sighting: Sighting | null, written = false): boolean {
  if (entry?.type === 'link') return sighting?.type === 'link' && sighting.target === entry.target
  if (entry?.type === 'file') {
    if (sighting?.type !== 'file' || sighting.size !== entry.size) return false
    if (written) return sighting.mtime === entry.mtime || Number(sighting.mtime) <= Number(entry.mtime) - 1000
    return sighting.mtime === entry.mtime && sighting.mode === entry.mode
  }
  if (!entry || sighting?.type !== 'dir') return !entry && !sighting
  const present = sighting.children.filter(([, inner]) => inner)
  const { entries } = entry.tree
  if (sighting.unreadable) return written
  return present.length === entries.size && present.every(([name, inner]) => matches(entries.get(name), inner, written))
}

function takeLock(host: Beneath, journal: Journal, lock: BytePath): void {
  // Written whole and then moved, so that a lock with this journal's id is the only kind that it can leave.
  const draft = draftOf(lock, journal)
  writeFileSync(native(at(host, draft)), journal.id)
  if (tolerate(['EEXIST'], () => move(host, draft, lock) ?? true)) return
  throw new PawlError('refused', `Git is busy: ${readable(lock)} exists. Nothing was changed.`, {
    hint: 'try again when it has finished; if no Git is running, delete that file',
  })
}

function draftOf(lock: BytePath, journal: Journal): BytePath {
  return `${lock}.${journal.id}.lock`
}

function flushStaged(host: Beneath, swaps: Swap[], after: Tree): void {
  const staged = swaps.filter((swap) => after.at(swap.key))
  const few = staged.length <= FLUSH_SINGLY && staged.every((swap) => after.at(swap.key)?.type === 'file')
  if (!few || !tolerate(['EACCES'], () => staged.map((swap) => flush(at(host, swap.aside)))))
    flushParents(host, staged, true)
}

function flushParents(host: Beneath, swaps: Swap[], whole = swaps.length > FLUSH_SINGLY): void {
  const parents = [...new Set(swaps.map((swap) => parentOf(swap.path)))]
  const byDevice = new Map(parents.map((path) => [lstatSync(native(at(host, path))).dev, path]))
  for (const path of whole ? byDevice.values() : parents) flush(at(host, path), whole ? syncFilesystem : undefined)
}

function setAccess(host: Beneath, path: BytePath, access: Journal['directories'][number]['before']): void {
  setMetadataAt(at(host, path), access)
}

function sightingAt(host: Beneath, path: BytePath): Sighting | null {
  return surveyNow(host, below(path, '/'), Focus.everything())
}

function inodeAt(host: Beneath, path: BytePath): string | undefined {
  return tolerate([...VANISHED, 'EACCES'], () => String(lstatSync(native(at(host, path)), { bigint: true }).ino))
}

function at(host: Beneath, path: BytePath): BytePath {
  return host.at(below(path, '/'))
}
