import { isUtf8 } from 'node:buffer'

/** A path as the kernel sees it, one byte in each character. It sorts, splits and compares like bytes. */
export type BytePath = string

const NON_ASCII = /[\u0080-\uffff]/
// Text carries a byte that is not UTF-8 as a lone surrogate, U+DC80 to U+DCFF.
const ESCAPED_BYTE = /([\udc80-\udcff])/u
const ESCAPE_BASE = 0xdc00

export function toBytes(text: string): BytePath {
  if (!NON_ASCII.test(text)) return text
  return text
    .split(ESCAPED_BYTE)
    .map((part, index) =>
      index % 2 ? String.fromCharCode(part.charCodeAt(0) - ESCAPE_BASE) : Buffer.from(part).toString('latin1'),
    )
    .join('')
}

/** The inverse of `toBytes`: nothing is lost. */
export function toText(path: BytePath): string {
  if (!NON_ASCII.test(path)) return path
  const bytes = Buffer.from(path, 'latin1')
  if (isUtf8(bytes)) return bytes.toString()
  let text = ''
  for (let at = 0; at < bytes.length; ) {
    const length = [1, 2, 3, 4].find((count) => isUtf8(bytes.subarray(at, at + count)))
    text += length ? bytes.toString('utf8', at, at + length) : String.fromCharCode(ESCAPE_BASE + bytes.readUInt8(at))
    at += length ?? 1
  }
  return text
}

/** Converts a path to the form that `node:fs` takes: a string if it is ASCII, and otherwise a Buffer. */
export function native(path: BytePath): string | Buffer {
  return NON_ASCII.test(path) ? Buffer.from(path, 'latin1') : path
}

/** The fields that represent a path in JSON: readable text, plus the exact bytes if they are not valid UTF-8. */
export function pathFields(path: BytePath): { path: string; pathBase64?: string } {
  if (!NON_ASCII.test(path)) return { path }
  const bytes = Buffer.from(path, 'latin1')
  return isUtf8(bytes) ? { path: bytes.toString() } : { path: bytes.toString(), pathBase64: bytes.toString('base64') }
}

export function readable(path: BytePath): string {
  return pathFields(path).path
}

export function child(directory: BytePath, name: BytePath): BytePath {
  if (directory === '' || name === '') return directory + name
  return directory === '/' ? `/${name}` : `${directory}/${name}`
}

export function parentOf(path: BytePath): BytePath {
  const slash = path.lastIndexOf('/')
  return slash === 0 ? '/' : path.slice(0, Math.max(slash, 0))
}

export function nameOf(path: BytePath): BytePath {
  return path.slice(path.lastIndexOf('/') + 1)
}

export function segments(path: BytePath): BytePath[] {
  return path.split('/').filter(Boolean)
}

/** Whether `path` is `directory` or lies below it. */
export function isWithin(path: BytePath, directory: BytePath): boolean {
  if (directory === '' || directory === '/') return path.startsWith(directory)
  return path.startsWith(directory) && (path.length === directory.length || path[directory.length] === '/')
}

/** The part of `path` below `directory`, which must contain it. */
export function below(path: BytePath, directory: BytePath): BytePath {
  return path.slice(directory === '' || directory === '/' ? directory.length : directory.length + 1)
}

/** The item with the deepest directory that contains `path`. */
export function innermost<T>(items: readonly T[], directoryOf: (item: T) => BytePath, path: BytePath): T | undefined {
  let best: T | undefined
  for (const item of items) {
    if (isWithin(path, directoryOf(item)) && (!best || directoryOf(item).length > directoryOf(best).length)) best = item
  }
  return best
}

export function byteOrder(a: string, b: string): number {
  return a < b ? -1 : a > b ? 1 : 0
}
