// Shortens the list of a step's effects when the disk is nearly full, because storing the step's files matters more.
import { KiB } from '../../model/units.ts'
import type { EffectTable } from '../../protocol/effects.ts'
import { deflate } from '../../store/index.ts'

/** The effects may always take this much of the space that a checkpoint keeps free. */
const LEAST_BYTES = 16 * KiB
/** An effect is four numbers, of which the first two are the positions of its program and its subject. */
const ROW = 4
/** About what the rows and the path of one effect take once they are compressed. */
const EFFECT_BYTES = 32

interface Batch {
  table: EffectTable
  dropped: number
}

export function effectsBytes(batches: Batch[]): number {
  return batches.reduce((sum, { table }) => sum + (table.rows.length / ROW) * EFFECT_BYTES, 0)
}

/** Keeps the earliest effects of each batch that fit in `room` bytes, and counts the others as dropped. */
export function effectsWithin<B extends Batch>(batches: B[], room: number): B[] {
  if (room === Number.POSITIVE_INFINITY) return batches
  const share = Math.max(room, LEAST_BYTES) / batches.length
  return batches.map((batch) => {
    let { table } = batch
    while (table.rows.length > 0 && deflate(JSON.stringify(table)).length > share) table = firstHalf(table)
    return { ...batch, table, dropped: batch.dropped + (batch.table.rows.length - table.rows.length) / ROW }
  })
}

/**
 * Keeps the first half of a table's effects. Programs and subjects are listed in order of first use, so their lists can
 * be cut short too.
 */
function firstHalf({ programs, subjects, rows }: EffectTable): EffectTable {
  const kept = rows.slice(0, Math.floor(rows.length / ROW / 2) * ROW)
  const used = (column: number): number =>
    kept.reduce((count, position, at) => (at % ROW === column ? Math.max(count, position + 1) : count), 0)
  return { programs: programs.slice(0, used(0)), subjects: subjects.slice(0, used(1)), rows: kept }
}
