// Frees the space that deleted objects take in packs.
import { closeSync, fdatasyncSync } from 'node:fs'
import { stat, truncate } from 'node:fs/promises'
import { writeFully } from '../../linux/editor.ts'
import type { Remote } from '../../model/threads.ts'
import { HEADER, type Place, unlessDamaged } from '../packs.ts'
import type { Store } from '../store.ts'
import { inBatches } from './garbage.ts'

interface PackUse {
  pack: number
  /** The bytes of the objects that are listed. */
  live: number
  /** Where the last of them ends. */
  end: number
}

type Move = [id: string, offset: number]

/** The parts of compaction that take long. They do not write to the catalog, so they can run on another thread. */
export class PackCopier {
  protected readonly store: Store
  private moves: Move[][] = []

  constructor(store: Store) {
    this.store = store
  }

  packUse(): PackUse[] {
    return this.store.catalog.all(
      'SELECT pack, sum(length) AS live, max(offset + length) AS end FROM objects WHERE pack IS NOT NULL GROUP BY pack',
    )
  }

  /** Copies a pack's listed objects into a new pack. Returns false if the disk cannot read one of them. */
  copyPack(from: number, to: number): boolean {
    const { catalog, packs } = this.store
    const sql = 'SELECT id, pack, offset, length FROM objects WHERE pack = ? ORDER BY offset'
    const moves: Move[] = []
    const fd = packs.create(to)
    try {
      let size = HEADER.length
      for (const { id, ...place } of catalog.all<Place & { id: string }>(sql, from)) {
        const bytes = unlessDamaged(() => packs.readPack(place))
        if (!bytes) return false
        writeFully(fd, bytes, size)
        moves.push([id, size])
        size += place.length
      }
      fdatasyncSync(fd)
    } finally {
      closeSync(fd)
    }
    this.moves = inBatches(moves)
    return true
  }

  /** Returns the new offsets of the objects that were last copied, a few at a time. */
  nextMoves(): Move[] | undefined {
    return this.moves.pop()
  }
}

/**
 * Truncates each pack after its last listed object, which needs no free space, and then rewrites the packs in which
 * more than `deadShare` of the bytes belong to no object. Only one compaction may run at a time.
 */
export async function compact(store: Store, copier: Remote<PackCopier>, deadShare: number): Promise<void> {
  const { packs } = store
  const finished = packs.finished()
  const used = (await copier.packUse()).filter(({ pack }) => finished.includes(pack))
  for (const pack of finished) {
    const end = used.find((row) => row.pack === pack)?.end
    if (end === undefined) await packs.delete(pack)
    else if (end < (await stat(packs.fileOf(pack))).size) await truncate(packs.fileOf(pack), end)
  }
  for (const { pack, live, end } of used)
    if (1 - live / (end - HEADER.length) > deadShare) await rewrite(store, copier, pack)
}

async function rewrite({ catalog, packs }: Store, copier: Remote<PackCopier>, from: number): Promise<void> {
  const to = packs.nextNumber()
  let isCopied = false
  try {
    isCopied = await copier.copyPack(from, to)
  } finally {
    if (!isCopied) await packs.delete(to)
  }
  // A pack that the disk cannot read stays as it is.
  if (!isCopied) return
  // An object that was stored again meanwhile is no longer in the old pack, and stays where it is.
  const sql = 'UPDATE objects SET pack = ?, offset = ? WHERE id = ? AND pack = ?'
  const update = (moves: Move[]): void => {
    for (const [id, offset] of moves) catalog.run(sql, to, offset, id, from)
  }
  for (let moves = await copier.nextMoves(); moves; moves = await copier.nextMoves())
    catalog.transaction(update.bind(undefined, moves), false)
  // This flushes the updates, which must be on disk before the old pack goes.
  catalog.transaction(() => undefined)
  await packs.delete(from)
}
