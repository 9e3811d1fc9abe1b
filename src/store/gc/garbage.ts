// Lists the rows that garbage collection may delete. This only reads, so it can run on another thread.
import { lstatSync } from 'node:fs'
import { tolerate, VANISHED } from '../../model/errors.ts'
import { child, native } from '../../model/paths.ts'
import type { Content } from '../../tree/content.ts'
import { Tree } from '../../tree/tree.ts'
import { type ExternalContent, HOST } from '../external-contents.ts'
import type { Store } from '../store.ts'
import type { Reach } from './reach.ts'

/** The main thread deletes this many rows at a time, which takes it a few milliseconds. */
const BATCH_ROWS = 200

/** A piece of a sweep. */
export type Garbage =
  | { kind: 'suspects' | 'lists' | 'objects'; ids: string[] }
  /** Contents that are still needed, and whose last good copy is in a layer that is going. */
  | { kind: 'rescue'; layer: number; files: Content[] }
  /** External copies. Those that are `isSpare` are of contents that are kept elsewhere, and the rest are unreachable. */
  | { kind: 'copies'; layer: number; ids: string[]; isSpare: boolean }
  | { kind: 'layer'; layer: number }

/**
 * Lists all that `reach` lacks, in the order in which it must be deleted. A list goes before its chunks, so that a
 * crash never leaves a list with chunks missing.
 */
export function listGarbage(store: Store, reach: Reach): Garbage[] {
  const names = (sql: string, ...values: number[]): string[] =>
    store.catalog.all<{ id: string }>(sql, ...values).map(({ id }) => id)
  const isDead = (content: string): boolean => !reach.contents.has(content)
  const copiesIn = (layer: number): string[] => names('SELECT content AS id FROM loans WHERE layer = ?', layer)
  const copies = (layer: number, all: string[], isSpare: boolean): Garbage[] =>
    inBatches(all.filter((id) => isDead(id) !== isSpare)).map((ids) => ({ kind: 'copies', layer, ids, isSpare }))
  const rows = (kind: 'suspects' | 'lists' | 'objects', all: string[]): Garbage[] =>
    inBatches(all).map((ids) => ({ kind, ids }))

  const layers = store.catalog.all<{ id: number }>('SELECT id FROM layers').flatMap(({ id: layer }): Garbage[] => {
    if (reach.layers.has(layer)) return []
    const all = copiesIn(layer)
    const needed = all.flatMap((content) => {
      const size = reach.contents.get(content)
      return size === undefined || isKeptElsewhere(store, reach, { content, size }, layer) ? [] : { content, size }
    })
    return [
      ...inBatches(needed).map((files): Garbage => ({ kind: 'rescue', layer, files })),
      ...copies(layer, all, true),
      ...copies(layer, all, false),
      { kind: 'layer', layer },
    ]
  })
  const objects = names('SELECT id FROM objects').filter((id) => !reach.objects.has(id) && id !== Tree.empty.id)
  return [
    ...layers,
    ...copies(HOST, copiesIn(HOST), false),
    ...rows('suspects', store.suspects.list().filter(isDead)),
    ...rows('lists', names('SELECT content AS id FROM lists').filter(isDead)),
    ...rows('objects', objects),
  ]
}

export function inBatches<T>(items: T[]): T[][] {
  const count = Math.ceil(items.length / BATCH_ROWS)
  return Array.from({ length: count }, (_, at) => items.slice(at * BATCH_ROWS, (at + 1) * BATCH_ROWS))
}

/** Whether a layer that stays, or a pack, has a good copy of a content of the layer `going`. */
function isKeptElsewhere(store: Store, reach: Reach, file: Content, going: number): boolean {
  const copies = store.externalContents.copiesOf(file.content)
  const own = copies.find(({ layer }) => layer === going)
  const inodeOf = ({ layer, path }: ExternalContent): bigint | undefined =>
    tolerate(
      [...VANISHED, 'EACCES', 'ENAMETOOLONG'],
      () => lstatSync(native(child(store.path('layers', layer), path)), { bigint: true }).ino,
    )
  // Layers mostly share one inode. Where they do not, the layer being deleted may have the last good copy.
  const holds = (copy: ExternalContent): boolean =>
    (own && inodeOf(own) === inodeOf(copy)) || store.externalContents.holds(file, copy)
  if (copies.some((copy) => reach.layers.has(copy.layer) && holds(copy))) return true
  return store.storedChunks(file) !== undefined && !store.isDamaged(file)
}
