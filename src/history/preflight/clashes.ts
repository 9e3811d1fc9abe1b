// The clashes of a merge by line: as a reviewer is shown them, and with the reviewer's choices put in their place.
import { toBytes, toText } from '../../model/paths.ts'
import type { ClashInfo, Resolution } from '../../protocol/preflight.ts'
import { type Clash, endLine, lineEndOf, type Piece } from '../../tree/merge-text.ts'

type Choices = Exclude<Resolution, string>

const CONTEXT_LINES = 3

export function describeClashes(pieces: Piece[]): ClashInfo[] {
  const lines = pieces.map((piece) => (typeof piece === 'string' ? piece : piece.ours).match(/[^\n]*\n|[^\n]+/g) ?? [])
  let next = 1
  return pieces.flatMap((piece, at) => {
    const line = next
    next += lines[at]?.length ?? 0
    if (typeof piece === 'string') return []
    return {
      line,
      before: toText(lines[at - 1]?.slice(-CONTEXT_LINES).join('') ?? ''),
      after: toText(lines[at + 1]?.slice(0, CONTEXT_LINES).join('') ?? ''),
      base: piece.base === undefined ? undefined : toText(piece.base),
      workspace: toText(piece.ours),
      host: toText(piece.theirs),
    }
  })
}

/** Returns the merged file. There must be one choice for each clash. */
export function settleClashes(pieces: Piece[], choices: Choices): Buffer {
  const ours = pieces.map((piece) => (typeof piece === 'string' ? piece : piece.ours)).join('')
  const newline = lineEndOf(Buffer.from(ours, 'latin1')) ?? '\n'
  let taken = 0
  const texts = pieces.map((piece) =>
    typeof piece === 'string' ? piece : chosenText(piece, choices[taken++] ?? 'workspace', newline),
  )
  return Buffer.from(texts.join(''), 'latin1')
}

function chosenText({ ours, theirs }: Clash, choice: Choices[number], usualNewline: string): string {
  const newline = lineEndOf(Buffer.from(ours + theirs, 'latin1')) ?? usualNewline
  if (choice === 'workspace') return ours
  if (choice === 'host') return theirs
  if (choice === 'both') return endLine(theirs, newline) + ours
  // A browser's text field has plain line feeds, whatever the file has.
  const text = toBytes(choice.text).replace(/\r?\n/g, newline)
  const endsOpen = [ours, theirs].some((side) => endLine(side, newline) !== side)
  return endsOpen ? text : endLine(text, newline)
}
