// Turns the bytes of a file that people edit into text. It must be UTF-8: a guess at another encoding can misread a
// rule, and a lenient decoder would damage the file when pawl writes it back.
import { type ErrorCode, PawlError } from './errors.ts'

/** This decoder leaves a byte-order mark in the text, so that a rewritten file keeps it. */
const UTF8 = new TextDecoder('utf-8', { fatal: true, ignoreBOM: true })

export class EncodingError extends PawlError {}

/**
 * Decodes UTF-8 text, or returns undefined for anything else. NUL bytes are refused, because UTF-16 without a
 * byte-order mark can otherwise pass for UTF-8.
 */
export function tryDecodeText(bytes: Buffer): string | undefined {
  if (bytes.includes(0)) return undefined
  try {
    return UTF8.decode(bytes)
  } catch {
    return undefined
  }
}

/** Decodes UTF-8 text, and throws an `EncodingError` for anything else. `file` names the file in the message. */
export function decodeText(bytes: Buffer, file: string, code: ErrorCode = 'invalid'): string {
  const text = tryDecodeText(bytes)
  if (text !== undefined) return text
  const { line, problem, likely } = diagnose(bytes)
  throw new EncodingError(code, `${file}:${line}: ${problem}`, {
    hint: `choose UTF-8 in your editor's Save As, or convert it, as with \`iconv -f ${likely} -t UTF-8\``,
  })
}

/** What is wrong with bytes that `tryDecodeText` refused. The likely encoding is for the message only. */
export function diagnose(bytes: Buffer): { line: number; problem: string; likely: string } {
  if (['fffe', 'feff'].includes(bytes.toString('hex', 0, 2)))
    return { line: 1, problem: 'the text is UTF-16; save it as UTF-8', likely: 'UTF-16' }
  const lines = bytes.toString('latin1').split(/\r\n?|\n/)
  const at = lines.findIndex((line) => tryDecodeText(Buffer.from(line, 'latin1')) === undefined)
  return lines[at]?.includes('\0')
    ? { line: at + 1, problem: 'the text has a NUL byte, as UTF-16 does; save it as UTF-8', likely: 'UTF-16LE' }
    : { line: at + 1, problem: 'the text is not UTF-8; save it as UTF-8', likely: 'WINDOWS-1252' }
}
