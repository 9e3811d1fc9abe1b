// What the CLI and the page both say about forks that are compared.
import { cliIn, type Prose, type Subject } from '../model/hints.ts'
import { count } from '../model/units.ts'

interface Forked {
  id: number
  createdAt: string
  forkedFrom?: { id: number } | undefined
}

/** Returns the other forks that were made together with `fork`, as by `run --forks` or `fork --count`. */
export function siblingsOf<T extends Forked>(fork: Forked, all: T[]): T[] {
  const { id, createdAt, forkedFrom } = fork
  return all.filter(
    (other) => forkedFrom && other.id !== id && other.forkedFrom?.id === forkedFrom.id && other.createdAt === createdAt,
  )
}

export function formatSize({
  files,
  insertions,
  deletions,
}: Record<'files' | 'insertions' | 'deletions', number>): string {
  return files === 0 ? 'none' : `${count(files, 'file')} +${insertions} -${deletions}`
}

/** Returns the command that removes these forks, with whatever work they have. */
export function removalOf(names: string[], { project }: Subject): Prose {
  return cliIn({ project })`rm --force ${names}`
}
