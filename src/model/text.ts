// Helpers for text that people edit, and for showing untrusted text safely in a terminal.

/** Removes a byte-order mark, and converts all line ends to `\n`. */
export function tidyText(text: string): string {
  return text.replace(/^\ufeff/, '').replace(/\r\n?/g, '\n')
}

/** The reverse of `tidyText`: gives `text` the byte-order mark and the line ends that `original` has. */
export function inStyleOf(original: string | undefined, text: string): string {
  const mark = original?.startsWith('\ufeff') ? '\ufeff' : ''
  return mark + (original?.includes('\r\n') ? text.replaceAll('\n', '\r\n') : text)
}

/** Normalizes a name for comparison: lower case, without hyphens, underscores or spaces. */
export function plain(name: string): string {
  return name.toLowerCase().replace(/[-_ ]/g, '')
}

/** Finds `wanted` among `names`: the exact name if it is there, and otherwise one that differs only in case. */
export function spelling(names: string[], wanted: string): string | undefined {
  return names.includes(wanted) ? wanted : names.toSorted().find((name) => name.toLowerCase() === wanted.toLowerCase())
}

/**
 * Shortens `text` to one line of at most `most` characters. Line breaks and control characters become spaces, so that
 * the text cannot forge a line or a terminal code.
 */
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

/**
 * Strips the terminal's control sequences from a program's output. Text that the program overwrote after a carriage
 * return stays, on a line of its own.
 */
export function plainOutput(output: string): string {
  return printable(output.replace(SEQUENCE, '').replace(/\r+\n?/g, '\n'), '\n\t')
}

export function withColoursOnly(output: string): string {
  const parts = output.split(COLOUR).map((part, at) => (at % 2 ? part : plainOutput(part)))
  return parts.join('') + (parts.length > 1 ? `${ESC}[0m` : '')
}
