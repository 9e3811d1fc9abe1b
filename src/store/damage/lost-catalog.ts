// What pawl does when catalog.db is gone, although the store is in use.
import { existsSync, mkdirSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { PawlError, tolerate } from '../../model/errors.ts'
import { shellWord } from '../../model/units.ts'

/** The directory in PAWL_HOME for what a repair sets aside. pawl never deletes anything there. */
export const LOST_AND_FOUND = 'lost+found'

/**
 * Throws if the store has been used. Call it before making a new catalog, since an empty one would make everything in
 * the store garbage.
 */
export function checkIsUnused(home: string): void {
  const holdsAnything = (name: string): boolean =>
    (tolerate(['ENOENT'], () => readdirSync(join(home, name))) ?? []).length > 0
  if (!['packs', 'layers', 'workspaces'].some(holdsAnything) && !existsSync(join(home, 'generation'))) return
  const message = `${join(home, 'catalog.db')} is missing or empty, but ${home} holds stored work. Nothing was deleted, and your own files are not affected.`
  const afresh = `mv ${shellWord(home)} ${shellWord(`${home}.old`)}`
  throw new PawlError('damaged', message, {
    hint: `put catalog.db back from a backup, or start afresh with \`${afresh}\`. What commands last wrote is in workspaces/*/files there, as plain files`,
  })
}

/** Makes a directory for what one repair sets aside. */
export function placeAside(home: string): string {
  const directory = join(home, LOST_AND_FOUND, new Date().toISOString().replaceAll(':', ''))
  mkdirSync(directory, { recursive: true, mode: 0o700 })
  return directory
}
