import { tolerate, VANISHED } from '../model/errors.ts'
import { type BytePath, below, nameOf, parentOf } from '../model/paths.ts'
import type { Beneath } from './beneath.ts'
import { freshStatAt, type Stat } from './stat.ts'

/** Stats absolute paths, with `root` as their root directory. Gives null for one that is missing or out of reach. */
export function statsBeneath(root: Beneath, paths: BytePath[]): (Stat | null)[] {
  const statOf = (path: BytePath): Stat | undefined =>
    freshStatAt(root.directory(parentOf(below(path, '/'))), nameOf(path))
  try {
    return paths.map((path) => tolerate([...VANISHED, 'EACCES'], () => statOf(path)) ?? null)
  } finally {
    root.forget()
  }
}
