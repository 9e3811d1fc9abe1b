// Text as people's editors save it.

/** With no byte-order mark, and with plain newlines. */
export function tidyText(text: string): string {
  return text.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n')
}

/** Tidy `text`, with the mark and the line ends that `original` has. */
export function inStyleOf(original: string | undefined, text: string): string {
  const mark = original?.startsWith('\ufeff') ? '\ufeff' : ''
  return mark + (original?.includes('\r\n') ? text.replaceAll('\n', '\r\n') : text)
}

/** A name without what people vary: its case, hyphens, underscores and spaces. */
export function plain(name: string): string {
  return name.toLowerCase().replace(/[-_ ]/g, '')
}

/** The very name if it is there, and otherwise one that differs only in case. */
export function spelling(names: string[], wanted: string): string | undefined {
  return names.includes(wanted) ? wanted : names.toSorted().find((name) => name.toLowerCase() === wanted.toLowerCase())
}

/** One line of at most `most` characters, in which nothing can pass for a line or a control code of its own. */
export function oneLine(text: string, most: number): string {
  const line = text
    .slice(0, 8 * most)
    .replace(/[\s\p{Cc}\u2028-\u202e\u2066-\u2069]+/gu, ' ')
    .trim()
  return line.length > most ? `${line.slice(0, most - 1).replace(/[\ud800-\udbff]$/, '')}…` : line
}

// Control characters, and those that reorder the text around them.
const UNPRINTABLE = /[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu
const ESCAPES: Record<string, string> = { '\n': '\\n', '\r': '\\r', '\t': '\\t' }
const ESC = '\x1b'
const SEQUENCE = new RegExp(
  `${ESC}(?:\\[[0-?]*[ -/]*[@-~]|[\\]P_^][^\x07${ESC}\n]*(?:\x07|${ESC}\\\\)|[()][0-B]|[=>78M])`,
  'g',
)
const COLOUR = new RegExp(`(${ESC}\\[[\\d;]*m)`)

/** Makes a name or a command safe to show. Characters in `keep` are left as they are. */
export function printable(text: string, keep = ''): string {
  return text.replace(UNPRINTABLE, (character) => {
    if (keep.includes(character)) return character
    const code = character.charCodeAt(0)
    return ESCAPES[character] ?? (code < 0x100 ? `\\x${code.toString(16).padStart(2, '0')}` : `\\u${code.toString(16)}`)
  })
}

/** A program's output without its control sequences. What it wrote over stays, on a line of its own. */
export function plainOutput(output: string): string {
  return printable(output.replace(SEQUENCE, '').replace(/\r+\n?/g, '\n'), '\n\t')
}

export function withColoursOnly(output: string): string {
  const parts = output.split(COLOUR).map((part, at) => (at % 2 ? part : plainOutput(part)))
  return parts.join('') + (parts.length > 1 ? `${ESC}[0m` : '')
}
