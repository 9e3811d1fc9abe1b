// Follows the lines of a text from version to version, and remembers who wrote and who deleted each, as `git blame` does.
import type { PlacedEdit } from './hunks.ts'
import { hunksBetween } from './lines.ts'

/** A line that is gone, and who deleted it. */
interface Deleted<Author> {
  text: string
  author: Author | undefined
}

interface Line<Author> {
  text: string
  /** Undefined if the line was there from the start. */
  author: Author | undefined
  /** The lines that were deleted just above this one. */
  deleted: readonly Deleted<Author>[]
}

/** The lines of a text, and then an empty one, which holds what was deleted at the end. */
export type Annotated<Author> = readonly Line<Author>[]

const NOTHING = Object.freeze([])

export function unannotated<Author>(lines: string[]): Annotated<Author> {
  return [...lines, ''].map((text) => ({ text, author: undefined, deleted: NOTHING }))
}

/**
 * Returns the annotation of the next version, which `author` made. For a merge, `source` is the text that was merged:
 * what it wrote or deleted stays its authors' work.
 */
export function annotate<Author>(
  previous: Annotated<Author>,
  lines: string[],
  author: Author | undefined,
  source?: Annotated<Author>,
): Annotated<Author> {
  const merged = source && annotate(source, lines, undefined)
  const result: Line<Author>[] = []
  let at = 0
  let deleted: Deleted<Author>[] = []
  const push = (line: Line<Author>): void => {
    result.push(deleted.length > 0 ? { ...line, deleted: deleted.concat(line.deleted) } : line)
    deleted = []
  }
  const old = previous.slice(0, -1).map(({ text }) => text)
  for (const { start, end, lines: added } of hunksBetween(old, lines)) {
    for (const line of previous.slice(at, start)) push(line)
    const theirs = deletersIn(merged?.slice(result.length, result.length + added.length + 1) ?? [])
    deleted = previous
      .slice(start, end)
      .flatMap((line) => [...line.deleted, { text: line.text, author: theirs.get(line.text) ?? author }])
    for (const text of added) push({ text, author: merged?.[result.length]?.author ?? author, deleted: NOTHING })
    at = end
  }
  for (const line of previous.slice(at)) push(line)
  return result
}

/** Returns who wrote the lines that an edit of `old` adds, and who deleted those that it drops. */
export function authorsOf<Author>(annotated: Annotated<Author>, old: string[], edit: PlacedEdit): Author[] {
  const { start, end, newStart, lines } = edit
  const writers = annotated.slice(newStart, newStart + lines.length).map(({ author }) => author)
  const deleters = deletersIn(annotated.slice(newStart, newStart + lines.length + 1))
  const gone = old.slice(start, end)
  return [...new Set([...writers, ...gone.map((text) => deleters.get(text))])].filter((each) => each !== undefined)
}

function deletersIn<Author>(lines: Annotated<Author>): Map<string, Author | undefined> {
  return new Map(lines.flatMap(({ deleted }) => deleted.map(({ text, author }) => [text, author] as const)))
}
