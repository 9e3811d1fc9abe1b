// Turns a file's bytes into text for a reviewer, so that different bytes never look the same.

const UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })
const NEWLINE = 10
/** A byte's surrogate is this plus the byte. */
export const RAW_BYTES = 0xdc00

/**
 * Decodes UTF-8. In a line that is not UTF-8, each byte outside ASCII becomes a lone surrogate, as with Python's
 * `surrogateescape`. No valid text has one, so a file cannot imitate such a byte.
 */
export function decode(bytes: Uint8Array): string {
  const whole = strictly(bytes)
  if (whole !== undefined) return whole
  const lines: string[] = []
  for (let start = 0; start < bytes.length; ) {
    const line = bytes.subarray(start, bytes.indexOf(NEWLINE, start) + 1 || bytes.length)
    lines.push(strictly(line) ?? Array.from(line, escaped).join(''))
    start += line.length
  }
  return lines.join('')
}

function strictly(bytes: Uint8Array): string | undefined {
  try {
    return UTF8.decode(bytes)
  } catch {
    return undefined
  }
}

function escaped(byte: number): string {
  return String.fromCharCode(byte < 0x80 ? byte : RAW_BYTES + byte)
}
