// Text as people's editors save it.

export function decodeText(bytes: Buffer): string {
  // Windows editors save "Unicode" as UTF-16.
  const little = bytes[0] === 0xfe && bytes[1] === 0xff && bytes.length % 2 === 0 ? Buffer.from(bytes).swap16() : bytes
  return little.toString(little[0] === 0xff && little[1] === 0xfe ? 'utf16le' : 'utf8')
}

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
