// Lays out `diff --stat` and `diff --name-only` as Git does.

import type { Change, ChangeStat } from '../protocol/api.ts'
import type { Colors } from './output.ts'

const ESCAPES: Record<string, string> = {
  7: 'a',
  8: 'b',
  9: 't',
  10: 'n',
  11: 'v',
  12: 'f',
  13: 'r',
  34: '"',
  92: '\\',
}
/** The columns of a line that are neither name, number nor graph. */
const SPACING = 6
const NARROWEST = { name: 10, graph: 6 }

/** A change's path as Git prints it: in quotes and with C's escapes, if it has anything but printable ASCII. */
export function gitName({ path, pathBase64 }: Pick<Change, 'path' | 'pathBase64'>): string {
  const bytes = (pathBase64 ? Buffer.from(pathBase64, 'base64') : Buffer.from(path)).toString('latin1')
  const escaped = bytes.replace(/[^ !#-[\]-~]/g, (byte) => {
    const code = byte.charCodeAt(0)
    return `\\${ESCAPES[code] ?? code.toString(8).padStart(3, '0')}`
  })
  return escaped === bytes ? bytes : `"${escaped}"`
}

/** A line for each file, with a graph that is scaled to fit `columns`, and a line of totals. */
export function statLines(stats: ChangeStat[], columns: number, colors: Colors): string[] {
  if (stats.length === 0) return []
  const rows = stats.map((stat) => ({ ...stat, name: nameOf(stat), total: stat.insertions + stat.deletions }))
  const largest = (of: (row: (typeof rows)[number]) => number): number =>
    rows.reduce((most, row) => Math.max(most, of(row)), 0)
  const mostLines = largest(({ total }) => total)
  const numberWidth = largest(({ binary, total }) => (binary ? 'Bin' : String(total)).length)
  const widths = share(columns - numberWidth - SPACING, Math.floor((columns * 3) / 8) - numberWidth - SPACING, {
    name: largest(({ name }) => name.length),
    graph: largest(({ binary, total }) => (binary ? sizesOf(binary).length : total)),
  })
  const scale = (lines: number): number =>
    widths.graph > mostLines || lines === 0 ? lines : 1 + Math.floor((lines * (widths.graph - 1)) / mostLines)

  const lines = rows.map(({ name, binary, insertions, deletions, total }) => {
    const start = ` ${shortened(name, widths.name).padEnd(widths.name)} | `
    if (binary) return `${start}${'Bin'.padStart(numberWidth)} ${sizesOf(binary)}`.trimEnd()
    const length = Math.max(scale(total), insertions > 0 && deletions > 0 ? 2 : 0)
    const pluses = insertions < deletions ? scale(insertions) : length - scale(deletions)
    const graph = colors.green('+'.repeat(pluses)) + colors.red('-'.repeat(length - pluses))
    return `${start}${String(total).padStart(numberWidth)}${total > 0 ? ` ${graph}` : ''}`
  })
  return [...lines, totalsOf(stats)]
}

/** Divides `room` between the names and the graph. If both do not fit, the names may squeeze the graph to `fair`. */
function share(room: number, fair: number, wanted: typeof NARROWEST): typeof NARROWEST {
  const width = Math.max(room, NARROWEST.name + NARROWEST.graph)
  if (wanted.name + wanted.graph <= width) return wanted
  const graph = wanted.graph > fair ? Math.max(fair, NARROWEST.graph) : wanted.graph
  const name = Math.min(wanted.name, width - graph)
  return { name, graph: width - name }
}

/** Git gives no sizes for a binary file that was only renamed. */
function sizesOf({ before, after, differs }: NonNullable<ChangeStat['binary']>): string {
  return differs ? `${before} -> ${after} bytes` : ''
}

/** Words a rename as `src/{old => new}/main.ts`. */
function nameOf(change: Change): string {
  const to = gitName(change)
  if (change.from === undefined) return to
  const from = gitName({ path: change.from, pathBase64: change.fromBase64 })
  if (from.startsWith('"') || to.startsWith('"')) return `${from} => ${to}`
  const [old, fresh] = [from.split('/'), to.split('/')]
  const shorter = Math.min(old.length, fresh.length)
  let [head, tail] = [0, 0]
  while (head < shorter - 1 && old[head] === fresh[head]) head++
  while (tail < shorter - Math.max(head, 1) && old.at(-1 - tail) === fresh.at(-1 - tail)) tail++
  if (head + tail === 0) return `${from} => ${to}`
  const middle = (names: string[]): string => names.slice(head, names.length - tail).join('/')
  return [...old.slice(0, head), `{${middle(old)} => ${middle(fresh)}}`, ...old.slice(old.length - tail)].join('/')
}

/** Keeps the end of a name that is too long, from a slash on if there is one. */
function shortened(name: string, width: number): string {
  if (name.length <= width) return name
  const end = name.slice(name.length - width + '...'.length)
  return `...${end.slice(Math.max(0, end.indexOf('/')))}`
}

function totalsOf(stats: ChangeStat[]): string {
  const sum = (field: 'insertions' | 'deletions'): number => stats.reduce((total, stat) => total + stat[field], 0)
  const [insertions, deletions] = [sum('insertions'), sum('deletions')]
  // Scripts read this line, so its numbers have no separators.
  const counted = (amount: number, noun: string): string => `${amount} ${noun}${amount === 1 ? '' : 's'}`
  const parts = [
    ` ${counted(stats.length, 'file')} changed`,
    (insertions > 0 || deletions === 0) && `${counted(insertions, 'insertion')}(+)`,
    (deletions > 0 || insertions === 0) && `${counted(deletions, 'deletion')}(-)`,
  ]
  return parts.filter(Boolean).join(', ')
}
