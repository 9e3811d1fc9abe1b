// Ends a journal: rolls it back unless it was committed, and clears away the versions that lie beside the user's files.
// A version is deleted only if the store has every byte of it and no process can still write to it.
import { appendFileSync, closeSync, constants, fstatSync, openSync, readFileSync, unlinkSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'
import { removeTree } from '../../linux/directories.ts'
import { readFully, setMetadataAt } from '../../linux/editor.ts'
import { Writers } from '../../linux/processes/writers.ts'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { type BytePath, child, nameOf, native, parentOf } from '../../model/paths.ts'
import type { Store } from '../../store/index.ts'
import { walk } from '../../tree/diff.ts'
import { isText, MAX_TEXT_BYTES } from '../../tree/lines.ts'
import { type Entry, treeOf } from '../../tree/tree.ts'
import { HostFiles, limboOf } from './host-files.ts'
import { draftOf, type Journal, parentsOf, type Swap } from './journal-plan.ts'
import { type Leftover, rememberLeftovers } from './leftovers.ts'
import { isListedTable } from './reftables.ts'

/** How long to wait in all for programs to close their files. One that reopens a file for each line needs far less. */
const PATIENCE_MS = 500
/** Leaves room for a suffix within the 255 bytes of a name. */
const KEPT_NAME_BYTES = 200

/**
 * Ends a journal, and can be repeated after a crash at any point. Returns whether the user's files are now wholly in
 * the old state or wholly in the new one.
 */
export async function finishJournal(store: Store, journal: Journal): Promise<boolean> {
  const finisher = new JournalFinisher(store, journal)
  try {
    const leftovers = await finisher.run()
    store.catalog.transaction(() => {
      rememberLeftovers(store.catalog, journal.project, leftovers)
      store.catalog.run('DELETE FROM journals WHERE id = ?', journal.id)
    }, leftovers.length > 0)
    return leftovers.length === 0
  } finally {
    finisher.host.close()
  }
}

class JournalFinisher {
  readonly host = new HostFiles()
  private readonly store: Store
  private readonly journal: Journal
  private writers = new Writers()
  private patience = PATIENCE_MS

  constructor(store: Store, journal: Journal) {
    this.store = store
    this.journal = journal
  }

  async run(): Promise<Leftover[]> {
    const { host, journal } = this
    const [before, after] = journal.trees.map((id) => this.store.tree(id))
    const stuck = new Set<Swap>()
    for (const swap of journal.committed ? [] : journal.swaps.toReversed())
      if (!(await this.swapBack(swap, after?.at(swap.key)))) stuck.add(swap)

    const leftovers: Leftover[] = []
    for (const swap of journal.swaps) {
      const kept = this.keptPathOf(swap)
      if (host.inode(swap.aside) && !(await this.clear(swap, before?.at(swap.key), after?.at(swap.key)))) {
        if (!journal.committed && host.inode(swap.aside) !== swap.inode) stuck.add(swap)
        host.move(swap.aside, kept)
      }
      const isKept = host.inode(kept) !== undefined
      if (isKept || stuck.has(swap))
        leftovers.push({ path: swap.path, kept: isKept ? kept : undefined, isStuck: stuck.has(swap) })
    }
    this.releaseLocks()
    for (const { path, before: old, after: fresh } of journal.directories.toReversed())
      tolerate([...VANISHED, 'EPERM', 'EROFS'], () => setMetadataAt(host.at(path), journal.committed ? fresh : old))
    // Without its journal, nothing would finish a rollback or release a lock that a power cut brought back.
    host.flush([...parentsOf(journal.swaps), ...journal.directories.map(({ path }) => path)])
    return leftovers
  }

  /** Puts the old version back. Gives false if the new one has to stay, because a program has used it since. */
  private async swapBack({ path, aside, inode }: Swap, staged: Entry | undefined): Promise<boolean> {
    const { host } = this
    if (host.inode(limboOf(aside))) host.move(limboOf(aside), host.inode(path) ? aside : path)
    if (!staged) {
      if (host.inode(aside)) tolerate(['EEXIST'], () => host.move(aside, path))
      return true
    }
    if (!inode || host.inode(path) !== inode) return true
    if (isListedTable(host, path) || !(await this.isClosed(path, staged))) return false
    const isReplacement = host.inode(aside) !== undefined
    const canGo = host.holds(path, staged, { written: true }) || (isReplacement && this.appendedTo(path, staged))
    if (!canGo) return false
    if (isReplacement) host.trade(path, aside)
    else host.move(path, aside)
    return true
  }

  /** Deletes the version at `aside`, unless data would be lost with it. Returns whether it was deleted. */
  private async clear(swap: Swap, old: Entry | undefined, staged: Entry | undefined): Promise<boolean> {
    const { host } = this
    const { path, aside } = swap
    // Nothing is exchanged until the journal has the inodes. Without an inode, the file is a half-written draft, and
    // safe to delete.
    if (!staged || swap.inode) {
      // Some filesystems number their inodes afresh at each mount, so after a rollback the content decides.
      const written = !this.journal.committed
      const entry = written ? staged : old
      if (!entry || !(await this.isClosed(aside, entry))) return false
      if (!host.holds(aside, entry, { written, partial: true })) {
        const isOwn = !written || host.inode(aside) === swap.inode
        const lines = isOwn && this.appendedTo(aside, entry)
        if (!lines || !this.append(path, lines)) return false
      }
    }
    await removeTree(host.at(aside))
    return true
  }

  /** Waits a moment for the processes that are writing to a version to close it. */
  private async isClosed(path: BytePath, entry: Entry): Promise<boolean> {
    const files = [[path, entry] as const, ...walk(treeOf(entry), path)].filter(([, { type }]) => type === 'file')
    const isOpen = ([file]: (typeof files)[number]): unknown =>
      tolerate([...VANISHED, 'EACCES'], () => this.writers.of(this.host.at(file)))
    for (let started = Date.now(); files.some(isOpen); started = Date.now()) {
      if (this.patience <= 0) return false
      await setTimeout(5)
      this.writers = new Writers()
      this.patience -= Date.now() - started
    }
    return true
  }

  /** The text that a program added to the end of the file, if that is all that happened to it. */
  private appendedTo(path: BytePath, entry: Entry): Buffer | undefined {
    if (entry.type !== 'file' || !this.host.startsWith(path, entry)) return undefined
    const fd = this.host.open(path)
    if (fd === undefined) return undefined
    try {
      const length = fstatSync(fd).size - entry.size
      const tail = length > 0 && length <= MAX_TEXT_BYTES && readFully(fd, Buffer.alloc(length), entry.size)
      return tail && isText(tail) ? tail : undefined
    } finally {
      closeSync(fd)
    }
  }

  /** Appends lines to the file at `path`, which the program meant to write when it wrote to the version aside. */
  private append(path: BytePath, lines: Buffer): boolean {
    const flags = constants.O_WRONLY | constants.O_APPEND | constants.O_NOFOLLOW | constants.O_NONBLOCK
    const refusals = [...VANISHED, 'EACCES', 'EPERM', 'EISDIR', 'ENXIO', 'EAGAIN', 'ETXTBSY']
    const fd = tolerate(refusals, () => openSync(native(this.host.at(path)), flags))
    if (fd === undefined) return false
    try {
      appendFileSync(fd, lines, { flush: true })
      return true
    } finally {
      closeSync(fd)
    }
  }

  private keptPathOf({ path, aside }: Swap): BytePath {
    return child(parentOf(path), `${nameOf(path).slice(0, KEPT_NAME_BYTES)}.kept-by-${nameOf(aside).slice(1)}`)
  }

  private releaseLocks(): void {
    const { host, journal } = this
    for (const lock of journal.locks) {
      if (tolerate(VANISHED, () => readFileSync(native(host.at(lock)), 'latin1')) === journal.id)
        unlinkSync(native(host.at(lock)))
      if (host.inode(draftOf(lock, journal))) unlinkSync(native(host.at(draftOf(lock, journal))))
    }
  }
}
