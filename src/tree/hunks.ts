// Groups the edits between two texts into a patch's hunks, and builds the text that has only some of them.
import { type Hunk as Edit, hunksBetween } from './lines.ts'

/** How many unchanged lines a hunk shows around its edits. */
const CONTEXT = 3

/** One run of changed lines. It is at `start` in the old text, and at `newStart` in the new one. */
export interface PlacedEdit extends Edit {
  newStart: number
}

/** A hunk of a patch: edits that lie close together, with their context. */
export interface TextHunk {
  /** Such as `@@ -1,7 +1,8 @@`. */
  header: string
  edits: PlacedEdit[]
  /** The lines of the old text that the hunk shows, from `start` up to `end`. */
  start: number
  end: number
}

export function editsBetween(old: string[], fresh: string[]): PlacedEdit[] {
  let shift = 0
  return hunksBetween(old, fresh).map((edit) => {
    const newStart = edit.start + shift
    shift += growthOf(edit)
    return { ...edit, newStart }
  })
}

/** Groups edits as `git diff` does: those whose contexts would touch share a hunk. */
export function groupEdits(old: string[], edits: PlacedEdit[]): TextHunk[] {
  const groups: PlacedEdit[][] = []
  for (const edit of edits) {
    const isNear = edit.start - (groups.at(-1)?.at(-1)?.end ?? Number.NEGATIVE_INFINITY) <= 2 * CONTEXT
    if (isNear) groups.at(-1)?.push(edit)
    else groups.push([edit])
  }
  return groups.map((group) => {
    const [start, end] = [(group[0]?.start ?? 0) - CONTEXT, (group.at(-1)?.end ?? 0) + CONTEXT]
    return hunkOf(group, Math.max(0, start), Math.min(old.length, end))
  })
}

/** Splits a hunk as `git add --patch` does, into one for each edit. Neighbours share the lines between them. */
export function splitHunk({ edits, start, end }: TextHunk): TextHunk[] {
  return edits.map((edit, at) => hunkOf([edit], edits[at - 1]?.end ?? start, edits[at + 1]?.start ?? end))
}

/** Returns the edits that put `lines` in the place of a hunk's, from its first change to its last. */
export function editsInPlaceOf(old: string[], { edits }: TextHunk, lines: string[]): Edit[] {
  const [from, to] = [edits[0]?.start ?? 0, edits.at(-1)?.end ?? 0]
  return hunksBetween(old.slice(from, to), lines).map(({ start, end, lines }) => ({
    start: from + start,
    end: from + end,
    lines,
  }))
}

function hunkOf(edits: PlacedEdit[], start: number, end: number): TextHunk {
  const range = (first: number, length: number): string => `${length ? first + 1 : first},${length}`
  const newStart = start + (edits[0] ? edits[0].newStart - edits[0].start : 0)
  const newLength = edits.reduce((length, edit) => length + growthOf(edit), end - start)
  return { header: `@@ -${range(start, end - start)} +${range(newStart, newLength)} @@`, edits, start, end }
}

function growthOf({ start, end, lines }: Edit): number {
  return lines.length - (end - start)
}

export function formatHunk(old: string[], { header, edits, start, end }: TextHunk): string {
  const marked = (mark: string, lines: string[]): string =>
    lines.map((line) => mark + (line.endsWith('\n') ? line : `${line}\n\\ No newline at end of file\n`)).join('')
  let [at, text] = [start, `${header}\n`]
  for (const edit of edits) {
    text +=
      marked(' ', old.slice(at, edit.start)) + marked('-', old.slice(edit.start, edit.end)) + marked('+', edit.lines)
    at = edit.end
  }
  return text + marked(' ', old.slice(at, end))
}

/** Returns the old text with these edits, which must be in order. */
export function withEdits(old: string[], edits: Edit[]): string {
  let [at, text] = [0, '']
  for (const { start, end, lines } of edits) {
    text += old.slice(at, start).join('') + lines.join('')
    at = end
  }
  return text + old.slice(at).join('')
}

/**
 * Takes the `dropped` edits of `old` out of another version of that text, such as one that was committed on the way.
 * Whatever that version did to the same lines goes. Returns undefined if it cannot be told apart from a `kept` edit,
 * or if the version has no line in common with `old`, as when a Git filter made it.
 */
export function withoutEdits(
  old: string[],
  version: string[],
  { dropped, kept }: Record<'dropped' | 'kept', Edit[]>,
): string | undefined {
  const touches = (edit: Edit, others: Edit[]): boolean =>
    others.some(({ start, end }) => edit.start <= end && start <= edit.end)
  // Git may store with LF what it checks out with CRLF.
  const edited = withEdits(
    old,
    [...dropped, ...kept].sort((a, b) => a.start - b.start),
  )
  const isConverted = edited.includes('\r\n') && !version.some((line) => line.endsWith('\r\n'))
  const stored = isConverted ? old.map((line) => line.replace(/\r\n$/, '\n')) : old
  const edits = hunksBetween(stored, version)
  const isTangled = (edit: Edit): boolean =>
    touches(edit, dropped) && (touches(edit, kept) || edit.end - edit.start === old.length)
  if (edits.some(isTangled)) return undefined
  return withEdits(
    stored,
    edits.filter((edit) => !touches(edit, dropped)),
  )
}
