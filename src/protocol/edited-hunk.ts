// Reads a hunk that a user has edited, as after `e` in `git add --patch`. The CLI checks with it what the daemon will read.

export type HunkVerb = 'apply' | 'discard'

interface Line {
  mark: string
  /** With its line end, if it has one. */
  text: string
}

/** For each verb, the mark of the lines that it writes, and of those that it takes away. */
export const MARKS = { apply: { writes: '+', removes: '-' }, discard: { writes: '-', removes: '+' } } as const

/**
 * Returns the lines that take the place of a hunk's, from its first change to its last, or else what is wrong with
 * `edited`. An edit only chooses among the hunk's lines, so that each line that is written comes from a recorded step.
 */
export function readEditedHunk(verb: HunkVerb, original: string, edited: string): string[] | { problem: string } {
  const { writes, removes } = MARKS[verb]
  const [all, given] = [linesOf(original), linesOf(edited)]
  const quoted = ({ mark, text }: Line): string => JSON.stringify(mark + text.replace(/\n$/, '').slice(0, 80))
  const stray = given.find(({ mark }) => !'+- '.includes(mark))
  if (stray) return { problem: `the line ${quoted(stray)} does not start with "+", "-" or a space` }

  const [present, kept] = [all, given].map((lines) => lines.filter(({ mark }) => mark !== writes)) as [Line[], Line[]]
  const altered = present.find(({ text }, at) => kept[at]?.text !== text) ?? kept[present.length]
  if (altered)
    return {
      problem: `the line ${quoted(altered)} was changed, added or deleted, but only "${writes}" lines can be deleted`,
    }
  const dropped = kept.find(({ mark }, at) => mark === removes && present[at]?.mark !== removes)
  if (dropped) return { problem: `the line ${quoted(dropped)} is no change of this hunk` }

  const offered = all.filter(({ mark }) => mark === writes).map(({ text }) => text)
  let next = 0
  for (const line of given.filter(({ mark }) => mark === writes)) {
    next = offered.indexOf(line.text, next) + 1
    if (next === 0)
      return { problem: `the line ${quoted(line)} is new or out of order; write new text in the workspace` }
  }

  const isChange = ({ mark }: Line): boolean => mark !== ' '
  const [from, to] = [all.findIndex(isChange), given.length - (all.length - 1 - all.findLastIndex(isChange))]
  const moved = [...given.slice(0, from), ...given.slice(to)].find(isChange)
  if (moved) return { problem: `the line ${quoted(moved)} was moved into the hunk's context` }
  const result = given.slice(from, to).filter(({ mark }) => mark !== removes)
  const unended = result.slice(0, to === given.length ? -1 : undefined).find(({ text }) => !text.endsWith('\n'))
  if (unended) return { problem: `the line ${quoted(unended)} has no line end, so no line can follow it` }
  return result.map(({ text }) => text)
}

/** Leaves out the header and comments. An empty line is context, because editors remove the space before it. */
function linesOf(hunk: string): Line[] {
  const rows = (hunk.match(/[^\n]*\n|[^\n]+/g) ?? []).filter((row) => !/^(#|@@)/.test(row))
  return rows.flatMap((row, at) => {
    if (row.startsWith('\\')) return []
    const line = /^\r?\n/.test(row) ? ` ${row}` : row
    const end = rows[at + 1]?.startsWith('\\') ? '' : '\n'
    return { mark: line.charAt(0), text: line.slice(1).replace(/\n$/, '') + end }
  })
}
