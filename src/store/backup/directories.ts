// Remembers where the store's backups are, so that those directories can be closed to workspaces.
import { existsSync } from 'node:fs'
import type { Catalog } from '../catalog.ts'

const FACT = 'directories with backups'

export function backupDirectories(catalog: Catalog): string[] {
  return catalog.fact<string[]>(FACT) ?? []
}

/** Adds a directory, and forgets those that are gone. Returns false if it was known already. */
export function addBackupDirectory(catalog: Catalog, directory: string): boolean {
  const known = backupDirectories(catalog)
  if (known.includes(directory)) return false
  catalog.keepFact(FACT, [...known.filter((each) => existsSync(each)), directory])
  return true
}
